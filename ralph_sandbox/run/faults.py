"""Explains an unexpected error, and waits for a broken engine to come back."""

import time
from collections.abc import Callable
from contextlib import suppress

from ralph_sandbox.core.errors import InfrastructureError, RalphError
from ralph_sandbox.engines.protocol import Engine
from ralph_sandbox.run.controls import Controls
from ralph_sandbox.store.run_dir import RunDir

ENGINE_PATIENCE = 180.0  # seconds: enough for a package upgrade to restart the engine
RETRY_SECONDS = 1.0


def explain(error: Exception, run: RunDir) -> RalphError:
    if isinstance(error, RalphError):
        return error
    if isinstance(error, OSError):
        return InfrastructureError(f"{error}.", "Put that right, then resume the run.")
    cause = f"ralph-sandbox has a bug: {type(error).__name__}: {error}."
    return RalphError(cause, f"The traceback is in {run.log}.")


def await_engine(connect: Callable[[], Engine], controls: Controls) -> bool:
    """Waits until the engine answers. False if it does not in time, or the run is cancelled."""
    deadline = time.monotonic() + ENGINE_PATIENCE
    while True:
        with suppress(InfrastructureError):
            connect().run_ids()
            return True
        controls.poll()
        if controls.cancelled_now or time.monotonic() >= deadline:
            return False
        time.sleep(RETRY_SECONDS)
