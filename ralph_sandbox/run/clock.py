"""Detects when the machine's clock is set, so that durations stay true."""

import time

# Both go on while the machine sleeps: the first on Linux, the second on macOS.
_STEADY_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
SMALLEST_STEP = 2.0  # seconds


def steady_time() -> float:
    return time.clock_gettime(_STEADY_CLOCK)


class Clock:
    def __init__(self) -> None:
        self._offset = time.time() - steady_time()

    def read(self) -> tuple[float, float]:
        """The time of day, and how far the clock was set since the last reading, which is normally 0."""
        before, now, after = steady_time(), time.time(), steady_time()
        step = now - after - self._offset
        # A suspension between the readings would look like a step.
        if abs(step) < SMALLEST_STEP + after - before:
            return now, 0.0
        self._offset += step
        return now, step
