"""Reads the files of one folder of a repository. They are untrusted, and may have any shape."""

import configparser
import json
import os
import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ralph_sandbox.config.document import read_text
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.nested import table
from ralph_sandbox.core.text import decode_leniently, one_line, split_lines
from ralph_sandbox.core.toml import load_toml
from ralph_sandbox.workspace.rules import CACHE_MARKERS

Table = dict[str, Any]

# No segment starts with a dash or a dot, and no character is special to a shell.
_PLAIN_PATH = re.compile(r"[\w@][\w@.+-]{0,99}(/[\w@][\w@.+-]{0,99}){0,9}", re.ASCII)
_MAX_RAW_SIZE = 32 << 20
_MAX_FILES = 50_000
_INSTALLED = ("node_modules", "vendor", "site-packages", "__pycache__")


class BadManifestError(UsageError):
    def __init__(self, file: str, cause: object) -> None:
        super().__init__(f"{file} cannot be read: {one_line(str(cause))}.", "Mend it, and run init again.")


@dataclass(frozen=True)
class Folder:
    root: Path  # the top of the repository
    path: Path

    @cached_property
    def names(self) -> frozenset[str]:
        try:
            return frozenset(entry.name for entry in os.scandir(self.path))
        except OSError:
            return frozenset()

    @cached_property
    def parents(self) -> tuple["Folder", ...]:
        """The folders above this one in the repository, nearest first."""
        return tuple(Folder(self.root, path) for path in self.path.parents if path.is_relative_to(self.root))

    @cached_property
    def files(self) -> tuple[str, ...]:
        """The files below, shallowest first, without dot folders, dependencies and other repositories."""
        found: list[str] = []
        queue = deque([""])
        while queue and len(found) < _MAX_FILES:
            prefix = queue.popleft()
            try:
                entries = {entry.name: entry for entry in os.scandir(self.path / prefix)}
            except OSError:
                continue
            if prefix and not entries.keys().isdisjoint((".git", *CACHE_MARKERS)):
                continue
            for name, entry in sorted(entries.items()):
                if not entry.is_dir(follow_symlinks=False):
                    found.append(prefix + name)
                elif not name.startswith(".") and name not in _INSTALLED:
                    queue.append(f"{prefix}{name}/")
        return tuple(found)

    def path_to(self, other: "Folder") -> str:
        return os.path.relpath(other.path, self.path)

    def child(self, name: str) -> "Folder":
        return Folder(self.root, self.path / name)

    def from_root(self, name: str) -> str:
        """The path of this folder's file `name` from the top of the repository, as messages show it."""
        return (self.path / name).relative_to(self.root).as_posix()

    def has(self, *names: str) -> bool:
        return any(
            name.partition("/")[0] in self.names and os.path.exists(self.path / name)  # noqa: PTH110 (never raises)
            for name in names
        )

    def glob(self, *patterns: str) -> list[str]:
        found = (path for pattern in patterns for path in sorted(self.path.glob(pattern)) if path.is_file())
        return list(dict.fromkeys(path.relative_to(self.path).as_posix() for path in found))

    def text(self, name: str) -> str:
        """The file's text, or an empty string if there is no such file."""
        return (read_text(self.path / name, self.from_root(name)) or "") if self.has(name) else ""

    def raw_text(self, name: str) -> str:
        """The file's text, decoded leniently. For searching a file that may be too large for `text`."""
        if not os.path.isfile(self.path / name):  # noqa: PTH113 (never raises)
            return ""
        try:
            with (self.path / name).open("rb") as file:
                return "\n".join(split_lines(decode_leniently(file.read(_MAX_RAW_SIZE))))
        except OSError as error:
            raise BadManifestError(self.from_root(name), error.strerror) from None

    def json(self, name: str) -> Table:
        return self._parsed(name, json.loads)

    def toml(self, name: str) -> Table:
        return self._parsed(name, load_toml)

    def yaml(self, name: str) -> Table:
        """Parses YAML with every scalar as a string, so that Python 3.10 does not become 3.1."""
        import yaml  # here, as it takes about 15 ms and only `init` needs it

        return self._parsed(name, lambda text: yaml.load(text, yaml.BaseLoader), yaml.YAMLError)

    def ini(self, name: str) -> Table:
        def parse(text: str) -> Table:
            parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
            parser.read_string(text)
            return {section: dict(parser[section]) for section in parser.sections()}

        # A continued line under a key with no value raises AttributeError.
        return self._parsed(name, parse, configparser.Error, AttributeError)

    def _parsed(self, name: str, parse: Callable[[str], object], *errors: type[Exception]) -> Table:
        text = self.text(name)
        failures: tuple[type[Exception], ...] = (ValueError, RecursionError, *errors)
        try:
            return table(parse(text)) if text.strip() else {}
        except failures as error:
            raise BadManifestError(self.from_root(name), error) from None


def is_plain_path(path: str) -> bool:
    """Whether `path` is relative, stays inside its folder and is safe in a shell command without quoting."""
    return bool(_PLAIN_PATH.fullmatch(path))
