"""Makes a model call wait until the controller has recorded the cost of the calls before it."""

import asyncio

from ..protocol import Report, Usage
from ..reports import Emit


class Receipts:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._reported = 0
        self._recorded: int | None = None  # None until the controller first acknowledges
        self._acknowledged = asyncio.Event()

    def emit(self, report: Report) -> None:
        self._reported += isinstance(report, Usage)
        self._emit(report)

    def acknowledge(self, calls: int) -> None:
        self._recorded = calls
        self._acknowledged.set()

    async def all_recorded(self) -> None:
        """Waits until every call that has been charged is in the journal."""
        while self._recorded is not None and self._recorded < self._reported:
            self._acknowledged.clear()
            await self._acknowledged.wait()
