"""The entries of a transcript: all that one agent turn, or one check's command, took in and gave out.

A transcript is for people to read. It decides nothing, since the agent can print anything.

`logs --full --json` prints each entry's fields, with `"type": "transcript"` and its transcript's `name`.
"""

from dataclasses import dataclass
from typing import Literal

from ralph_sandbox.core.events import Activity

Kind = Literal[
    "system",  # what the loop added to the agent's system prompt
    "prompt",
    "said",
    "thought",
    "tool",  # a call, with its input
    "result",  # of a call, as the model was given it: Claude Code shortens a long one
    "notice",
    "compacted",
    "command",  # a check's
    "output",  # lines from a check, or from an agent that prints plain text
    "stderr",  # lines of an agent's
    "gap",  # never stored: stands for what the cap left out
]


@dataclass(frozen=True)
class TranscriptEntry:
    kind: Kind
    text: str
    title: str = ""  # a tool call in a few words
    call: str = ""  # the id that a tool call shares with its result
    subagent: str = ""  # the id of the call that started the subagent whose entry this is
    failed: bool = False
    exit_code: int | None = None  # of a shell command, if the agent gives it
    number: int = 0  # counts up from 0 in each transcript

    @property
    def activity(self) -> Activity | None:
        """What the journal and the live views get of it, not yet sanitised or cut."""
        match self.kind:
            case "tool":
                return Activity("tool", self.title, bool(self.subagent))
            case "said" | "notice" | "compacted":
                return Activity(self.kind, self.text, bool(self.subagent))
            case "output" if self.text.strip():
                return Activity("said", self.text)
        return None
