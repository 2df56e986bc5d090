"""Waits for a sandbox's job to end, and stops it if the controller says so."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from ralph_sandbox.core.events import Ending
from ralph_sandbox.sandbox.sandbox import JobEnded, Line, Sandbox

TICK = 0.1


@dataclass(frozen=True)
class Halt:
    """The controller's reason for ending a job early."""

    ending: Ending
    cause: str


def supervise(
    sandbox: Sandbox, on_line: Callable[[Line], None], should_halt: Callable[[], Halt | None]
) -> JobEnded | Halt:
    """Passes on the job's lines until it ends or `should_halt` says so. That is polled at every tick."""
    next_tick = time.monotonic() + TICK
    while not isinstance(piece := sandbox.read(max(0.0, next_tick - time.monotonic())), JobEnded):
        if piece:
            on_line(piece)
        if time.monotonic() >= next_tick:
            if halt := should_halt():
                return halt
            next_tick = time.monotonic() + TICK
    return piece
