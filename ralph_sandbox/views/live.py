"""Shows a run from a thread of its own, so that a stopped terminal or a full pipe cannot hold it up.

The thread reads the journal, so nothing piles up in memory, and it catches up once output can be written.
"""

import math
import threading
from collections.abc import Callable
from typing import TextIO

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.fold import apply, begin
from ralph_sandbox.core.state import State
from ralph_sandbox.store.journal import Reader
from ralph_sandbox.store.run_dir import RunDir

POLL_SECONDS = 0.1
PIPE_WAIT_SECONDS = 10.0
CANCELLED_WAIT_SECONDS = 2.0


def own_buffer(stream: TextIO) -> TextIO:
    """Reopen `stream` for a thread that may block. Python cannot exit while one holds `sys.stdout`."""
    stream.flush()
    return open(stream.fileno(), "w", encoding=stream.encoding, errors=stream.errors, closefd=False)


class LiveView:
    """Shows each event that is recorded after it is created, so create it before the controller starts."""

    def __init__(self, run: RunDir, show: Callable[[ev.Event, State], None]) -> None:
        self._show = show
        self._reader = Reader(run.journal)
        self._state: State | None = None
        for event in self._reader.read() if run.journal.exists() else ():
            self._apply(event)
        self._recorded = self._shown = 0
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._follow, name="view", daemon=True)
        self._thread.start()

    def listen(self, event: ev.Event, state: State) -> None:
        """The recorder's listener. It only wakes the thread, and never waits for output."""
        with self._changed:
            self._recorded += 1
            self._changed.notify_all()

    def catch_up(self, give_up: Callable[[float], bool]) -> bool:
        """Wait until every event is shown. False if `give_up(seconds without progress)` says to stop."""
        stuck, shown = 0.0, self._shown
        with self._changed:
            while not self._changed.wait_for(lambda: self._shown >= self._recorded, POLL_SECONDS):
                stuck, shown = (stuck + POLL_SECONDS if shown == self._shown else 0.0), self._shown
                if give_up(stuck) or not self._thread.is_alive():
                    return False
        return True

    def _follow(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._shown < self._recorded)
            for event in self._reader.read():
                self._show(event, self._apply(event))
                with self._changed:
                    self._shown += 1
                    self._changed.notify_all()
                if isinstance(event, ev.Ended):
                    return

    def _apply(self, event: ev.Event) -> State:
        if isinstance(event, ev.Started):
            self._state = begin(event)
        else:
            assert self._state
            apply(self._state, event)
        return self._state


def finish(view: LiveView, stream: TextIO, cancelled: Callable[[], bool]) -> bool:
    """Wait for the last lines of an ended run to be written. False if nobody read them in time.

    A stopped terminal has no time limit unless the run was cancelled, since its user will want to see them.
    """
    limit = math.inf if stream.isatty() else PIPE_WAIT_SECONDS
    return view.catch_up(lambda stuck: stuck >= (CANCELLED_WAIT_SECONDS if cancelled() else limit))
