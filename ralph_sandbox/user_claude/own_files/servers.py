"""Finds the MCP servers that the user has defined, and rewrites their paths for the sandbox."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ralph_sandbox.agents.claude import OWN_FOLDER, plugin_folder
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.nested import table
from ralph_sandbox.core.text import closest
from ralph_sandbox.sandbox.job import WORKSPACE
from ralph_sandbox.user_claude.own_files.folder import ClaudeFolder, read_json
from ralph_sandbox.user_claude.own_files.plugins import Plugin


def defined_servers(
    folder: ClaudeFolder, project_dirs: list[Path], plugins: Iterable[Plugin]
) -> dict[str, Any]:
    """Returns the servers by the names that `claude mcp list` shows. The rest of .claude.json is unused."""
    state = read_json(folder.state_file)
    scopes = (state, *(table(state, "projects").get(str(path)) for path in project_dirs))
    places = {str(folder.path): OWN_FOLDER, str(project_dirs[0]): WORKSPACE}
    servers = {
        name: _with_sandbox_paths(own, places)
        for scope in scopes
        for name, own in table(scope, "mcpServers").items()
    }
    for plugin in plugins:
        places = {"${CLAUDE_PLUGIN_ROOT}": f"{OWN_FOLDER}/{plugin_folder(plugin.name)}"}
        file = read_json(plugin.path / ".mcp.json")
        file = table(file, "mcpServers") if "mcpServers" in file else file
        for name, own in (file | table(plugin.manifest, "mcpServers")).items():
            servers[f"plugin:{plugin.name}:{name}"] = _with_sandbox_paths(own, places)
    return servers


def chosen_servers(defined: Mapping[str, Any], names: Iterable[str], folder: ClaudeFolder) -> dict[str, Any]:
    for name in names:
        if name not in defined:
            guess = closest(name, defined, 0.65)
            known = f"You have: {', '.join(defined)}." if defined else "Add it with `claude mcp add`."
            raise UsageError(
                f"claude.mcp_servers: there is no server {name!r} for this project in {folder.state_file}, "
                "or in a plugin that is loaded.",
                f"Did you mean {guess}?" if guess else known,
            )
        server = defined[name]
        if not isinstance(server, dict) or not isinstance(server.get("command") or server.get("url"), str):
            raise UsageError(
                f"claude.mcp_servers: the server {name!r} has neither a command nor a URL.",
                "Define it again with `claude mcp add`.",
            )
    return {name: defined[name] for name in names}


def _with_sandbox_paths(value: object, places: Mapping[str, str]) -> object:
    """Returns the JSON value with each host path in `places` replaced by its path in the sandbox."""
    if isinstance(value, dict):
        return {key: _with_sandbox_paths(item, places) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_sandbox_paths(item, places) for item in value]
    if isinstance(value, str):
        paths = "|".join(map(re.escape, places))
        return re.sub(rf"(?<![\w./-])(?:{paths})(?![\w.-])", lambda found: places[found[0]], value)
    return value
