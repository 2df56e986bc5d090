"""The run's log for operators: JSON lines for a log shipper, and the traceback of each fault."""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from ralph_sandbox.core import events as ev
from ralph_sandbox.store import codec
from ralph_sandbox.store.runs import RunDir

# These come by the thousand, and tell an operator nothing that the journal does not.
_NOT_LOGGED = (ev.Activity, ev.CheckPrinted, ev.Listed)
_LEVELS = {ev.Faulted: "error", ev.Warned: "warning"}
# Loading structlog would take a core from the run's first containers, so the first lines wait this long.
FIRST_WRITE_SECONDS = 1.0


class Log:
    """Written by a thread of its own, so the run waits neither for structlog to load nor for the disk."""

    def __init__(self, run: RunDir) -> None:
        self._run_id = run.id
        self._file = run.log.open("a", encoding="utf-8")
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="log")
        self._urgent = threading.Event()
        self._writer.submit(self._urgent.wait, FIRST_WRITE_SECONDS)

    def event(self, event: ev.Event) -> None:
        if not isinstance(event, _NOT_LOGGED):
            fields = codec.to_json(event)
            name = fields.pop("type")
            del fields["v"], fields["at"]
            self._submit(_LEVELS.get(type(event), "info"), name, event.at, fields)

    def fault(self, error: Exception) -> None:
        """Returns once it is written, since the journal does not have the traceback."""
        self._urgent.set()
        self._submit("error", "fault", time.time(), {"exc_info": error}).result()

    def close(self) -> None:
        self._urgent.set()
        self._writer.shutdown()
        with suppress(OSError):
            self._file.close()

    def _submit(self, level: str, name: str, at: float, fields: dict[str, Any]) -> Future[None]:
        stamp = datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        return self._writer.submit(self._write, level, name, {**fields, "timestamp": stamp})

    def _write(self, level: str, name: str, fields: dict[str, Any]) -> None:
        with suppress(OSError):
            getattr(self._logger, level)(name, **fields)

    @cached_property
    def _logger(self) -> Any:
        import structlog

        return structlog.wrap_logger(
            structlog.WriteLogger(self._file),
            processors=[
                structlog.processors.add_log_level,
                structlog.processors.format_exc_info,  # text, and so without local variables
                structlog.processors.JSONRenderer(),
            ],
        ).bind(run_id=self._run_id)
