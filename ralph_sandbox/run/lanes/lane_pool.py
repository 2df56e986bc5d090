"""The limits and the notes that a lane shares with the other lanes of its run."""

from collections.abc import Iterable
from dataclasses import dataclass

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.decide import Iterate, Review, Stop, Wait
from ralph_sandbox.core.decide_lanes import hold_on_work, shared_wait
from ralph_sandbox.core.lanes import Lane
from ralph_sandbox.core.notes import open_notes
from ralph_sandbox.core.state import State
from ralph_sandbox.core.terms import Limits
from ralph_sandbox.gateway.protocol import Caps
from ralph_sandbox.run.pool import Pool
from ralph_sandbox.run.recorder import Recorder

HELD = Stop("cancelled", "The run is pausing or stopping.")


@dataclass
class LanePool(Pool):
    parent: Recorder
    lane: Lane
    outer: Pool  # the parent's own
    admitted: set[int]  # the lanes that may begin an iteration, and have not yet recorded it

    def caps(self, own: Limits) -> Caps:
        state, mine = self.parent.state, self.lane.spend
        whole = self.outer.caps(state.terms.limits)
        with self.parent.lock:
            usd, tokens = state.spend.cost_usd - mine.cost_usd, state.spend.tokens - mine.tokens
        return Caps(
            None if whole.max_cost_usd is None else round(whole.max_cost_usd - usd, 10),
            None if whole.max_tokens is None else whole.max_tokens - tokens,
        )

    def admit(self, step: Iterate | Review, recorder: Recorder) -> Stop | Wait | None:
        state = self.parent.state
        with self.parent.lock:
            now, cap = self.parent.now(), state.terms.limits.max_iterations
            if hold_on_work(state, now) or self.outer.refusal(state):
                return HELD
            if (wait := shared_wait(state)) and wait.until > now:
                return wait
            if isinstance(step, Iterate):
                if cap is not None and state.used_iterations + len(self.admitted) >= cap:
                    return HELD
                self.admitted.add(self.lane.number)
            news = list(_note_changes(state, recorder.state)) if isinstance(step, Iterate) else []
        for event in news:
            recorder.record(event)
        return None

    def recent_calls(self, state: State) -> Iterable[float]:
        with self.parent.lock:
            return list(self.parent.state.recent_calls)

    def calls_elsewhere(self) -> int:
        """Counts finished calls only, so an hour may go over its limit by the others' calls in flight."""
        with self.parent.lock:
            return self.parent.state.spend.calls - self.lane.spend.calls


def _note_changes(parent: State, lane: State) -> Iterable[ev.Event]:
    """The events that bring a lane's notes up to date with the user's."""
    for note in open_notes(parent):
        if note.kept and note.text not in lane.kept_notes:
            yield ev.NoteKept(note.text)
        elif note.text not in lane.all_notes:
            yield ev.Requested("steer", note.text)
    yield from (ev.NoteDropped(text) for text in set(lane.all_notes) - set(parent.all_notes))
