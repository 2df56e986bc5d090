"""Turns Claude Code's stream-json output into events."""

from ralph_sandbox.agents.json_lines import Fields, count_in, describe_call, list_in, parse_object
from ralph_sandbox.agents.protocol import COMPACTED, AgentResult
from ralph_sandbox.core.events import Activity
from ralph_sandbox.core.nested import string, table

BYPASS = "bypassPermissions"
MAX_COMMANDS, MAX_ID = 100, 200  # far above real use; they only bound our memory


class ClaudeParser:
    def __init__(self) -> None:
        self._result: AgentResult | None = None
        self._wrong_mode: str | None = None
        self._commands: set[str] = set()  # the ids of the Bash calls that have no result yet
        self.concluded = False

    @property
    def in_command(self) -> bool:
        return bool(self._commands)

    def feed(self, line: str) -> list[Activity]:
        fields = parse_object(line)
        if fields is None:
            return [Activity("notice", line.strip())] if line.strip() else []
        match fields.get("type"):
            case "assistant":
                self.concluded = False
                return self._assistant(fields)
            case "user":
                self._commands -= {string(block, "tool_use_id") for block in _blocks(fields)}
            case "system":
                return self._system(fields)
            case "result":
                self._result, self.concluded = _result(fields), True
                self._commands.clear()
        return []

    def finish(self, exit_code: int) -> AgentResult:
        """The turn's result. The exit code cannot show success: an interrupted CLI also exits with 0."""
        if self._wrong_mode:
            return AgentResult(False, self._wrong_mode)
        return self._result or AgentResult(False, f"Claude Code exited with {exit_code} and gave no result.")

    def _assistant(self, fields: Fields) -> list[Activity]:
        message = table(fields, "message")
        subagent = bool(fields.get("parent_tool_use_id"))
        events: list[Activity] = []
        for block in _blocks(fields):
            if block.get("type") == "text" and (text := string(block, "text")).strip():
                # The CLI words its own errors as a message from a model of this name.
                events.append(
                    Activity("notice", text)
                    if message.get("model") == "<synthetic>"
                    else Activity("said", text, subagent)
                )
            elif block.get("type") in ("tool_use", "server_tool_use"):
                call = describe_call(string(block, "name"), table(block, "input"))
                events.append(Activity("tool", call, subagent))
                if block.get("name") == "Bash" and len(self._commands) < MAX_COMMANDS:
                    self._commands.add(string(block, "id")[:MAX_ID])
        return events

    def _system(self, fields: Fields) -> list[Activity]:
        # After a result, `init` opens another turn, whose first reply may be long in coming.
        self.concluded &= fields.get("subtype") != "init"
        match fields.get("subtype"):
            case "init" if fields.get("permissionMode") != BYPASS:
                self._wrong_mode = (
                    f"Claude Code started in the permission mode {string(fields, 'permissionMode')!r}, "
                    "in which it cannot work unattended."
                )
                return [Activity("notice", self._wrong_mode)]
            case "init":
                return _not_loaded(fields)
            case "compact_boundary" if not fields.get("parent_tool_use_id"):
                return [Activity("compacted", COMPACTED)]
            case "api_retry":
                cause = count_in(fields, "error_status") or "no reply"
                return [Activity("notice", f"The model call failed ({cause}); trying again.")]
            case "model_fallback":
                return [Activity("notice", "Claude Code fell back to another model.")]
        return []


def _objects(fields: Fields, key: str) -> list[Fields]:
    return [each for each in list_in(fields, key) if isinstance(each, dict)]


def _blocks(fields: Fields) -> list[Fields]:
    return _objects(table(fields, "message"), "content")


def _not_loaded(init: Fields) -> list[Activity]:
    """Notices for MCP servers and plugins that failed. The CLI goes on, and names them only at `init`."""
    servers = [
        Activity(
            "notice",
            f"The MCP server {string(server, 'name')} is not available ({string(server, 'status')}).",
        )
        for server in _objects(init, "mcp_servers")
        if server.get("status") not in ("connected", "pending")
    ]
    plugins = [
        Activity(
            "notice", f"The plugin {string(error, 'plugin')} did not load in full: {string(error, 'message')}"
        )
        for error in _objects(init, "plugin_errors")
    ]
    invalid = [Activity("notice", string(error, "message")) for error in _objects(init, "mcp_server_errors")]
    return [*servers, *invalid, *plugins]


def _result(fields: Fields) -> AgentResult:
    text = string(fields, "result")
    if fields.get("is_error") is not False:
        errors = " ".join(error for error in list_in(fields, "errors") if isinstance(error, str))
        return AgentResult(False, text or errors or f"Claude Code failed: {string(fields, 'subtype')}.")
    if not count_in(fields, "num_turns"):
        return AgentResult(False, f"Claude Code ended without calling the model. {text}".strip())
    return AgentResult(True, text)
