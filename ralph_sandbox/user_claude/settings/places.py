"""Reads what the user has set for Claude Code: in the shell, and in its settings files."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ralph_sandbox.config import locations
from ralph_sandbox.config.claude_rules import FILES
from ralph_sandbox.config.clouds.variables import ABOUT_CLOUDS, SWITCHES
from ralph_sandbox.config.credentials import CONNECTION_VARIABLES
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.user_claude.own_files.folder import ClaudeFolder, read_json, resolved
from ralph_sandbox.user_claude.settings import names

SHELL = "your environment"


@dataclass(frozen=True)
class FoundSetting:
    """One variable, or one key of a settings file."""

    name: str
    value: str = field(repr=False)
    place: str
    in_repo: bool = False
    is_key: bool = False
    usable: bool = True  # False for a table, a list, or a name or text that no variable can have
    model: str = ""  # for an entry of `modelOverrides`, the model whose name it replaces

    @property
    def variable(self) -> str:
        """The variable that this setting is or stands for; empty if there is none."""
        if not self.usable:
            return ""
        return names.KEYS.get(self.name, "") if self.is_key else self.name

    @property
    def source(self) -> str:
        return self.name if self.place == SHELL else f"{self.name} in {self.place}"


def read_all(project: Path, repo_files: bool) -> tuple[list[FoundSetting], list[str]]:
    """Returns all settings, lowest in Claude Code's precedence first, and a warning for each bad file."""
    own, root = ClaudeFolder().path / "settings.json", locations.enclosing_root(project)
    files = {own: str(own)}
    if repo_files:
        paths = (folder / name for folder in locations.up_to_root(project, root)[::-1] for name in FILES)
        files |= {path: path.relative_to(root).as_posix() for path in paths if path != own}
    found, warnings = list(_from_shell()), []
    for path, place in files.items():
        try:
            found += _from_file(read_json(path), place, in_repo=path != own)
        except UsageError as error:
            if path == own and _mentions_a_cloud(path):
                raise UsageError(
                    error.cause, "Correct it: it chooses the cloud that your code goes to."
                ) from None
            warnings.append(f"{error.cause} Its model and variables are ignored.")
    if _lies_in_repo(own, root):  # so an agent can edit it, and must not choose where the key is sent
        found = [replace(each, in_repo=True) if _is_about_connection(each) else each for each in found]
    return sorted(found, key=lambda each: not each.is_key), warnings


def _mentions_a_cloud(path: Path) -> bool:
    with suppress(OSError):
        text = path.read_bytes().replace(b"\0", b"")  # also as UTF-16
        return any(switch.encode() in text for switch in SWITCHES)
    return False


def _is_about_connection(setting: FoundSetting) -> bool:
    patterns = (*CONNECTION_VARIABLES, *ABOUT_CLOUDS, names.OVERRIDES)
    return setting.place != SHELL and names.among(setting.name, patterns)


def _lies_in_repo(file: Path, root: Path) -> bool:
    """Whether the repository holds the file, or what it links to."""
    places = (resolved(file.parent), resolved(file))
    return os.path.lexists(root / ".git") and any(place.is_relative_to(resolved(root)) for place in places)


def _from_shell() -> Iterator[FoundSetting]:
    for name, value in sorted(os.environ.items()):
        if value.strip() and names.among(name, names.IN_SHELL):
            yield FoundSetting(name, value.strip(), SHELL)


def _from_file(values: Mapping[str, object], place: str, in_repo: bool) -> Iterator[FoundSetting]:
    def setting(name: str, value: object, is_key: bool) -> FoundSetting:
        text = value.strip() if isinstance(value, str) else str(value).lower()
        usable = isinstance(value, str | int | float) and "".join(text.split()).isprintable()
        usable = usable and name.isidentifier()
        return FoundSetting(name, text if usable else "", place, in_repo, is_key, usable)

    for key, value in values.items():
        if key == "env" and isinstance(value, dict):
            # An empty value counts: it unsets the shell's.
            yield from (setting(name, text, False) for name, text in value.items())
        elif key == names.OVERRIDES and isinstance(value, dict):
            yield from (replace(setting(key, name, True), model=model) for model, name in value.items())
        elif key == "permissions" and isinstance(value, dict):
            yield from (setting(f"{key}.{name}", rules, True) for name, rules in value.items() if rules)
        elif value not in (None, "", [], {}) and (key, value) != ("alwaysThinkingEnabled", True):
            yield setting(key, value, True)
