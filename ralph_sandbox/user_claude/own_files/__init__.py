"""The `[claude]` setting: what a run copies from the user's own Claude Code folder."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ralph_sandbox.agents.claude import plugin_folder
from ralph_sandbox.agents.protocol import OwnClaude
from ralph_sandbox.config import locations
from ralph_sandbox.config.claude_table import OwnClaudeSettings
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import one_line
from ralph_sandbox.user_claude.own_files import plugins as installed
from ralph_sandbox.user_claude.own_files.copier import Copier
from ralph_sandbox.user_claude.own_files.folder import ClaudeFolder, resolved
from ralph_sandbox.user_claude.own_files.plugins import MANIFEST, Plugin
from ralph_sandbox.user_claude.own_files.servers import chosen_servers, defined_servers
from ralph_sandbox.workspace.rules import Globs

# What each kind but "plugins" stands for in the folder.
_PARTS = {
    "instructions": ("CLAUDE.md", "rules"),
    "skills": ("skills",),
    "agents": ("agents",),
    "commands": ("commands",),
}
_MAX_LISTED = 5


def copies(settings: OwnClaudeSettings, root: Path, folder: str = "") -> OwnClaude:
    """What the agent's sandbox is given. `folder` is the project's, from the repo's `root`."""
    return _Selection(settings, root, folder).copies


def notices(settings: OwnClaudeSettings, root: Path, folder: str = "") -> list[str]:
    """What to tell the user before a run. Raises UsageError for whatever would stop it."""
    selection = _Selection(settings, root, folder)
    return [one_line(line, 1000) for line in (*selection.not_chosen(), *selection.shortfalls())]


class _Selection:
    def __init__(self, settings: OwnClaudeSettings, root: Path, folder: str) -> None:
        self._settings, self._kinds = settings, settings.load or ()
        self._own = ClaudeFolder()
        self._levels = locations.up_to_root(resolved(root) / folder, resolved(root))[::-1]
        self._copier = Copier(self._own, settings.skip)
        self._plugins: list[Plugin] = []
        if self._kinds and not os.path.isdir(self._own.path):  # noqa: PTH112
            raise UsageError(
                f"claude.load is set, but there is no folder {self._own.path}.",
                f"Point CLAUDE_CONFIG_DIR at yours, or remove `load` from {locations.user_file()}.",
            )
        for kind in self._kinds:
            self._copy(kind)
        self.copies = self._packed()

    def _copy(self, kind: str) -> None:
        for name in _PARTS.get(kind, ()):
            if os.path.lexists(path := self._own.path / name):
                self._copier.copy(path, name, resolved(self._own.path) / name)
        if kind == "instructions":
            self._copier.copy_imports()
        elif kind == "plugins":
            self._copy_plugins()

    def _copy_plugins(self) -> None:
        copier, keys = self._copier, installed.enabled_plugins(self._own, self._levels)
        keys = [key for key in keys if not copier.skips(f"plugins/{installed.plugin_name(key)}")]
        found = installed.find_installed(self._own, self._levels, keys)
        for key in keys:
            if not (plugin := found.get(key)):
                copier.left_out[f"the plugin {key}"] = f"is not installed: `claude plugin install {key}`"
            elif any(other.name == plugin.name for other in self._plugins):
                copier.left_out[f"the plugin {key}"] = "has the name of another"
            else:
                name = f"plugins/{plugin.name}"
                copier.copy(plugin.path, name, plugin.path)
                if name not in copier.left_out:
                    manifest = json.dumps({"name": plugin.name, **plugin.declared}).encode()
                    copier.files.setdefault(f"{name}/{MANIFEST}", manifest)
                    self._plugins.append(plugin)

    def _packed(self) -> OwnClaude:
        def place(name: str) -> str:
            return plugin_folder(name.removeprefix("plugins/")) if name.startswith("plugins/") else name

        names = self._settings.mcp_servers or ()
        defined = defined_servers(self._own, self._levels, self._plugins) if names else {}
        return OwnClaude(
            {place(name): data.decode(errors="surrogateescape") for name, data in self._copier.files.items()},
            tuple(map(place, self._copier.executables)),
            tuple(plugin_folder(plugin.name) for plugin in self._plugins),
            chosen_servers(defined, names, self._own),
        )

    def not_chosen(self) -> Iterator[str]:
        """One line on what there is to load, until the user has decided."""
        own, levels, load = self._own, self._levels, self._settings.load
        if load == ():
            return
        parts, cures = [], []
        repos = _leniently(lambda: [key for key, on in installed.repo_switches(levels).items() if on])
        if load is None:
            yours = [name for names in _PARTS.values() for name in names if _holds_anything(own.path / name)]
            yours += ["plugins"] * bool(_leniently(lambda: installed.enabled_plugins(own, [])))
            parts += [f"your {', '.join(yours)}"] if yours else []
        repos = [key for key in repos if not self._copier.skips(f"plugins/{installed.plugin_name(key)}")]
        if repos and "plugins" not in self._kinds:
            parts.append(f"the repo's enabledPlugins ({_listed(repos)})")
        if parts:
            cures.append('add "plugins" to load' if load else 'set load = "all" (or "none")')
        if self._settings.mcp_servers is None and (
            servers := _leniently(lambda: list(defined_servers(own, levels, self._plugins)))
        ):
            parts.append(f"your MCP servers ({_listed(servers)})")
            cures.append("name servers in mcp_servers (or none: [])")
        if parts:
            where = f"Under [claude] in {locations.user_file()}"
            yield f"Not loaded: {'; '.join(parts)}. {where}, {' and '.join(cures)}."

    def shortfalls(self) -> Iterator[str]:
        """What was asked for and will not work as it does outside."""
        copier = self._copier
        if copier.left_out:
            reasons = [f"{name} {why}" for name, why in copier.left_out.items()]
            yield f"Left out of your Claude files: {_listed(reasons, '; ')}."
        for glob in self._settings.skip if self._kinds else ():
            if not glob.startswith("!") and not any(name in Globs([glob]) for name in copier.skipped):
                yield f"claude.skip: {glob} matches nothing. Write it like skills/NAME or plugins/NAME."
        if hooked := [plugin.name for plugin in self._plugins if plugin.has_hooks]:
            yield f"The hooks of your plugins ({_listed(hooked)}) run only with --repo-hooks."
        servers = self.copies.mcp_servers
        if holding := [name for name, own in servers.items() if own.get("env") or own.get("headers")]:
            yield f"The agent can read the variables and headers of your MCP servers ({_listed(holding)})."


def _leniently(find: Callable[[], list[str]]) -> list[str]:
    """A broken file that the user has not asked to load stops nothing."""
    try:
        return find()
    except UsageError:
        return []


def _holds_anything(path: Path) -> bool:
    try:
        return any(not entry.name.startswith(".") for entry in path.iterdir())
    except NotADirectoryError:
        return path.is_file() and path.stat().st_size > 0
    except OSError:
        return False


def _listed(items: Iterable[str], separator: str = ", ") -> str:
    items = list(items)
    more = [f"and {len(items) - _MAX_LISTED} more"] if len(items) > _MAX_LISTED else []
    return separator.join([*items[:_MAX_LISTED], *more])
