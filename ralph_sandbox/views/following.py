"""Follows a run's state by reading only the new lines of its journal."""

from collections.abc import Iterable, Iterator

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import RalphError
from ralph_sandbox.core.fold import apply, begin
from ralph_sandbox.core.state import State
from ralph_sandbox.store.journal import Reader
from ralph_sandbox.store.run_dir import RunDir


class Follower:
    def __init__(self, run: RunDir) -> None:
        self.run = run
        self.live = False
        self.events = 0
        self._reader = Reader(run.journal)
        first = next(self._reader.read(), None)
        if not isinstance(first, ev.Started):
            cause = f"The journal {run.journal} does not begin with the run's start."
            raise RalphError(cause, "Remove its directory. The run's branch is intact.")
        self.state = begin(first)

    def advance(self) -> Iterator[ev.Event]:
        """Apply each new event to `state` and yield it. The caller may stop early and call again later."""
        self.live = self.run.is_live()  # first: a run that ends meanwhile must not look interrupted
        for event in self._reader.read():
            apply(self.state, event)
            self.events += 1
            yield event

    def catch_up(self) -> None:
        for _ in self.advance():
            pass


def with_states(events: Iterable[ev.Event]) -> Iterator[tuple[ev.Event, State]]:
    """Yields each event of a journal, with the state that includes it."""
    state = None
    for event in events:
        if isinstance(event, ev.Started):
            state = begin(event)
        elif state:
            apply(state, event)
        if state:
            yield event, state
