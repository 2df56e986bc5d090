"""Reads what the user has set for Claude Code: in the shell, and in its settings files."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ralph_sandbox.config import locations
from ralph_sandbox.config.claude_rules import FILES
from ralph_sandbox.config.inherited import names
from ralph_sandbox.config.own_claude.folder import ClaudeFolder, read_json
from ralph_sandbox.core.errors import UsageError

SHELL = "your environment"


@dataclass(frozen=True)
class Given:
    """One variable, or one key of a settings file."""

    name: str
    value: str = field(repr=False)  # empty for a table or a list
    place: str
    in_repo: bool = False
    is_key: bool = False

    @property
    def variable(self) -> str:
        """The variable that it is or stands for, if any."""
        return names.KEYS.get(self.name, "") if self.is_key else self.name

    @property
    def source(self) -> str:
        return self.name if self.place == SHELL else f"{self.name} in {self.place}"


def read_all(project: Path | None) -> tuple[list[Given], list[str]]:
    """All that is set, weakest first as Claude Code ranks it, and a warning for each unreadable file.

    Without a `project`, the repo's files are left out.
    """
    own = ClaudeFolder().path / "settings.json"
    files = {own: str(own)}
    if project:
        root = locations.enclosing_root(project)
        paths = (folder / name for folder in locations.up_to_root(project, root)[::-1] for name in FILES)
        files |= {path: path.relative_to(root).as_posix() for path in paths if path != own}
    found, warnings = list(_from_shell()), []
    for path, place in files.items():
        try:
            found += _from_file(read_json(path), place, in_repo=path != own)
        except UsageError as error:
            warnings.append(f"{error.cause} Its model and variables are ignored.")
    return sorted(found, key=lambda given: not given.is_key), warnings


def _from_shell() -> Iterator[Given]:
    for name, value in sorted(os.environ.items()):
        if value.strip() and names.among(name, names.IN_SHELL):
            yield Given(name, value.strip(), SHELL)


def _from_file(values: Mapping[str, object], place: str, in_repo: bool) -> Iterator[Given]:
    for key, value in values.items():
        if key == "env" and isinstance(value, dict):
            # An empty value counts: it unsets the shell's.
            yield from (Given(name, _text(text), place, in_repo) for name, text in value.items())
        elif key == "permissions" and isinstance(value, dict):
            yield from (Given(f"{key}.{name}", "", place, in_repo, True) for name in value if value[name])
        elif value not in (None, "", [], {}) and (key, value) != ("alwaysThinkingEnabled", True):
            yield Given(key, _text(value), place, in_repo, True)


def _text(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    return str(value).lower() if isinstance(value, int | float) else ""
