"""What the user and the system have told npm and pip. Image builds and policies both follow it.

A project's .npmrc and a virtualenv's pip.conf may be the agent's work, and are never read.
"""

import configparser
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import decode, split_lines
from ralph_sandbox.engines.system import output_of

Setting = tuple[str, str, str]  # key, value, and where it was found

PIP_INDEXES = ("index-url", "extra-index-url")
_SYSTEM_NPMRC = "/etc/npmrc"
_NPM_PREFIX = "npm_config_"


def npm_settings() -> Iterator[Setting]:
    """Weakest first. The files are read too, as npm may be missing, and hides a URL that holds a password."""
    listed = _ask_npm()
    yield from ((key, value, "npm's configuration") for key, value in listed.items())
    names = {
        name.lower().removeprefix(_NPM_PREFIX): name
        for name in os.environ
        if name.lower().startswith(_NPM_PREFIX)
    }
    variables = {key: os.environ[name] for key, name in names.items() if os.environ[name]}
    system = variables.get("globalconfig") or listed.get("globalconfig") or _SYSTEM_NPMRC
    for path in (system, variables.get("userconfig") or "~/.npmrc"):
        yield from _read_npmrc(Path(path).expanduser())
    yield from ((key, value, names[key]) for key, value in variables.items())


def _ask_npm() -> dict[str, str]:
    try:
        listed = json.loads(output_of("npm", "config", "list", "--json", "--no-update-notifier"))
    except ValueError:
        return {}
    return {key: value for key, value in listed.items() if isinstance(value, str)}


def _read_npmrc(path: Path) -> Iterator[Setting]:
    for number, line in enumerate(_lines(path), 1):
        key, _, value = line.partition("=")
        value = re.split(r"\s[;#]", value)[0].strip().strip("\"'")
        yield key.strip().strip("\"'"), os.path.expandvars(value), f"{path}:{number}"


def pip_variable(key: str) -> str:
    return "PIP_" + key.upper().replace("-", "_")


def pip_settings() -> Iterator[Setting]:
    """Weakest first, in pip's own order: [install] beats [global] from whichever file."""
    files = [(path, _read_pip_conf(path)) for path in _pip_files()]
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
    if named and Path(named).exists():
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
    """None, for a file that the tool itself would pass over."""
    readable = path.is_file() and os.access(path, os.R_OK)
    return split_lines(decode(path.read_bytes(), str(path))) if readable else []
