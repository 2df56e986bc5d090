"""Reads the user's and the system's npm and pip settings, which image builds and policies both follow.

A project's .npmrc and a virtualenv's pip.conf may be the agent's work, and are never read.
A broken file is a `UsageError`. A `lenient` reader goes on without that one file.
"""

import configparser
import json
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import decode, split_lines
from ralph_sandbox.host.system import output_of

Setting = tuple[str, str, str]  # key, value, and where it was found

PIP_INDEXES = ("index-url", "extra-index-url")
UNSET_VARIABLE = re.compile(r"\$\{(\w+)\}")  # what is left of one in a value of npm's
_VARIABLE = re.compile(r"\$\{(\w+)(\?)?\}")
_SYSTEM_NPMRC = "/etc/npmrc"
_NPM_PREFIX = "npm_config_"
_QUOTED = re.compile(r"""("(?:\\.|[^"\\])*"|'[^']*')\s*(?:[;#].*)?""")
_BEFORE_COMMENT = re.compile(r"(?:\\.?|[^\\;#])*")


def npm_settings(lenient: bool = False) -> Iterator[Setting]:
    """Yields npm's settings, lowest priority first."""
    listed = _ask_npm()
    yield from ((key, value, "npm's configuration") for key, value in listed.items())
    names = {_npm_key(name): name for name in os.environ if name.lower().startswith(_NPM_PREFIX)}
    variables = {key: os.environ[name] for key, name in names.items() if os.environ[name]}
    # The files are read too, because npm may be missing, and it hides a URL that holds a password.
    system = variables.get("globalconfig") or listed.get("globalconfig") or _SYSTEM_NPMRC
    for path in (system, variables.get("userconfig") or "~/.npmrc"):
        with _tolerating(lenient):
            yield from _read_npmrc(Path(os.path.expanduser(path)))  # noqa: PTH111 (pathlib's can raise)
    yield from ((key, value, names[key]) for key, value in variables.items())


def npmrc_line(key: str, value: str) -> str:
    """One line of an .npmrc. The value is quoted if npm would otherwise cut it short or unescape it."""
    bare = re.fullmatch(r"""[^\s;#\\"']*""", value)
    return f"{key}={value if bare else json.dumps(value)}\n"


def _npm_key(variable: str) -> str:
    key = variable[len(_NPM_PREFIX) :]
    return key if key.startswith("//") else key.lower()


def _ask_npm() -> dict[str, str]:
    try:
        listed = json.loads(output_of("npm", "config", "list", "--json", "--no-update-notifier"))
    except ValueError:
        return {}
    return {key: value for key, value in listed.items() if isinstance(value, str)}


def _read_npmrc(path: Path) -> Iterator[Setting]:
    for number, line in enumerate(_lines(path), 1):
        key, _, value = line.partition("=")
        yield _expanded(_npm_text(key)), _expanded(_npm_text(value)), f"{path}:{number}"


def _expanded(text: str) -> str:
    """As in npm, `${NAME}` stays as it is if the variable is not set, and `${NAME?}` becomes nothing."""
    return _VARIABLE.sub(lambda found: os.environ.get(found[1], "" if found[2] else found[0]), text)


def _npm_text(written: str) -> str:
    """Parses a key or value as npm does: JSON in double quotes, or else up to an unescaped `;` or `#`."""
    if quoted := _QUOTED.fullmatch(written.strip()):
        with suppress(ValueError):
            return str(json.loads(quoted[1]))
        return quoted[1][1:-1]
    return re.sub(r"\\([\\;#])", r"\1", _BEFORE_COMMENT.findall(written)[0]).strip()


def pip_variable(key: str) -> str:
    return "PIP_" + key.upper().replace("-", "_")


def pip_settings(lenient: bool = False) -> Iterator[Setting]:
    """Yields pip's settings, lowest priority first. As in pip, [install] beats [global] from any file."""
    files = []
    for path in _pip_files():
        with _tolerating(lenient):
            files.append((path, _read_pip_conf(path)))
    for section in ("global", "install"):
        for path, parser in files:
            if parser.has_section(section):
                yield from ((key.replace("_", "-"), value, str(path)) for key, value in parser.items(section))
    for key in PIP_INDEXES:
        yield key, os.environ.get(pip_variable(key), ""), pip_variable(key)


def _pip_files() -> list[Path]:
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    home = Path.home()
    shared = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/Library/Application Support"]
    system = [*(Path(folder, "pip/pip.conf") for folder in shared), Path("/etc/pip.conf")]
    own = [home / ".pip", Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "pip")]
    own.append(home / "Library/Application Support/pip")
    if named and os.access(named, os.F_OK):
        return [*system, Path(named)]
    return [*system, *(folder / "pip.conf" for folder in own)]


def _read_pip_conf(path: Path) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string("\n".join(_lines(path)))
    except configparser.Error:
        # Its message quotes the line, which may hold a password.
        raise UsageError(f"{path} is not a valid pip configuration.", "See `pip config list`.") from None
    return parser


def _lines(path: Path) -> list[str]:
    """The file's lines, or no lines if it is missing or unreadable, since npm and pip skip such a file."""
    with suppress(OSError):  # `is_file` raises too, below a folder that the user may not read
        if path.is_file():
            return split_lines(decode(path.read_bytes(), str(path)))
    return []


def _tolerating(lenient: bool) -> AbstractContextManager[None]:
    return suppress(UsageError) if lenient else nullcontext()
