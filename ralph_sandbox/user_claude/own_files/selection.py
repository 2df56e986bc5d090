"""Collects the files, plugins and MCP servers that the `[claude]` setting asks for."""

import json
import os
from pathlib import Path

from ralph_sandbox.agents.claude import plugin_folder
from ralph_sandbox.agents.protocol import OwnClaude
from ralph_sandbox.config import locations
from ralph_sandbox.config.tables import OwnClaudeSettings
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.user_claude.own_files import plugins as installed
from ralph_sandbox.user_claude.own_files.copier import Copier
from ralph_sandbox.user_claude.own_files.folder import ClaudeFolder, resolved
from ralph_sandbox.user_claude.own_files.plugins import MANIFEST, Plugin
from ralph_sandbox.user_claude.own_files.servers import chosen_servers, defined_servers

# The files and folders that each value of `claude.load` stands for. Plugins are found separately.
PARTS = {
    "instructions": ("CLAUDE.md", "rules"),
    "skills": ("skills",),
    "agents": ("agents",),
    "commands": ("commands",),
}


def own_copies(settings: OwnClaudeSettings, root: Path, folder: str = "") -> OwnClaude:
    """Returns what the sandbox is given. `folder` is the project's, relative to the repo's `root`."""
    return Selection(settings, root, folder).copies


class Selection:
    def __init__(self, settings: OwnClaudeSettings, root: Path, folder: str) -> None:
        self.settings, self.kinds = settings, settings.load or ()
        self.own = ClaudeFolder()
        # The repo's root, then each folder down to the project's.
        self.project_dirs = locations.up_to_root(resolved(root) / folder, resolved(root))[::-1]
        self.copier = Copier(self.own, settings.skip)
        self.plugins: list[Plugin] = []
        if self.kinds and not os.path.isdir(self.own.path):  # noqa: PTH112
            raise UsageError(
                f"claude.load is set, but there is no folder {self.own.path}.",
                f"Point CLAUDE_CONFIG_DIR at yours, or remove `load` from {locations.user_file()}.",
            )
        for kind in self.kinds:
            self._copy(kind)
        self.copies = self._packed()

    def _copy(self, kind: str) -> None:
        for name in PARTS.get(kind, ()):
            if os.path.lexists(path := self.own.path / name):
                self.copier.copy(path, name, resolved(self.own.path) / name)
        if kind == "instructions":
            self.copier.copy_imports()
        elif kind == "plugins":
            self._copy_plugins()

    def _copy_plugins(self) -> None:
        copier, keys = self.copier, installed.enabled_plugins(self.own, self.project_dirs)
        keys = [key for key in keys if not copier.skips(f"plugins/{installed.plugin_name(key)}")]
        found = installed.find_installed(self.own, self.project_dirs, keys)
        for key in keys:
            if not (plugin := found.get(key)):
                copier.left_out[f"the plugin {key}"] = f"is not installed: `claude plugin install {key}`"
            elif any(other.name == plugin.name for other in self.plugins):
                copier.left_out[f"the plugin {key}"] = "has the name of another"
            else:
                name = f"plugins/{plugin.name}"
                copier.copy(plugin.path, name, plugin.path)
                if name not in copier.left_out:
                    manifest = json.dumps({"name": plugin.name, **plugin.declared}).encode()
                    copier.files.setdefault(f"{name}/{MANIFEST}", manifest)
                    self.plugins.append(plugin)

    def _packed(self) -> OwnClaude:
        def place(name: str) -> str:
            return plugin_folder(name.removeprefix("plugins/")) if name.startswith("plugins/") else name

        names = self.settings.mcp_servers or ()
        defined = defined_servers(self.own, self.project_dirs, self.plugins) if names else {}
        return OwnClaude(
            {place(name): data.decode(errors="surrogateescape") for name, data in self.copier.files.items()},
            tuple(map(place, self.copier.executables)),
            tuple(plugin_folder(plugin.name) for plugin in self.plugins),
            chosen_servers(defined, names, self.own),
        )
