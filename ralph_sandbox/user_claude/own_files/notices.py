"""Tells the user which of their Claude Code files a run does not load, or cannot use in full."""

from collections.abc import Callable, Iterator
from pathlib import Path

from ralph_sandbox.config import locations
from ralph_sandbox.config.tables import OwnClaudeSettings
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import join_first, one_line
from ralph_sandbox.user_claude.own_files import plugins as installed
from ralph_sandbox.user_claude.own_files.selection import PARTS, Selection
from ralph_sandbox.user_claude.own_files.servers import defined_servers
from ralph_sandbox.workspace.rules import Globs

_MAX_LISTED = 5


def own_notices(settings: OwnClaudeSettings, root: Path, folder: str = "") -> list[str]:
    """Returns the lines to show before a run. Raises UsageError if the copies could not be made."""
    selection = Selection(settings, root, folder)
    return [one_line(line, 1000) for line in (*_not_chosen(selection), *_shortfalls(selection))]


def _not_chosen(selection: Selection) -> Iterator[str]:
    """Yields one line on what could be loaded, as long as the user has neither chosen nor declined it."""
    own, project_dirs, load = selection.own, selection.project_dirs, selection.settings.load
    if load == ():
        return
    parts, fixes = [], []
    repos = _or_empty(lambda: [key for key, on in installed.repo_switches(project_dirs).items() if on])
    if load is None:
        yours = [name for names in PARTS.values() for name in names if _holds_anything(own.path / name)]
        yours += ["plugins"] * bool(_or_empty(lambda: installed.enabled_plugins(own, [])))
        parts += [f"your {', '.join(yours)}"] if yours else []
    repos = [key for key in repos if not selection.copier.skips(f"plugins/{installed.plugin_name(key)}")]
    if repos and "plugins" not in selection.kinds:
        parts.append(f"the repo's enabledPlugins ({join_first(repos, _MAX_LISTED)})")
    if parts:
        fixes.append('add "plugins" to load' if load else 'set load = "all" (or "none")')
    if selection.settings.mcp_servers is None and (
        servers := _or_empty(lambda: list(defined_servers(own, project_dirs, selection.plugins)))
    ):
        parts.append(f"your MCP servers ({join_first(servers, _MAX_LISTED)})")
        fixes.append("name servers in mcp_servers (or none: [])")
    if parts:
        where = f"Under [claude] in {locations.user_file()}"
        yield f"Not loaded: {'; '.join(parts)}. {where}, {' and '.join(fixes)}."


def _shortfalls(selection: Selection) -> Iterator[str]:
    """Yields a line for each thing that was asked for but will not work as it does outside the sandbox."""
    copier = selection.copier
    if copier.left_out:
        reasons = [f"{name} {why}" for name, why in copier.left_out.items()]
        yield f"Left out of your Claude files: {join_first(reasons, _MAX_LISTED, '; ')}."
    for glob in selection.settings.skip if selection.kinds else ():
        if not glob.startswith("!") and not any(name in Globs([glob]) for name in copier.skipped):
            yield f"claude.skip: {glob} matches nothing. Write it like skills/NAME or plugins/NAME."
    # Claude Code has one switch for the user's hooks and the repo's.
    if hooked := [plugin.name for plugin in selection.plugins if plugin.has_hooks]:
        yield f"The hooks of your plugins ({join_first(hooked, _MAX_LISTED)}) run only with --repo-hooks."
    servers = selection.copies.mcp_servers
    if holding := [name for name, own in servers.items() if own.get("env") or own.get("headers")]:
        names = join_first(holding, _MAX_LISTED)
        yield f"The agent can read the variables and headers of your MCP servers ({names})."


def _or_empty(find: Callable[[], list[str]]) -> list[str]:
    """Returns [] on an error: a broken file that the user has not asked to load must not stop the run."""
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
