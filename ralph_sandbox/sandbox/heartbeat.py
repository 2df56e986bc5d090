"""Shows a container that its controller is still there.

A container ends when its input does. But a connection can also stall without closing, as when a laptop sleeps
or the controller is suspended. So a container also ends if it receives nothing for the heartbeat's timeout.

After a shorter suspension, such as Ctrl-Z and then `fg`, the iteration goes on with its context: the agent's
next model call only waits. A frozen gateway or keeper is replaced, as a fault. A frozen sandbox is ended by
`idle_timeout` or `verify_timeout`.
"""

import threading
from collections.abc import Callable
from contextlib import suppress

from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.core.units import format_duration

DEFAULT_TIMEOUT = 60.0
BEATS_PER_TIMEOUT = 12


class SilenceError(InfrastructureError):
    """A container ended because the controller's heartbeats stopped. Nothing is broken."""

    def __init__(self, timeout: float) -> None:
        super().__init__(
            f"The controller was suspended or out of reach for over {format_duration(timeout)}, "
            "so the run's containers stopped themselves.",
            "Resume the run, or type `check` or `shell` again.",
        )


class HeartbeatSender:
    """Calls `beat` from a thread of its own, until it is stopped."""

    def __init__(self, beat: Callable[[], object], timeout: float) -> None:
        self._stopped = threading.Event()
        interval = timeout / BEATS_PER_TIMEOUT
        threading.Thread(target=self._run, args=(beat, interval), name="heartbeat", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self, beat: Callable[[], object], interval: float) -> None:
        with suppress(InfrastructureError):  # whoever reads from the container meets the same fault
            while not self._stopped.wait(interval):
                beat()
