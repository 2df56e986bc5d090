"""Records a run's events: appends each to the journal, applies it to the state, and tells the listeners."""

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.core.fold import apply, begin
from ralph_sandbox.core.state import State
from ralph_sandbox.core.text import one_line
from ralph_sandbox.run.clock import Clock
from ralph_sandbox.run.log import Log
from ralph_sandbox.store.journal import Writer
from ralph_sandbox.store.run_dir import RunDir

Listener = Callable[[ev.Event, State], None]

# A file of this size is deleted when the disk is full, so the run can record its last calls and its end.
RESERVE_BYTES = 1 << 20


class Recorder(AbstractContextManager["Recorder"]):
    """Appends to the journal first, so no state or view is ever ahead of it. Safe to share between threads.

    The caller holds the run's lock. `opening` is this controller's first event. `listeners` are called under
    the recorder's lock, so one that blocks holds up the whole run. A lane's `parent` gets each event too.
    """

    state: State
    alarm: str | None = None  # set once the disk is full and the reserve is in use; the run must end

    def __init__(
        self,
        run: RunDir,
        opening: ev.Started | ev.Resumed,
        listeners: Sequence[Listener],
        parent: Callable[[ev.Event], None] | None = None,
    ) -> None:
        self.run = run
        self._parent = parent
        self.lock = threading.RLock()  # while it is held, `state` does not change
        self._listeners = listeners
        self._clock = Clock()
        self._closed = False
        self._writer = Writer(run.journal)
        self.log = Log(run)
        self._reserve = run.path / "reserve"
        with suppress(OSError):
            self._reserve.write_bytes(bytes(RESERVE_BYTES))
        if isinstance(opening, ev.Resumed):
            self.state = run.state()
        self._publish(replace(opening, at=self._clock.read()[0]))

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self._closed = True
            self._writer.close()
        with suppress(OSError):
            self._reserve.unlink()
        self.log.close()

    def record(self, event: ev.Event) -> None:
        if self._parent:  # first, since the limits go by the parent's journal
            self._parent(event)
        with self.lock:
            self._publish(replace(event, at=self.now()))

    def now(self) -> float:
        """The time of day. If the clock has been set, that is recorded first, so `state.elapsed` holds."""
        with self.lock:
            now, step = self._clock.read()
            if step:
                self._publish(ev.ClockStepped(step, at=now))
            return now

    def warn(self, *warnings: str) -> None:
        """Records each warning on one line, unless the run has it already."""
        for text in (one_line(warning, 1000) for warning in warnings):
            if text not in self.state.warnings:
                self.record(ev.Warned(text))

    def _publish(self, event: ev.Event) -> None:
        if self._closed:  # a thread that the run gave up waiting for has come back
            raise InfrastructureError("The run has ended.")
        self._append(event)
        if isinstance(event, ev.Started):
            self.state = begin(event)
        else:
            apply(self.state, event)
        self.log.event(event)
        for listener in self._listeners:
            listener(event, self.state)

    def _append(self, event: ev.Event) -> None:
        try:
            self._writer.append(event)
        except InfrastructureError as error:
            self.alarm = str(error)
            with suppress(OSError):
                self._reserve.unlink()
            self._writer.append(event)
