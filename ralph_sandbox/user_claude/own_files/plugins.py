"""Finds the plugins that Claude Code would load for a project, in its own record of what is installed."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ralph_sandbox.config.claude_rules import FILES
from ralph_sandbox.core.nested import table
from ralph_sandbox.user_claude.own_files.folder import ClaudeFolder, read_json, resolved

MANIFEST = ".claude-plugin/plugin.json"
# What a marketplace may declare in place of a plugin's own manifest.
_DECLARED = ("skills", "commands", "agents", "hooks", "mcpServers")


@dataclass(frozen=True)
class Plugin:
    name: str
    path: Path
    declared: dict[str, Any]

    @property
    def manifest(self) -> dict[str, Any]:
        return read_json(self.path / MANIFEST) or {"name": self.name, **self.declared}

    @property
    def has_hooks(self) -> bool:
        return "hooks" in self.manifest or (self.path / "hooks/hooks.json").is_file()


def repo_switches(project_dirs: list[Path]) -> dict[str, Any]:
    """Returns the repo's `enabledPlugins`. The settings nearest to the project win."""
    files = (folder / name for folder in project_dirs for name in FILES)
    return {key: on for path in files for key, on in table(read_json(path), "enabledPlugins").items()}


def enabled_plugins(folder: ClaudeFolder, project_dirs: list[Path]) -> list[str]:
    """Returns the plugins that the user's or the repo's settings enable, each as NAME@MARKETPLACE."""
    switches = table(read_json(folder.path / "settings.json"), "enabledPlugins") | repo_switches(project_dirs)
    return sorted(key for key, on in switches.items() if on)


def find_installed(folder: ClaudeFolder, project_dirs: list[Path], keys: list[str]) -> dict[str, Plugin]:
    """Returns those of `keys` that the user installed for all projects or this one. A repo cannot add any."""
    record = table(read_json(folder.path / "plugins/installed_plugins.json"), "plugins")
    found = {}
    for key in keys:
        name, entries = plugin_name(key), record.get(key)
        # The record's first version has one entry for each plugin, and no list.
        installs = {
            resolved(Path(str(entry["projectPath"]))) if entry.get("projectPath") else None: entry
            for entry in (entries if isinstance(entries, list) else [entries])
            if isinstance(entry, dict) and isinstance(entry.get("installPath"), str)
        }
        entry = next(
            (installs[place] for place in (*reversed(project_dirs), None) if place in installs), None
        )
        if entry and re.fullmatch(r"\w[\w.-]*", name):
            path = resolved(folder.path / "plugins" / entry["installPath"])
            declared = table(entry, "entryDeclarations")
            if path.is_dir():
                found[key] = Plugin(
                    name, path, {part: declared[part] for part in _DECLARED if part in declared}
                )
    return found


def plugin_name(key: str) -> str:
    return key.partition("@")[0]
