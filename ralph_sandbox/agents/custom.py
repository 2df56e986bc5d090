"""Any command as an agent: the prompt goes in, and what it prints is its message.

Signals are read from the end of that output, so the command should not echo the prompt last. Its own timeouts
still apply to a call that the gateway holds. If it then asks again, the new call is held too.
"""

import os
from collections import deque
from dataclasses import dataclass

from ralph_sandbox.agents.protocol import MAX_MESSAGE, AgentResult, Turn
from ralph_sandbox.agents.scripts import python_command
from ralph_sandbox.core.transcript import TranscriptEntry
from ralph_sandbox.gateway.protocol import Api
from ralph_sandbox.sandbox.job import HOME, MODEL_URL, Job

PROMPT_FILE = "prompt.md"


@dataclass(frozen=True)
class CustomAgent:
    """An agent that the user defined under `[agents]`. Its fields are that table's keys."""

    name: str
    command: str  # for `sh -c`
    install: str | None = None
    # The host's variables that it is given. They go into its own job alone, so no check can read its key.
    env: tuple[str, ...] = ()
    brokered: bool = False

    @property
    def apis(self) -> tuple[Api, ...]:
        return ("anthropic",)

    @property
    def takes_schema(self) -> bool:
        return False

    def job(self, turn: Turn) -> Job:
        # With no system prompt to put it in, the constant note leads, which keeps the prefix cacheable.
        text = f"{turn.system_note}\n\n{turn.prompt}" if turn.system_note else turn.prompt
        env = {name: os.environ[name] for name in self.env if name in os.environ}
        env["RALPH_PROMPT_FILE"] = f"{HOME}/{PROMPT_FILE}"
        if turn.model:
            env["RALPH_MODEL"] = turn.model
        if turn.effort:
            env["RALPH_EFFORT"] = turn.effort
        if self.brokered:
            variable = "ANTHROPIC_API_KEY" if turn.credential_kind == "api_key" else "ANTHROPIC_AUTH_TOKEN"
            env |= {"ANTHROPIC_BASE_URL": MODEL_URL, variable: turn.placeholder}
        return Job(python_command("custom_launch.py", self.command), text, env, {PROMPT_FILE: text})

    def parser(self) -> "TextParser":
        return TextParser()


class TextParser:
    concluded = False  # unknown until the command exits
    in_command = False  # unknown, so only output counts as activity

    def __init__(self) -> None:
        self._lines: deque[str] = deque()
        self._size = 0

    def feed(self, line: str) -> list[TranscriptEntry]:
        whole = line.rstrip("\r\n")
        line = whole[-MAX_MESSAGE:]
        self._lines.append(line)
        self._size += len(line) + 1
        while self._size > MAX_MESSAGE + 1:
            self._size -= len(self._lines.popleft()) + 1
        return [TranscriptEntry("output", whole)]

    def finish(self, exit_code: int) -> AgentResult:
        text = "\n".join(self._lines).strip()
        if exit_code == 0:
            return AgentResult(True, text)
        last_line = text.rpartition("\n")[2]
        return AgentResult(False, f"The agent's command exited with {exit_code}. {last_line}".strip())
