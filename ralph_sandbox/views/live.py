"""Shows a run from a thread of its own, so that a stopped terminal or a full pipe cannot hold it up.

The thread reads the journal, so nothing piles up in memory, and it misses nothing once the reader is back.
"""

import math
import threading
from collections.abc import Callable
from typing import TextIO

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.state import State, begin
from ralph_sandbox.store.journal import Reader
from ralph_sandbox.store.runs import RunDir

# In seconds.
STEP = 0.1
PIPE_PATIENCE = 10.0
CANCELLED_PATIENCE = 2.0


def own_buffer(stream: TextIO) -> TextIO:
    """The same file, for a thread that may block on it. Python could not exit while one held `sys.stdout`."""
    stream.flush()
    return open(stream.fileno(), "w", encoding=stream.encoding, errors=stream.errors, closefd=False)


class LiveView:
    """Make it before the controller's first event. It shows that event and all that follow."""

    def __init__(self, run: RunDir, show: Callable[[ev.Event, State], None]) -> None:
        self._show = show
        self._reader = Reader(run.journal)
        self._state: State | None = None
        for event in self._reader.read() if run.journal.exists() else ():
            self._take_in(event)
        self._recorded = self._shown = 0
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._follow, name="view", daemon=True)
        self._thread.start()

    def listen(self, event: ev.Event, state: State) -> None:
        """For the recorder. It never waits for the view."""
        with self._changed:
            self._recorded += 1
            self._changed.notify_all()

    def catch_up(self, give_up: Callable[[float], bool]) -> bool:
        """Waits until all is shown, or `give_up` says no more. That gets the seconds without progress."""
        stuck, shown = 0.0, self._shown
        with self._changed:
            while not self._changed.wait_for(lambda: self._shown >= self._recorded, STEP):
                stuck, shown = (stuck + STEP if shown == self._shown else 0.0), self._shown
                if give_up(stuck) or not self._thread.is_alive():
                    return False
        return True

    def _follow(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._shown < self._recorded)
            for event in self._reader.read():
                self._show(event, self._take_in(event))
                with self._changed:
                    self._shown += 1
                    self._changed.notify_all()
                if isinstance(event, ev.Ended):
                    return

    def _take_in(self, event: ev.Event) -> State:
        if isinstance(event, ev.Started):
            self._state = begin(event)
        else:
            assert self._state
            self._state.apply(event)
        return self._state


def finish(view: LiveView, stream: TextIO, cancelled: Callable[[], bool]) -> bool:
    """Waits for the last lines of a run that has ended. False if they were left unread.

    A stopped terminal is waited for, as its user will want to see them, unless the run was cancelled.
    """
    patience = math.inf if stream.isatty() else PIPE_PATIENCE
    return view.catch_up(lambda stuck: stuck >= (CANCELLED_PATIENCE if cancelled() else patience))
