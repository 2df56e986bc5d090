"""Finds the toolchain versions that a project asks for.

Every run reads them as it starts, so this is kept cheap: one directory listing for a folder with no pins.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.nested import items, lookup, string, strings, table
from ralph_sandbox.core.text import one_line
from ralph_sandbox.starter import versions
from ralph_sandbox.starter.folder import Folder
from ralph_sandbox.starter.versions import Constraint

_REQUIREMENTS = ("requirements.txt", "requirements-dev.txt", "requirements_dev.txt", "requirements-test.txt")
# The files that show that a folder uses a tool.
TOOL_MANIFESTS = {
    "node": ("package.json",),
    "python": ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "manage.py", *_REQUIREMENTS),
    "go": ("go.mod",),
    "rust": ("Cargo.toml",),
    "java": ("pom.xml", "build.gradle", "build.gradle.kts", "gradlew"),
    "ruby": ("Gemfile",),
    "php": ("composer.json",),
}
_ALIASES = {"nodejs": "node", "golang": "go"}
# Set-up installs these, or they come with a toolchain.
_PACKAGE_MANAGERS = ("npm", "pnpm", "yarn", "bun", "uv", "poetry", "pdm", "pipenv", "maven", "composer")

# A tool, the version text that the file has for it, and the function that parses that text.
PinEntry = tuple[str, str, Callable[[str], Constraint | None]]
PinReader = Callable[[Folder, str], Iterator[PinEntry]]


@dataclass(frozen=True)
class Pin:
    tool: str
    file: str
    text: str  # the project's own words: for messages only
    wanted: Constraint


@dataclass(frozen=True)
class Pins:
    found: tuple[Pin, ...]  # strongest first
    problems: tuple[str, ...]  # a sentence for each file or pin that could not be used
    managers: dict[str, str]  # the version of each package manager that a version manager's file names


def read_pins(folder: Folder) -> Pins:
    """Reads the folder's pins, and its parents' for the tools it uses. A bad file is listed in `problems`."""
    found: list[Pin] = []
    problems: list[str] = []
    managers: dict[str, str] = {}
    used = {tool for tool, names in TOOL_MANIFESTS.items() if folder.has(*names)}
    for place in (folder, *folder.parents):
        for name, reader in _READERS.items():
            if not place.has(name):
                continue
            file = place.from_root(name)
            try:
                entries = list(reader(place, name))
            except UsageError as error:
                problems.append(f"{error.cause} Its versions are not used.")
                continue
            for tool, written, parse in entries:
                if tool in _PACKAGE_MANAGERS and re.fullmatch(versions.NUMBER, written):
                    managers.setdefault(tool, written)
                if tool in _PACKAGE_MANAGERS or (place is not folder and tool not in used):
                    continue
                text = one_line(written, 60)
                if tool not in TOOL_MANIFESTS:
                    problems.append(
                        f"{file} asks for {one_line(tool, 40)}, which `[image] tools` does not offer. "
                        "If the checks need it, add it with `[image] apt` or to `setup`."
                    )
                elif wanted := parse(written.strip()):
                    found.append(Pin(tool, file, text, wanted))
                elif text != "system":
                    problems.append(
                        f'{file} asks for {tool} "{text}", which is not a version that can be installed. '
                        f"Set {tool} in `[image] tools` yourself."
                    )
    # A pin that selects a version beats any range, and a nearer one beats one further up.
    return Pins(tuple(sorted(found, key=lambda pin: pin.wanted.version is None)), tuple(problems), managers)


def _entry(tool: str, text: str) -> PinEntry:
    tool = _ALIASES.get(tool, tool)
    return tool, text, partial(versions.parse_pin, tool)


def _lines(folder: Folder, name: str) -> list[str]:
    lines = (line.partition("#")[0].strip() for line in folder.text(name).split("\n"))
    return [line for line in lines if line]


def _version_file(tool: str, folder: Folder, name: str) -> Iterator[PinEntry]:
    # pyenv takes several versions, of which the first is the default.
    for line in _lines(folder, name)[:1]:
        yield _entry(tool, line.split()[0] if tool == "python" else line)


def _tool_versions(folder: Folder, name: str) -> Iterator[PinEntry]:
    for line in _lines(folder, name):
        tool, version, *_ = *line.split(), ""
        yield _entry(tool, version)


def _mise(folder: Folder, name: str) -> Iterator[PinEntry]:
    for tool, value in table(folder.toml(name), "tools").items():
        for first in items(value)[:1]:
            version = first.get("version") if isinstance(first, dict) else first
            yield _entry(tool.removeprefix("core:"), str(version))


def _sdkman(folder: Folder, name: str) -> Iterator[PinEntry]:
    for line in _lines(folder, name):
        tool, _, version = line.partition("=")
        yield _entry(tool.strip(), version)


def _runtime(folder: Folder, name: str) -> Iterator[PinEntry]:
    yield from (_entry("python", line) for line in _lines(folder, name)[:1] if line.startswith("python"))


def _rust_toolchain(folder: Folder, name: str) -> Iterator[PinEntry]:
    if "[toolchain]" not in folder.text(name):
        yield from _version_file("rust", folder, name)
    elif channel := string(folder.toml(name), "toolchain", "channel"):
        yield _entry("rust", channel)


def _package_json(folder: Folder, name: str) -> Iterator[PinEntry]:
    package = folder.json(name)
    for tool in ("node", "npm", "pnpm", "yarn"):
        yield from (_entry(tool, text) for text in strings(package, "volta", tool))
    runtimes = [one for one in items(package, "devEngines", "runtime") if lookup(one, "name") == "node"]
    ranges = [text for runtime in runtimes for text in strings(runtime, "version")]
    for text in (*ranges, *strings(package, "engines", "node")):
        yield "node", text, versions.npm_range


def _pyproject(folder: Folder, name: str) -> Iterator[PinEntry]:
    project = folder.toml(name)
    for keys in (("project", "requires-python"), ("tool", "poetry", "dependencies", "python")):
        yield from (("python", text, versions.python_range) for text in strings(project, *keys))


def _pipfile(folder: Folder, name: str) -> Iterator[PinEntry]:
    for key in ("python_full_version", "python_version"):
        yield from (_entry("python", text) for text in strings(folder.toml(name), "requires", key))


def _cargo(folder: Folder, name: str) -> Iterator[PinEntry]:
    manifest = folder.toml(name)
    for package in (table(manifest, "package"), table(manifest, "workspace", "package")):
        yield from (("rust", text, versions.at_least) for text in strings(package, "rust-version"))


def _composer(folder: Folder, name: str) -> Iterator[PinEntry]:
    for text in strings(folder.json(name), "require", "php"):
        yield "php", text, versions.composer_range


def _gemfile(folder: Folder, name: str) -> Iterator[PinEntry]:
    # `ruby file: ".ruby-version"` needs no reading: that file is read anyway.
    if found := re.search(r"""(?m)^ruby[ (]+((?:["'][^"'\n#]+["'][, ]*)+)""", folder.text(name)):
        yield "ruby", re.sub("[\"']", "", found[1]).strip(", "), versions.gem_range


def _regex_reader(tool: str, *patterns: tuple[str, Callable[[str], Constraint | None]]) -> PinReader:
    """A reader for a file that has no parser here. The first match of each pattern counts."""

    def read(folder: Folder, name: str) -> Iterator[PinEntry]:
        text = folder.text(name)
        for pattern, parse in patterns:
            if found := re.search(pattern, text, re.MULTILINE):
                yield tool, found[1], parse

    return read


_GRADLE = _regex_reader(
    "java",
    (r"(?:JavaLanguageVersion\.of|jvmToolchain)\( *([0-9]{1,2}) *\)", versions.exactly),
    (r"sourceCompatibility *=? *(?:JavaVersion\.VERSION_|[\"'])?(?:1[._])?([0-9]+)", versions.at_least),
)
_MAVEN_KEYS = r"java\.version|maven\.compiler\.(?:release|source|target)|release|source"
_MISE_FILES = ("mise.toml", ".mise.toml", "mise/config.toml", ".mise/config.toml", ".config/mise.toml")

# Strongest first.
_READERS: dict[str, PinReader] = {
    ".nvmrc": partial(_version_file, "node"),
    **{f".{tool}-version": partial(_version_file, tool) for tool in TOOL_MANIFESTS},
    "rust-toolchain": _rust_toolchain,
    "rust-toolchain.toml": _rust_toolchain,
    **dict.fromkeys((*_MISE_FILES, ".config/mise/config.toml", ".rtx.toml"), _mise),
    ".tool-versions": _tool_versions,
    ".sdkmanrc": _sdkman,
    "package.json": _package_json,
    "Pipfile": _pipfile,
    "runtime.txt": _runtime,
    "pyproject.toml": _pyproject,
    "setup.cfg": _regex_reader("python", (r"^python_requires *= *[\"']?([^\"'#\n]+)", versions.python_range)),
    "setup.py": _regex_reader(
        "python", (r"python_requires *= *[\"']([^\"'{%\n]+)[\"'] *[,)]", versions.python_range)
    ),
    # Go takes both lines as minimums, and would download a newer release.
    "go.mod": _regex_reader(
        "go",
        (r"^toolchain[ \t]+go(\S+)", versions.at_least),
        (r"^[ \t]*go[ \t]+([^\s/]+)", versions.at_least),
    ),
    "Cargo.toml": _cargo,
    "Gemfile": _gemfile,
    "pom.xml": _regex_reader("java", (rf"<(?:{_MAVEN_KEYS})>\s*(?:1\.)?([0-9]+)\s*<", versions.at_least)),
    "build.gradle": _GRADLE,
    "build.gradle.kts": _GRADLE,
    "composer.json": _composer,
}
