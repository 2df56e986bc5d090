"""The running totals that a run's state is made of."""

from collections import Counter
from dataclasses import dataclass, field

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.events import Checked, IterationEnded, ModelCalled, Stage

UNCOUNTED = ("refused", "cut")
MAX_REFUSED_REQUESTS = 20  # listed for one host; the journal has the rest


@dataclass
class Spend:
    cost_usd: float = 0.0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    calls: int = 0
    peak_context: int = 0
    estimated_calls: int = 0  # those whose reply broke off, or had no counts
    estimated_usd: float = 0.0

    def add(self, call: ModelCalled) -> None:
        self.cost_usd += call.cost_usd
        self.input_tokens += call.input_tokens
        self.output_tokens += call.output_tokens
        self.cache_read_tokens += call.cache_read_tokens
        self.cache_write_tokens += call.cache_write_tokens
        self.calls += 1
        if call.estimated:
            self.estimated_calls += 1
            self.estimated_usd += call.cost_usd
        context = call.input_tokens + call.cache_read_tokens + call.cache_write_tokens
        self.peak_context = max(self.peak_context, context)

    def reaches(self, usd: float) -> bool:
        """Allows for rounding, since a gateway that shares a budget adds the same costs in another order."""
        return self.cost_usd >= usd - 1e-9

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.output_tokens

    @property
    def cache_hit_rate(self) -> float | None:
        return self.cache_read_tokens / self.prompt_tokens if self.prompt_tokens else None


@dataclass
class Host:
    host: str
    port: int
    allowed: int = 0
    denied: int = 0
    sent: int = 0
    received: int = 0
    verdict: str = ""  # this and the next two describe the latest refusal
    detail: str = ""
    fix: str = ""
    refused_requests: list[str] = field(default_factory=list)  # the first few, each with its method and path


@dataclass
class NetworkTally:
    """What crossed the gateway, by host and port."""

    hosts: dict[tuple[str, int], Host] = field(default_factory=dict)  # through the proxy
    model: dict[tuple[str, int], Host] = field(default_factory=dict)

    def add(self, event: ev.NetworkDecided | ev.Transferred | ev.ModelTransferred) -> None:
        table = self.model if isinstance(event, ev.ModelTransferred) else self.hosts
        host = table.setdefault((event.host, event.port), Host(event.host, event.port))
        if not isinstance(event, ev.NetworkDecided):
            host.sent += event.sent
            host.received += event.received
        elif event.allowed:
            host.allowed += event.count
        else:
            host.denied += event.count
            host.verdict, host.detail, host.fix = event.verdict, event.detail, event.fix
            new = event.about_one_request and event.detail not in host.refused_requests
            if new and len(host.refused_requests) < MAX_REFUSED_REQUESTS:
                host.refused_requests.append(event.detail)


@dataclass
class Streaks:
    """What went wrong in a row. A success of its kind resets each count, and a resume resets all."""

    failures: int = 0
    stalls: int = 0
    refusals: int = 0
    faults: int = 0
    tries: Counter[str] = field(default_factory=Counter)  # iterations since each task last got further
    parked: dict[str, str] = field(default_factory=dict)  # task id: reason
    rejections: Counter[str | None] = field(default_factory=Counter)  # by task; None is the final claim
    reviews_without_verdict: int = 0
    returns: Counter[str] = field(default_factory=Counter)  # by task: refusals by the merge queue
    blocked_lanes: list[str] = field(
        default_factory=list
    )  # their reasons since the last landing, newest first


@dataclass
class ReviewRecord:
    start: ev.ReviewStarted
    end: ev.ReviewEnded | None = None
    spend: Spend = field(default_factory=Spend)


@dataclass
class IterationRecord:
    """One numbered iteration. It includes the spend and changes of earlier attempts that were not counted."""

    number: int
    started_at: float
    start_commit: str
    follows: int = 0  # the iteration whose work it began from: not the one before it, after a rollback
    undone: bool = False  # by a rollback
    transcripts: list[str] = field(default_factory=list)  # one for each attempt
    task: str | None = None
    feedback: str = ""
    spend: Spend = field(default_factory=Spend)
    compacted: bool = False
    end: IterationEnded | None = None
    commit: str | None = None  # None until the latest attempt has its checkpoint
    files: int = 0
    progressed: bool = False
    restored: tuple[str, ...] = ()
    repairs: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # from its checkpoint
    denied: set[str] = field(default_factory=set)  # hosts
    checks: dict[Stage, Checked] = field(default_factory=dict)
    tasks_done: int | None = None
    reviews: list[ReviewRecord] = field(default_factory=list)  # their spend is not part of `spend`
    reopenings: list[ev.Reopened] = field(default_factory=list)
    verified: bool = False  # its claim passed every layer that the run had

    @property
    def counted(self) -> bool:
        return self.undone or (self.end is not None and self.end.ending not in UNCOUNTED)

    @property
    def failed(self) -> bool:
        """Whether it counts as a failure. A timeout does only if the iteration changed nothing new."""
        if self.end is None:
            return False
        return self.end.ending == "failed" or (self.end.ending == "timed_out" and not self.progressed)
