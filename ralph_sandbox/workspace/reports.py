"""The result of a checkpoint, with its notes for the user and the agent."""

from dataclasses import dataclass
from typing import Any

from ralph_sandbox.core.env_secrets import Spellings, mask
from ralph_sandbox.core.events import REFRESH_HINT
from ralph_sandbox.core.text import one_line

NOTE_WIDTH = 800
# The first release's keeper also commits a file that holds a passed secret. The import then refuses the whole
# checkpoint, and not only that file.
OLDER_KEEPER = (
    "This run's image lacks newer guards, so a checkpoint can drop a new file without a word, such as one"
    " that a hiding rule matches or that shares a folder with a virtualenv. What a check writes can also pass"
    f" for the agent's work, and a changed .gitattributes can convert a protected file. {REFRESH_HINT}"
)


@dataclass(frozen=True)
class Checkpoint:
    commit: str
    branch: str
    restored: tuple[str, ...] = ()  # the protected paths that were put back; the keeper lists 100 at most
    notes: tuple[str, ...] = ()  # for the user and the agent alike
    stranded: bool = False  # some work is on the volume only


def checkpoint_from(answer: dict[str, Any], branch: str, secrets: Spellings) -> Checkpoint:
    """Reads the keeper's answer. The agent chose the file names in it, so they are masked and sanitised."""
    restored = tuple(one_line(mask(path, secrets)) for path in answer["restored"])
    notes = tuple(one_line(mask(note, secrets), NOTE_WIDTH) for note in answer["notes"])
    return Checkpoint(answer["commit"], branch, restored, notes, answer["stranded"])


def refused_checkpoint(commit: str, branch: str, cause: str) -> Checkpoint:
    note = one_line(f"The latest work is not on the branch, which refused it: {cause}", NOTE_WIDTH)
    return Checkpoint(commit, branch, notes=(note,), stranded=True)
