"""Wraps an engine so that `cancel --now` interrupts every wait for it or for a container.

Such a wait has a deadline of its own, but a long one, since a loaded engine is slow. After a cancel the run
still saves its work if it can, but gives up on whatever stays silent for a few seconds.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, cast

from ralph_sandbox.core.errors import RESUME, InfrastructureError
from ralph_sandbox.engines.protocol import Container, ContainerSpec, Engine, Exit, Output

T = TypeVar("T")

STEP = 0.5  # seconds between two looks for a cancel
PATIENCE = 8.0  # seconds of silence after a cancel
LONGEST_SAVE = 120.0  # seconds after a cancel, for a container that is still producing output


def in_background(call: Callable[[], T]) -> "Future[T]":
    """Runs `call` in a daemon thread. Unlike a pool's thread, it cannot keep the process from exiting."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="call", daemon=True).start()
    return future


class CancellableCalls:
    """`cancelled` says whether the user has asked the run to stop now. Any thread may call it."""

    def __init__(self, cancelled: Callable[[], bool]) -> None:
        self._cancelled = cancelled
        self._engine_lost = False
        self._cancelled_at: float | None = None

    def engine(self, engine: Engine) -> Engine:
        return cast(Engine, _Engine(engine, self))

    def call(self, method: Callable[..., T], *args: object, **keywords: object) -> T:
        """Waits for an engine call. Once one is given up, the rest fail at once, so waits do not add up."""
        if not self._engine_lost:
            future, silence = in_background(partial(method, *args, **keywords)), 0.0
            while silence < PATIENCE and not self._engine_lost:
                if wait([future], STEP).done:
                    return future.result()
                silence += STEP if self._cancelled() else 0.0
        self._engine_lost = True
        raise _too_late("engine")

    def read(self, container: Container, role: str, timeout: float) -> Output | Exit | None:
        silence = 0.0
        while (piece := container.read(min(timeout, STEP))) is None and timeout > STEP:
            timeout -= STEP
            if self._cancelled():
                silence += STEP
                self._cancelled_at = self._cancelled_at or time.monotonic()
                if silence >= PATIENCE or time.monotonic() - self._cancelled_at >= LONGEST_SAVE:
                    raise _too_late(role)
        return piece


class _Engine:
    def __init__(self, engine: Engine, calls: CancellableCalls) -> None:
        self._engine = engine
        self._calls = calls

    def start(self, spec: ContainerSpec) -> Container:
        return _Container(self._calls.call(self._engine.start, spec), spec.role, self._calls)

    def command_line(self, image: str, volume: str, target: str, command: str) -> str:
        """Only builds text, so it must work even after the engine was given up."""
        return self._engine.command_line(image, volume, target, command)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self._calls.call, getattr(self._engine, name))


@dataclass
class _Container:
    container: Container
    role: str
    calls: CancellableCalls

    def read(self, timeout: float) -> Output | Exit | None:
        return self.calls.read(self.container, self.role, timeout)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self.calls.call, getattr(self.container, name))


def _too_late(what: str) -> InfrastructureError:
    return InfrastructureError(f"The {what} did not answer in time after the cancel.", RESUME)
