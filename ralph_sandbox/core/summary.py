"""A run in one object: what `--json` prints and the Python API returns. Fields are only ever added."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from ralph_sandbox.core.events import Event, Finding, Outcome, SuiteResult
from ralph_sandbox.core.lanes import Lane, LaneStatus, LaneSummary
from ralph_sandbox.core.layers import VerificationLayer, layers
from ralph_sandbox.core.next_steps import Status, next_steps
from ralph_sandbox.core.notes import Note, open_notes
from ralph_sandbox.core.state import State

EXIT_CODES: dict[Outcome, int] = {
    "completed": 0,
    "failed": 1,
    "max_iterations": 3,
    "max_cost": 3,
    "max_tokens": 3,
    "max_time": 3,
    "stalled": 4,
    "blocked": 4,
    "cancelled": 130,
}


@dataclass(frozen=True)
class TaskCounts:
    """Counts of the required tasks."""

    done: int
    total: int


@dataclass(frozen=True)
class Denied:
    """A host that the gateway refused."""

    host: str
    port: int
    count: int
    fix: str  # the flag or setting that would allow it


@dataclass(frozen=True)
class Summary:
    run_id: str
    repo: str
    title: str
    status: Status  # `interrupted` means that its controller died
    outcome: Outcome | None  # this and `reason` are None until it ends
    reason: str | None
    verified: bool  # it completed, with checks that passed on a clean checkout
    iterations: int
    seconds: float  # waits count; pauses and time without a controller do not
    cost_usd: float
    cost_is_estimate: bool  # with a subscription, or if a reply broke off or had no counts
    tokens: int  # cached ones included
    cache_hit_rate: float | None  # the share of prompt tokens that were read from the cache
    peak_context: int  # the most prompt tokens in one call
    branch: str | None
    base: str | None  # the work is `base..commit`
    commit: str | None
    files_changed: int | None  # as of the latest checkpoint; None if the run's commits cannot be read
    tasks: TaskCounts | None  # None without a task list
    parked: dict[str, str]  # each parked task's title: its reason
    denied: list[Denied]
    attention: list[Finding]  # as of the latest checkpoint
    warnings: list[str]
    waiting_until: float | None  # the end of the present wait, in seconds since the epoch
    notes: list[Note] = field(default_factory=list)  # those from `steer` that are kept or waiting
    undone: list[int] = field(default_factory=list)  # the iterations that a rollback undid
    pull_request: str | None = None  # its URL
    # Commands to type next. The one that resumes raises every limit that would stop the run again.
    next_steps: list[str] = field(default_factory=list)
    layers: list[VerificationLayer] = field(default_factory=list)  # what a claim has to pass
    tests: SuiteResult | None = None  # the latest, with `--junit`
    review_cost_usd: float = 0.0  # a part of `cost_usd`
    lanes: list[LaneSummary] = field(default_factory=list)  # with `--parallel`

    @property
    def exit_code(self) -> int:
        """The exit code of its outcome. With no outcome yet, it is 1."""
        return EXIT_CODES[self.outcome or "failed"]

    @property
    def resume_step(self) -> str | None:
        return next((step for step in self.next_steps if step.startswith("ralph-sandbox resume ")), None)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def status_of(state: State, live: bool) -> Status:
    if state.end:
        return "ended"
    if not live:
        return "interrupted"
    return "paused" if state.paused else "waiting" if state.wait else "running"


def summarise(state: State, live: bool, now: float, waiting: Iterable[Event] = ()) -> Summary:
    """Sums up what the journal says. `live`: the run has a controller. `waiting` is what its inbox holds.

    Until the run has ended, `attention` and `files_changed` are in git only: `views.account` adds them.
    """
    end, counts, status, notes = (
        state.end,
        state.task_counts,
        status_of(state, live),
        open_notes(state, waiting),
    )
    completed = end is not None and end.outcome == "completed"
    uncounted = len(state.iterations) + 1 - state.next_number
    return Summary(
        run_id=state.run_id,
        repo=state.repo,
        title=state.terms.title,
        status=status,
        outcome=end.outcome if end else None,
        reason=end.reason if end else None,
        verified=completed and bool(state.terms.verify),
        iterations=state.used_iterations if end and not completed else state.used_iterations + uncounted,
        seconds=round(state.elapsed(now) if live else state.active_seconds, 1),
        cost_usd=round(state.spend.cost_usd, 6),
        cost_is_estimate=state.terms.subscription or bool(state.spend.estimated_calls),
        tokens=state.spend.tokens,
        cache_hit_rate=state.spend.cache_hit_rate,
        peak_context=state.spend.peak_context,
        branch=state.branch,
        base=state.seed.base if state.seed else None,
        commit=state.commit or None,
        files_changed=end.files_changed if end else None,
        tasks=TaskCounts(*counts) if counts else None,
        parked=open_parked(state),
        denied=[Denied(host.host, host.port, host.denied, host.fix) for host in state.denied],
        attention=list(end.attention) if end else [],
        warnings=list(state.warnings),
        waiting_until=state.wait.until if state.wait and live else None,
        notes=notes,
        undone=[iteration.number for iteration in state.iterations if iteration.undone],
        pull_request=(state.published.url or None) if state.published else None,
        next_steps=next_steps(state, status, any(note.unheard for note in notes)),
        layers=list(layers(state)),
        tests=latest_tests(state),
        review_cost_usd=round(state.review_spend.cost_usd, 6),
        lanes=lane_summaries(state, live),
    )


def lane_summaries(state: State, live: bool) -> list[LaneSummary]:
    places = {lane.number: place for place, lane in enumerate(state.lanes.queue, 1)}
    return [
        LaneSummary(
            lane.number,
            state.task_title(lane.task),
            _lane_status(lane, live),
            lane.attempt,
            lane.iterations,
            round(lane.spend.cost_usd, 6),
            None if lane.work.commit else lane.branch,
            lane.reason,
            places.get(lane.number),
            lane.landed_as,
        )
        for lane in state.lanes.all.values()
    ]


def _lane_status(lane: Lane, live: bool) -> LaneStatus:
    if lane.status == "landed" and lane.work.undone:
        return "undone"
    return "stopped" if lane.status == "working" and not live else lane.status


def latest_tests(state: State) -> SuiteResult | None:
    check = state.checks["clean"] if state.clean_checked_commit == state.commit else state.check
    return check.tests if check else None


def open_parked(state: State) -> dict[str, str]:
    """The title and reason of each parked task that is still open."""
    rows = ((state.task(key), reason) for key, reason in state.streaks.parked.items())
    return {task.title: reason for task, reason in rows if task and not task.done}
