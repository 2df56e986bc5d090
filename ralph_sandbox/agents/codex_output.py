"""Reads what `codex exec --json` prints.

It does not print a patch's text, the JavaScript that calls its tools, or a subagent's steps, so a transcript
lacks them.
"""

import shlex
from contextlib import suppress

from ralph_sandbox.agents.json_lines import MAX_ID, MAX_SUMMARY, Fields, list_in, parse_object, tool_call
from ralph_sandbox.agents.protocol import COMPACTED, MAX_MESSAGE, AgentResult
from ralph_sandbox.core.nested import string
from ralph_sandbox.core.transcript import TranscriptEntry
from ralph_sandbox.sandbox.job import WORKSPACE

COMPACTED_EVENT = "context.compacted"  # printed by the hook that codex.py sets
MAX_OPEN_CALLS = 1000

_ABOUT_OUR_FLAG = "`--dangerously-bypass-hook-trust` is enabled"
_COMMAND = "command_execution"


class CodexParser:
    def __init__(self) -> None:
        self.concluded = False
        self._message = ""
        self._error: str | None = None
        self._open_calls: dict[str, str] = {}  # the id of each call that has begun, and its type

    @property
    def in_command(self) -> bool:
        return _COMMAND in self._open_calls.values()

    def feed(self, line: str) -> list[TranscriptEntry]:
        event = parse_object(line)
        if event is None:
            return _notice(line.strip())
        match kind := event.get("type"):
            case "item.started" | "item.completed" if isinstance(item := event.get("item"), dict):
                return self._item(item, done=kind == "item.completed")
            case "turn.completed":
                self.concluded, self._error = True, None
            case "turn.failed":
                self.concluded = True
                self._error = _cause(string(event, "error", "message")) or "Codex failed."
            case "error":  # it may yet try again
                return _notice(_cause(string(event, "message")))
        return [TranscriptEntry("compacted", COMPACTED)] if kind == COMPACTED_EVENT else []

    def finish(self, exit_code: int) -> AgentResult:
        if self._error or exit_code or not self.concluded:
            return AgentResult(False, self._error or f"Codex exited with {exit_code} and gave no result.")
        return AgentResult(True, self._message.strip())

    def _item(self, item: Fields, done: bool) -> list[TranscriptEntry]:
        text = string(item, "text")
        match item.get("type"):
            case "agent_message" if done and text.strip():
                self._message = text[-MAX_MESSAGE:]
                return [TranscriptEntry("said", text)]
            case "reasoning" if done and text.strip():
                return [TranscriptEntry("thought", text)]
            case "error" if not string(item, "message").startswith(_ABOUT_OUR_FLAG):
                return _notice(string(item, "message"))
            case "agent_message" | "reasoning" | "error":
                return []
        return self._call(item, done)

    def _call(self, item: Fields, done: bool) -> list[TranscriptEntry]:
        """A call is shown when it is first seen. Some are printed only once they are over."""
        call, entries = string(item, "id")[:MAX_ID], []
        if call not in self._open_calls:
            self._message = ""  # what it said before this call was not its final message
            entries.append(_call_entry(item, call))
        if done:
            self._open_calls.pop(call, None)
            entries.append(_result_entry(item, call))
        elif len(self._open_calls) < MAX_OPEN_CALLS:
            self._open_calls[call] = string(item, "type")[:MAX_ID]
        return entries


def _call_entry(item: Fields, call: str) -> TranscriptEntry:
    kind = string(item, "type")
    if kind == _COMMAND:
        return tool_call("shell", {"command": _without_shell(string(item, "command"))}, call)
    if kind == "file_change":
        changes = [
            f"{string(change, 'kind')} {string(change, 'path').removeprefix(f'{WORKSPACE}/')}"
            for change in list_in(item, "changes")
        ]
        return TranscriptEntry(
            "tool", "\n".join(changes), f"apply_patch {', '.join(changes)[:MAX_SUMMARY]}", call
        )
    arguments = {key: value for key, value in item.items() if key not in ("id", "type", "status", "tool")}
    return tool_call(string(item, "tool") or kind, arguments, call)


def _result_entry(item: Fields, call: str) -> TranscriptEntry:
    code = item.get("exit_code")
    return TranscriptEntry(
        "result",
        string(item, "aggregated_output") or string(item, "error", "message"),
        call=call,
        failed=item.get("status") in ("failed", "declined"),
        exit_code=code if type(code) is int else None,
    )


def _without_shell(command: str) -> str:
    """Returns the command as the model wrote it. Codex prints it quoted, after `/bin/bash -lc`."""
    with suppress(ValueError):
        if len(command) <= MAX_MESSAGE:  # shlex is slow on a long word
            match shlex.split(command):
                case [_, "-lc" | "-c", script]:
                    return script
    return command


def _cause(message: str) -> str:
    """Returns the words of an error. For a status of 400, Codex prints the reply's whole body."""
    return string(parse_object(message), "error", "message") or message


def _notice(text: str) -> list[TranscriptEntry]:
    return [TranscriptEntry("notice", text)] if text else []
