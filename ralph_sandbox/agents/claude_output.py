"""Turns Claude Code's stream-json output into a transcript's entries."""

import re

from ralph_sandbox.agents.json_lines import (
    MAX_ID,
    Fields,
    as_text,
    count_in,
    list_in,
    parse_object,
    tool_call,
)
from ralph_sandbox.agents.protocol import COMPACTED, AgentResult
from ralph_sandbox.core.nested import string, table
from ralph_sandbox.core.transcript import TranscriptEntry

BYPASS = "bypassPermissions"
MAX_COMMANDS = 100  # far above real use; it only bounds our memory
_EXIT_CODE = re.compile(r"Exit code ([0-9]{1,3})\b")  # how the result of a failed command begins


class ClaudeParser:
    def __init__(self) -> None:
        self._result: AgentResult | None = None
        self._wrong_mode: str | None = None
        self._commands: set[str] = set()  # the ids of the Bash calls that have no result yet
        self.concluded = False

    @property
    def in_command(self) -> bool:
        return bool(self._commands)

    def feed(self, line: str) -> list[TranscriptEntry]:
        fields = parse_object(line)
        if fields is None:
            return [TranscriptEntry("notice", line.strip())] if line.strip() else []
        match fields.get("type"):
            case "assistant":
                self.concluded = False
                return self._assistant(fields)
            case "user":
                return [self._given(block, fields) for block in _blocks(fields)]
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

    def _assistant(self, fields: Fields) -> list[TranscriptEntry]:
        subagent = _subagent(fields)
        entries: list[TranscriptEntry] = []
        for block in _blocks(fields):
            match block.get("type"):
                case "text" if (text := string(block, "text")).strip():
                    # The CLI words its own errors as a message from a model of this name.
                    is_error = string(fields, "message", "model") == "<synthetic>"
                    entries.append(
                        TranscriptEntry("notice", text)
                        if is_error
                        else TranscriptEntry("said", text, subagent=subagent)
                    )
                case "thinking" if (text := string(block, "thinking")).strip():
                    entries.append(TranscriptEntry("thought", text, subagent=subagent))
                case "tool_use" | "server_tool_use":
                    call = tool_call(
                        string(block, "name"), table(block, "input"), string(block, "id"), subagent
                    )
                    entries.append(call)
                    if block.get("name") == "Bash" and len(self._commands) < MAX_COMMANDS:
                        self._commands.add(call.call)
                case _ if "tool_use_id" in block:  # from a tool that the model service ran
                    entries.append(self._given(block, fields))
        return entries

    def _given(self, block: Fields, fields: Fields) -> TranscriptEntry:
        """What the model was given: a tool's result, or text such as a subagent's prompt."""
        if "tool_use_id" not in block:
            return TranscriptEntry("prompt", _content([block]), subagent=_subagent(fields))
        call, failed = string(block, "tool_use_id")[:MAX_ID], block.get("is_error") is True
        text, code = _content(block.get("content", "")), None
        if call in self._commands:
            self._commands.remove(call)
            stated = _EXIT_CODE.match(text) if failed else None
            # The CLI takes some codes for an answer, such as grep's 1, and then does not say which it was.
            excused = string(fields, "tool_use_result", "returnCodeInterpretation")
            code = int(stated[1]) if stated else None if failed or excused else 0
        return TranscriptEntry(
            "result", text, call=call, subagent=_subagent(fields), failed=failed, exit_code=code
        )

    def _system(self, fields: Fields) -> list[TranscriptEntry]:
        # After a result, `init` opens another turn, whose first reply may be long in coming.
        self.concluded &= fields.get("subtype") != "init"
        match fields.get("subtype"):
            case "init" if fields.get("permissionMode") != BYPASS:
                self._wrong_mode = (
                    f"Claude Code started in the permission mode {string(fields, 'permissionMode')!r}, "
                    "in which it cannot work unattended."
                )
                return [TranscriptEntry("notice", self._wrong_mode)]
            case "init":
                return _not_loaded(fields)
            case "compact_boundary" if not fields.get("parent_tool_use_id"):
                return [TranscriptEntry("compacted", COMPACTED)]
            case "api_retry":
                cause = count_in(fields, "error_status") or "no reply"
                return [TranscriptEntry("notice", f"The model call failed ({cause}); trying again.")]
            case "model_fallback":
                return [TranscriptEntry("notice", "Claude Code fell back to another model.")]
        return []


def _objects(fields: Fields, key: str) -> list[Fields]:
    return [each for each in list_in(fields, key) if isinstance(each, dict)]


def _blocks(fields: Fields) -> list[Fields]:
    return _objects(table(fields, "message"), "content")


def _subagent(fields: Fields) -> str:
    return string(fields, "parent_tool_use_id")[:MAX_ID]


def _content(content: object) -> str:
    """A message's content as text. An image or a document is named, and its data left out."""
    if not isinstance(content, list):
        return as_text(content)
    return "\n".join(map(_block_text, content))


def _block_text(block: object) -> str:
    if isinstance(block, dict) and block.get("type") in ("image", "document"):
        return f"[{block['type']}: {string(block, 'source', 'media_type')}]"
    return (
        string(block, "text") if isinstance(block, dict) and block.get("type") == "text" else as_text(block)
    )


def _not_loaded(init: Fields) -> list[TranscriptEntry]:
    """Notices for MCP servers and plugins that failed. The CLI goes on, and names them only at `init`."""
    servers = [
        TranscriptEntry(
            "notice",
            f"The MCP server {string(server, 'name')} is not available ({string(server, 'status')}).",
        )
        for server in _objects(init, "mcp_servers")
        if server.get("status") not in ("connected", "pending")
    ]
    plugins = [
        TranscriptEntry(
            "notice", f"The plugin {string(error, 'plugin')} did not load in full: {string(error, 'message')}"
        )
        for error in _objects(init, "plugin_errors")
    ]
    invalid = [
        TranscriptEntry("notice", string(error, "message")) for error in _objects(init, "mcp_server_errors")
    ]
    return [*servers, *invalid, *plugins]


def _result(fields: Fields) -> AgentResult:
    text = string(fields, "result")
    if fields.get("is_error") is not False:
        errors = " ".join(error for error in list_in(fields, "errors") if isinstance(error, str))
        return AgentResult(False, text or errors or f"Claude Code failed: {string(fields, 'subtype')}.")
    if not count_in(fields, "num_turns"):
        return AgentResult(False, f"Claude Code ended without calling the model. {text}".strip())
    return AgentResult(True, text, fields.get("structured_output"))
