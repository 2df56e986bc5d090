"""Picks up the user's requests to a running loop: from a signal, or from the run's inbox on disk."""

import threading
import time
from dataclasses import dataclass

from ralph_sandbox.core import events as ev
from ralph_sandbox.run.clock import steady_time
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.store.run_dir import POLL_SECONDS, RunDir


@dataclass
class Controls:
    """`interrupted` is only polled: a signal handler sets it, and would deadlock on a waiter's lock."""

    run: RunDir
    recorder: Recorder
    interrupted: threading.Event

    @property
    def cancelled_now(self) -> bool:
        return self.recorder.state.request == "cancel_now"

    def cancel_is_coming(self) -> bool:
        """Like `cancelled_now`, but for any thread: it also sees a request that is not yet recorded."""
        return self.interrupted.is_set() or self.run.has_request("cancel_now") or self.cancelled_now

    def poll(self) -> None:
        for request in self.run.take_requests():
            self.recorder.record(request)
        if self.interrupted.is_set() and not self.cancelled_now:
            self.recorder.record(ev.Requested("cancel_now"))

    def sleep(self, until: float) -> bool:
        """Sleeps until a time of day. Returns False if a request to pause or cancel cut it short."""
        deadline = steady_time() + until - self.recorder.now()  # in case the clock is set back
        while self.recorder.state.request is None:
            if (left := min(until - self.recorder.now(), deadline - steady_time())) <= 0:
                return True
            time.sleep(min(left, POLL_SECONDS))
            self.poll()
        return False

    def hold(self) -> None:
        """Returns when the run is no longer asked to pause."""
        while self.recorder.state.request == "pause":
            time.sleep(POLL_SECONDS)
            self.poll()
