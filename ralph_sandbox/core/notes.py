"""The user's notes that later iterations will get."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ralph_sandbox.core.events import Event
from ralph_sandbox.core.fold import apply_to_notes
from ralph_sandbox.core.state import State


@dataclass(frozen=True)
class Note:
    text: str
    kept: bool  # every later iteration gets it, and not only the next
    unheard: bool  # no iteration has run to its end with it


def open_notes(state: State, waiting: Iterable[Event] = ()) -> list[Note]:
    """The notes, kept ones first. `waiting` are the events in the run's inbox."""
    state = replace(state, notes=list(state.notes), kept_notes=list(state.kept_notes))
    for event in waiting:
        apply_to_notes(state, event)
    texts = dict.fromkeys((*state.kept_notes, *state.notes))
    return [Note(text, text in state.kept_notes, text in state.notes) for text in texts]
