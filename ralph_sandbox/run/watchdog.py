"""Watches disk space, which no engine limits on a volume. It polls, so a fast writer overshoots."""

import shutil
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.core.units import format_size
from ralph_sandbox.workspace.workspace import DiskUsage

SHORTEST_INTERVAL = 1.0
# Measuring a large tree takes a while. It gets this share of the time at most.
DUTY = 0.05


@dataclass
class Watchdog:
    """Sets `alarm` when the workspace, or the disk under one of `places`, runs out of room."""

    measure: Callable[[], DiskUsage]
    places: Sequence[Path]
    max_size: int
    min_free: int

    def __post_init__(self) -> None:
        self.alarm: str | None = None
        self._stopped = threading.Event()

    def start(self) -> None:
        self.alarm = self._local_alarm()
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        interval = SHORTEST_INTERVAL
        while self.alarm is None and not self._stopped.wait(interval):
            began = time.monotonic()
            # A broken engine is the loop's to notice and handle.
            with suppress(InfrastructureError, OSError):
                self.alarm = self._local_alarm() or self._workspace_alarm()
            interval = max(SHORTEST_INTERVAL, (time.monotonic() - began) / DUTY)

    def _local_alarm(self) -> str | None:
        for place in self.places:
            with suppress(OSError):
                if alarm := self._low(f"The disk that holds {place}", shutil.disk_usage(place).free):
                    return alarm
        return None

    def _workspace_alarm(self) -> str | None:
        usage = self.measure()
        if usage.used > self.max_size:
            return (
                f"The workspace has grown to {format_size(usage.used)}, past the limit of "
                f"{format_size(self.max_size)}. Resume with a higher --max-workspace-size."
            )
        return self._low("The engine's disk", usage.free)

    def _low(self, disk: str, free: int) -> str | None:
        if free >= self.min_free:
            return None
        return (
            f"{disk} has {format_size(free)} left, under the floor of {format_size(self.min_free)}. "
            "Free some space or lower --min-free-space, then resume."
        )
