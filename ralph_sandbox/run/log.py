"""The run's log for operators: JSON lines for a log shipper, and the traceback of each fault."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import structlog

from ralph_sandbox.core import events as ev
from ralph_sandbox.store import codec
from ralph_sandbox.store.run_dir import RunDir

# These come by the thousand, and tell an operator nothing that the journal does not.
_NOT_LOGGED = (ev.Activity, ev.CheckPrinted, ev.Listed)
_LEVELS = {ev.Faulted: "error", ev.Warned: "warning"}
_PROCESSORS = (
    structlog.processors.add_log_level,
    structlog.processors.format_exc_info,  # as text, which leaves out local variables such as the key
    structlog.processors.JSONRenderer(),
)


class Log:
    """A failed write is ignored: the journal is the record, and it reports a full disk itself."""

    def __init__(self, run: RunDir) -> None:
        self._file = run.log.open("a", encoding="utf-8")
        self._logger = structlog.wrap_logger(structlog.WriteLogger(self._file), _PROCESSORS, run_id=run.id)

    def event(self, event: ev.Event) -> None:
        if not isinstance(event, _NOT_LOGGED):
            fields = codec.to_json(event)
            del fields["v"], fields["at"]
            name = fields.pop("type")
            self._write(_LEVELS.get(type(event), "info"), name, datetime.fromtimestamp(event.at, UTC), fields)

    def fault(self, error: Exception) -> None:
        self._write("error", "fault", datetime.now(UTC), {"exc_info": error})

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()

    def _write(self, level: str, name: str, at: datetime, fields: dict[str, Any]) -> None:
        with suppress(OSError):
            getattr(self._logger, level)(name, **fields, timestamp=at.strftime("%Y-%m-%dT%H:%M:%S.%fZ"))
