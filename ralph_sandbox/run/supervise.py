"""Sees one job through, from outside its sandbox."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from ralph_sandbox.core.events import Ending
from ralph_sandbox.sandbox.sandbox import JobEnded, Line, Sandbox

TICK = 0.1


@dataclass(frozen=True)
class Halt:
    """Why the controller ends a job that would go on."""

    ending: Ending
    cause: str


def supervise(
    sandbox: Sandbox, on_line: Callable[[Line], None], should_halt: Callable[[], Halt | None]
) -> JobEnded | Halt:
    """`should_halt` is asked at every tick, however little or much the job prints."""
    next_tick = time.monotonic() + TICK
    while not isinstance(piece := sandbox.read(max(0.0, next_tick - time.monotonic())), JobEnded):
        if piece:
            on_line(piece)
        if time.monotonic() >= next_tick:
            if halt := should_halt():
                return halt
            next_tick = time.monotonic() + TICK
    return piece
