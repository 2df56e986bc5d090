"""What a checkpoint, or the keeper that takes it, has to tell the user and the agent."""

from dataclasses import dataclass
from typing import Any

from ralph_sandbox.core.events import REFRESH_HINT
from ralph_sandbox.core.passed import Spellings, mask
from ralph_sandbox.core.text import one_line

NOTE_WIDTH = 800
OLDER_KEEPER = (
    "This run's image lacks newer guards, so a checkpoint can drop a new file without a word, such as one"
    " that a hiding rule matches or that shares a folder with a virtualenv. What a check writes can also pass"
    f" for the agent's work. {REFRESH_HINT}"
)


@dataclass(frozen=True)
class Checkpoint:
    commit: str
    branch: str
    restored: tuple[str, ...] = ()  # the first of the paths that were put back
    notes: tuple[str, ...] = ()  # for the user and the agent alike
    stranded: bool = False  # some work is on the volume only


def reported(answer: dict[str, Any], branch: str, secrets: Spellings) -> Checkpoint:
    """From the keeper's answer, in which the names of files are the agent's words."""
    restored = tuple(one_line(mask(path, secrets)) for path in answer["restored"])
    notes = tuple(one_line(mask(note, secrets), NOTE_WIDTH) for note in answer["notes"])
    return Checkpoint(answer["commit"], branch, restored, notes, answer["stranded"])


def refused(commit: str, branch: str, cause: str) -> Checkpoint:
    note = one_line(f"The latest work is not on the branch, which refused it: {cause}", NOTE_WIDTH)
    return Checkpoint(commit, branch, notes=(note,), stranded=True)
