"""As much of a run's transcripts as a stored page has room for. The newest come first."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from ralph_sandbox.core.events import Checked
from ralph_sandbox.core.text import counted
from ralph_sandbox.core.transcript import TranscriptEntry
from ralph_sandbox.core.units import MIB
from ralph_sandbox.store.transcripts import read_transcript
from ralph_sandbox.views.steps import Step, output_of, steps

PAGE_CHARACTERS = 2 * MIB
READ_CHARACTERS = 100 * MIB  # bounds the time spent on transcripts that are mostly left out
STEPS_AT_EACH_END = 60
STEP_CHARACTERS, LONG_CHARACTERS = 2000, 12_000  # the second is for a prompt or a check's output
MARKUP_CHARACTERS = 200  # about, for each step


@dataclass
class Excerpts:
    """By the name of their transcript. One that there was no room for is missing."""

    folder: Path
    conversations: dict[str, list[Step]] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)
    _room: int = PAGE_CHARACTERS
    _may_read: int = READ_CHARACTERS

    def add_conversation(self, name: str) -> None:
        if self._is_full():
            return
        found = steps(self._read(name))
        each = (step.cut(LONG_CHARACTERS if step.kind == "prompt" else STEP_CHARACTERS) for step in found)
        first, last = list(islice(each, STEPS_AT_EACH_END)), deque(enumerate(each), STEPS_AT_EACH_END)
        if last and (skipped := last[0][0]):
            first.append(Step(0, "gap", "", f"This page leaves out {counted(skipped, 'step')} here."))
        shown = self.conversations[name] = [*first, *(step for _, step in last)]
        self._room -= sum(len(step.text) + len(step.result or "") + MARKUP_CHARACTERS for step in shown)

    def add_checks(self, check: Checked) -> None:
        for name in (result.transcript for result in check.commands):
            if name not in self.outputs and not self._is_full():
                self.outputs[name] = output_of(self._read(name), LONG_CHARACTERS)
                self._room -= len(self.outputs[name])

    def _is_full(self) -> bool:
        return self._room <= 0 or self._may_read <= 0

    def _read(self, name: str) -> Iterator[TranscriptEntry]:
        for entry in read_transcript(self.folder, name):
            self._may_read -= len(entry.text)
            yield entry
