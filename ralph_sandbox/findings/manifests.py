"""Reads package manifests. An agent wrote them, so any value may have any shape."""

import json
import re
import tomllib
from collections.abc import Callable, Iterable
from typing import Any

from ralph_sandbox.core.nested import table
from ralph_sandbox.findings.files import ChangedFile

Dependencies = dict[str, str]  # name: version or source

MAX_LENGTH = 256 << 10
MAX_DEPTH = 100

_REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(?:\[[^\]]*\])?\s*((?:[<>=!~@(;].*)?)")
_NPM = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies", "overrides")
_CARGO = ("dependencies", "dev-dependencies", "build-dependencies")


def document(name: str, text: str) -> dict[str, Any]:
    """A JSON or TOML file's top table. Raises ValueError if it cannot be parsed."""
    if not text.strip():
        return {}
    is_json = name.endswith(".json")
    # tomllib's time and memory grow with the square of a dotted key's length.
    if len(text) > MAX_LENGTH or (
        not is_json and any(line.count(".") > MAX_DEPTH for line in text.split("\n"))
    ):
        raise ValueError("it is too large")
    try:
        top = table(json.loads(text) if is_json else tomllib.loads(text))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    level: list[Any] = [top]
    for _ in range(MAX_DEPTH):
        nested = (value for value in level if isinstance(value, dict | list))
        level = [item for value in nested for item in (value.values() if isinstance(value, dict) else value)]
    if level:  # too deep to print or compare
        raise ValueError("it is nested too deeply")
    return top


def lenient(name: str, text: str) -> dict[str, Any]:
    """Like `document`, but a broken file reads as empty, so that everything in it counts as changed."""
    try:
        return document(name, text)
    except ValueError:
        return {}


def scripts(text: str) -> dict[str, str]:
    """The "scripts" of a package.json or a composer.json."""
    return {name: str(command) for name, command in table(lenient(".json", text), "scripts").items()}


def reader(file: ChangedFile) -> Callable[[str], Dependencies] | None:
    """A function that lists this manifest's dependencies or raises ValueError. None for other files."""
    name = file.name
    if name.endswith((".txt", ".in")) and ("requirements" in file.folded or name.startswith("constraints")):
        return lambda text: _requirements(text.splitlines())
    return _READERS.get(".csproj" if name.endswith((".csproj", ".fsproj")) else name)


def _merged(tables: Iterable[dict[str, Any]]) -> Dependencies:
    return {name: _spec(spec) for found in tables for name, spec in found.items()}


def _spec(value: Any) -> str:
    if isinstance(value, dict):
        keys = ("git", "url", "path", "version")
        return next((str(value[key]) for key in keys if key in value), "")
    return str(value)


def _tables(name: str, *keys: str) -> Callable[[str], Dependencies]:
    def read(text: str) -> Dependencies:
        top = document(name, text)
        return _merged(table(top, key) for key in keys)

    return read


def _matches(pattern: str) -> Callable[[str], Dependencies]:
    return lambda text: dict(re.findall(pattern, text, re.MULTILINE))


def _requirements(lines: Iterable[Any]) -> Dependencies:
    found = {}
    for line in lines:
        text = line.partition(" #")[0].strip(" \t\\") if isinstance(line, str) else ""
        if match := _REQUIREMENT.fullmatch(text[:500]):
            found[re.sub(r"[-_.]+", "-", match[1]).lower()] = match[2]
        elif text and not text.startswith(("#", "--hash", "-r", "-c")):
            found[text] = ""  # a URL, a path, or another index
    return found


def _pyproject(text: str) -> Dependencies:
    top = document(".toml", text)
    poetry = table(top, "tool", "poetry")
    lists = [
        table(top, "project").get("dependencies"),
        table(top, "build-system").get("requires"),
        table(top, "tool", "uv").get("dev-dependencies"),
        *table(top, "project", "optional-dependencies").values(),
        *table(top, "dependency-groups").values(),
    ]
    tables = [table(group, "dependencies") for group in (poetry, *table(poetry, "group").values())]
    listed = _requirements(line for found in lists if isinstance(found, list) for line in found)
    return listed | _merged([*tables, table(top, "tool", "uv", "sources")])


def _cargo(text: str) -> Dependencies:
    top = document(".toml", text)
    owners = (top, table(top, "workspace"), *table(top, "target").values())
    patches = [table(source) for source in table(top, "patch").values()]
    return _merged([*(table(owner, key) for owner in owners for key in _CARGO), *patches])


_GRADLE = _matches(r"""["']([\w.-]{1,200}:[\w.-]{1,200}):([^"'\s]{1,100})["']""")
_READERS = {
    "package.json": _tables(".json", *_NPM),
    "composer.json": _tables(".json", "require", "require-dev"),
    "pipfile": _tables(".toml", "packages", "dev-packages"),
    "pyproject.toml": _pyproject,
    "cargo.toml": _cargo,
    "go.mod": _matches(r"(?:^|\s)([\w-]{1,99}\.[\w./~-]{1,200})[ \t]+(v\d\S*)"),
    "gemfile": _matches(r"""^[ \t]*gem[ (]+["']([^"'\n]+)["'],?[ \t]*(.*)"""),
    "pom.xml": _matches(r"<artifactId>([^<]+)</artifactId>(?:\s*<version>([^<]+))?"),
    "build.gradle": _GRADLE,
    "build.gradle.kts": _GRADLE,
    ".csproj": _matches(r'<PackageReference\s+Include="([^"]+)"(?:\s+Version="([^"]+))?'),
}
