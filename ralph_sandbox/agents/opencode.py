"""OpenCode, on Anthropic's models through the gateway. tests/integration/agents holds the facts relied on."""

import json
import re
from dataclasses import dataclass

from ralph_sandbox.agents.json_lines import Fields, parse_object, tool_call
from ralph_sandbox.agents.protocol import (
    COMPACTED,
    MAX_MESSAGE,
    MODEL_PATIENCE_MS,
    AgentResult,
    Turn,
    in_milliseconds,
)
from ralph_sandbox.agents.scripts import script
from ralph_sandbox.core.nested import string, table
from ralph_sandbox.core.transcript import TranscriptEntry
from ralph_sandbox.gateway.protocol import Api
from ralph_sandbox.sandbox.job import HOME, MODEL_URL, SESSION_DIR, Job

DEFAULT_MODEL = "claude-opus-5-5"  # the newest Opus that the pinned version knows
NOTE_FILE = "loop.md"

_ENV = {
    # Each of these would reach for a host of OpenCode's own, or a package registry.
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    # A project's configuration could redirect the model or start MCP servers. Its plugins are still
    # imported: the pinned version has a second loader that heeds neither switch.
    "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
    "OPENCODE_PURE": "1",
}
# If it can write its own folder, it installs its plugin kit there from the npm registry at every start.
# Programs go by their full paths, because PATH begins with folders that a set-up or an agent can write.
_LAUNCH = '/bin/mkdir -p -m a-w "$HOME/.config/opencode" && exec /usr/local/bin/opencode "$@"'


@dataclass(frozen=True)
class OpenCode:
    name: str = "opencode"
    brokered: bool = True
    apis: tuple[Api, ...] = ("anthropic",)
    takes_schema: bool = False

    @property
    def install(self) -> str:
        return script("opencode_install.sh")

    def job(self, turn: Turn) -> Job:
        model = (turn.model or DEFAULT_MODEL).removeprefix("anthropic/")
        # A title spares the model call that would make one up.
        command = ["run", "--format", "json", "--auto", "--title", "ralph"]
        # A kept conversation would otherwise keep its model.
        command.append(f"--model=anthropic/{model}")
        env = {**_ENV, "OPENCODE_CONFIG_CONTENT": json.dumps(_config(turn, model))}
        env |= in_milliseconds({"OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS": turn.command_timeout})
        if turn.effort:  # it has no effect on a model that is newer than the pinned version
            command.append(f"--variant={turn.effort}")
        if turn.session:
            env["OPENCODE_DB"] = f"{SESSION_DIR}/{turn.session}.db"
            command.append("--continue")
        argv = ("/bin/sh", "-c", _LAUNCH, "launch", *command)
        return Job(argv, stdin=turn.prompt, env=env, files={NOTE_FILE: turn.system_note})

    def parser(self) -> "OpenCodeParser":
        return OpenCodeParser()


def _config(turn: Turn, model: str) -> dict[str, object]:
    # OpenCode retries a failure that the gateway passes on, with growing pauses. Unless the reply had begun,
    # those count against --idle-timeout.
    timers = {"timeout": False, "headerTimeout": MODEL_PATIENCE_MS, "chunkTimeout": MODEL_PATIENCE_MS}
    options = {"baseURL": f"{MODEL_URL}/v1", "apiKey": turn.placeholder, **timers}
    levels = turn.levels if turn.repo_instructions else []
    instructions = [f"{level}/{name}" for level in levels for name in ("AGENTS.md", "CLAUDE.md")]
    return {
        "enabled_providers": ["anthropic"],
        "provider": {"anthropic": {"options": options, "models": {model: {}}}},
        "instructions": [f"{HOME}/{NOTE_FILE}", *instructions],
        "permission": {"question": "deny", "bash": _denied_commands(turn.deny_rules)},
        "share": "disabled",
        "snapshot": False,  # checkpoints do that
    }


def _denied_commands(rules: tuple[str, ...]) -> dict[str, str]:
    """Claude Code's `Bash(...)` rules. The last pattern that matches decides."""
    matches = (re.fullmatch(r"Bash(?:\((.+)\))?", rule) for rule in rules)
    return {"*": "allow"} | {re.sub(r":\*$", " *", match[1] or "*"): "deny" for match in matches if match}


class OpenCodeParser:
    concluded = False  # it prints no result, and exits when it is done

    def __init__(self) -> None:
        self._message = ""
        self._stopped = False
        self._error: str | None = None
        self.in_command = False  # a tool call is printed only when it is over, so any open step counts

    def feed(self, line: str) -> list[TranscriptEntry]:
        fields = parse_object(line)
        if fields is None:
            return [TranscriptEntry("notice", line.strip())] if line.strip() else []
        part = table(fields, "part")
        match fields.get("type"):
            case "step_start":
                self._message, self._stopped, self._error = "", False, None
                self.in_command = True
            case "text" if table(part, "metadata").get("compaction_continue"):
                return [TranscriptEntry("compacted", COMPACTED)]
            case "text" if (text := string(part, "text")).strip():
                self._message = f"{self._message}\n{text}"[-MAX_MESSAGE:]
                return [TranscriptEntry("said", text)]
            case "tool_use":
                call = tool_call(string(part, "tool"), table(part, "state", "input"), string(part, "callID"))
                return [call, _result(call.call, table(part, "state"))]
            case "step_finish":
                self._stopped = part.get("reason") == "stop"
                self.in_command = False
            case "error":
                self._error = _cause(table(fields, "error"))
                return [TranscriptEntry("notice", self._error)]
        return []

    def finish(self, exit_code: int) -> AgentResult:
        if self._error or exit_code or not self._stopped:
            return AgentResult(False, self._error or f"OpenCode exited with {exit_code} and gave no result.")
        return AgentResult(True, self._message.strip())


def _result(call: str, state: Fields) -> TranscriptEntry:
    stated = table(state, "metadata").get("exit")
    code = stated if type(stated) is int else None
    text = string(state, "output") or string(state, "error")
    return TranscriptEntry(
        "result", text, call=call, failed=bool(code) or state.get("status") == "error", exit_code=code
    )


def _cause(error: Fields) -> str:
    return string(error, "data", "message") or string(error, "name") or "OpenCode failed."
