"""Reports to the controller what happened in one turn, in a bounded number of lines.

Counts and bytes are reported when they have doubled, and exactly when the turn ends. So the first
occurrence shows at once, and a flood cannot fill the journal.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from .egress.rules import Ruling, Verdict
from .names import Target
from .protocol import (
    Decision,
    Flowing,
    Held,
    ModelFailure,
    ModelTraffic,
    Paced,
    Released,
    Report,
    Traffic,
    Unauthorized,
)

NO_TARGET = Target("(none)")
OTHER_TARGETS = Target("(others)")
# Hosts listed by name for each verdict. Each has its own limit, so refusals cannot hide an allowed host.
MAX_TARGETS = 500
MAX_FAILURES = 200  # of each kind
FLOW_INTERVAL = 0.5  # seconds between reports that a reply is arriving; the journal does not keep those

Emit = Callable[[Report], None]
_BytesReport = type[Traffic | ModelTraffic]


@dataclass
class _Bytes:
    sent: int = 0
    received: int = 0
    reported: int = 0


class Reporter:
    def __init__(self, emit: Emit) -> None:
        self.emit = emit
        self._seen: Counter[Decision] = Counter()
        self._unreported: Counter[Decision] = Counter()
        self._targets: Counter[Verdict] = Counter()
        self._traffic: dict[Target, _Bytes] = {}
        self._model_traffic: dict[Target, _Bytes] = {}
        self._unauthorized: set[Target] = set()
        self._failures: Counter[str] = Counter()
        self._held: set[object] = set()
        self._last_flowing: float | None = None

    def decision(self, target: Target, ruling: Ruling) -> None:
        permitted = ruling.verdict in (Verdict.ALLOWED, Verdict.UNREACHABLE)
        decision = Decision(target.host, target.port, permitted, ruling.verdict.value, ruling.detail)
        if decision not in self._seen:
            self._targets[ruling.verdict] += 1
            if self._targets[ruling.verdict] > MAX_TARGETS:
                decision = replace(decision, host=OTHER_TARGETS.host, port=OTHER_TARGETS.port, detail="")
        self._seen[decision] += 1
        self._unreported[decision] += 1
        if self._seen[decision].bit_count() == 1:
            self.emit(replace(decision, count=self._unreported.pop(decision)))

    def unauthorized(self, target: Target) -> None:
        if target not in self._unauthorized and len(self._unauthorized) < MAX_TARGETS:
            self._unauthorized.add(target)
            self.emit(Unauthorized(target.host, target.port))

    def traffic(self, target: Target, sent: int, received: int) -> None:
        if target not in self._traffic and len(self._traffic) >= MAX_TARGETS:
            target = OTHER_TARGETS
        self._count(Traffic, target, self._traffic.setdefault(target, _Bytes()), sent, received)

    def model_traffic(self, target: Target, sent: int, received: int) -> None:
        self._count(ModelTraffic, target, self._model_traffic.setdefault(target, _Bytes()), sent, received)

    def failure(self, failure: ModelFailure) -> None:
        self._failures[failure.kind] += 1
        if self._failures[failure.kind] <= MAX_FAILURES:
            self.emit(failure)

    def hold(self, client: object, report: Held | Paced) -> None:
        self._held.add(client)
        self.emit(report)

    def release(self, client: object) -> None:
        if client in self._held:
            self._held.remove(client)
            if not self._held:
                self.emit(Released())

    def flowing(self, now: float) -> None:
        if self._last_flowing is None or now - self._last_flowing >= FLOW_INTERVAL:
            self._last_flowing = now
            self.emit(Flowing())

    def finish(self) -> None:
        for decision, count in self._unreported.items():
            self.emit(replace(decision, count=count))
        for target, tally in self._traffic.items():
            self._report_bytes(Traffic, target, tally)
        for target, tally in self._model_traffic.items():
            self._report_bytes(ModelTraffic, target, tally)

    def _count(self, kind: _BytesReport, target: Target, tally: _Bytes, sent: int, received: int) -> None:
        tally.sent += sent
        tally.received += received
        if tally.sent + tally.received >= tally.reported:
            self._report_bytes(kind, target, tally)

    def _report_bytes(self, kind: _BytesReport, target: Target, tally: _Bytes) -> None:
        if tally.sent or tally.received:
            self.emit(kind(target.host, target.port, tally.sent, tally.received))
            tally.reported += tally.sent + tally.received
            tally.sent = tally.received = 0
