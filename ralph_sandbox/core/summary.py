"""A run in one object: what `--json` prints and the Python API returns. Fields are only ever added."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from ralph_sandbox.core.events import Finding, Outcome
from ralph_sandbox.core.state import State

Status = Literal["running", "waiting", "paused", "interrupted", "ended"]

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
    done: int
    total: int


@dataclass(frozen=True)
class Denied:
    host: str
    port: int
    count: int
    fix: str


@dataclass(frozen=True)
class Summary:
    run_id: str
    repo: str
    title: str
    status: Status
    outcome: Outcome | None
    reason: str | None
    verified: bool
    iterations: int
    seconds: float
    cost_usd: float
    cost_is_estimate: bool
    tokens: int
    cache_hit_rate: float | None
    peak_context: int
    branch: str | None
    base: str | None
    commit: str | None
    files_changed: int | None  # known once the run has ended, as is `attention`
    tasks: TaskCounts | None
    parked: dict[str, str]
    denied: list[Denied]
    attention: list[Finding]
    warnings: list[str]
    waiting_until: float | None

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.outcome or "failed"]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def status_of(state: State, live: bool) -> Status:
    if state.end:
        return "ended"
    if not live:
        return "interrupted"
    return "paused" if state.paused else "waiting" if state.wait else "running"


def summarise(state: State, live: bool, now: float) -> Summary:
    """Sums up a run. `live` says whether it has a controller."""
    end, counts, last = state.end, state.task_counts, state.last
    completed = end is not None and end.outcome == "completed"
    under_way = last is not None and last.end is None
    return Summary(
        run_id=state.run_id,
        repo=state.repo,
        title=state.terms.title,
        status=status_of(state, live),
        outcome=end.outcome if end else None,
        reason=end.reason if end else None,
        verified=completed and bool(state.terms.verify),
        iterations=len(state.iterations) if completed or under_way else state.used_iterations,
        seconds=round(state.elapsed(now) if live else state.active_seconds, 1),
        cost_usd=round(state.spend.cost_usd, 6),
        cost_is_estimate=state.terms.subscription,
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
    )


def open_parked(state: State) -> dict[str, str]:
    """The title and reason of each parked task that is still open."""
    rows = ((state.task(key), reason) for key, reason in state.streaks.parked.items())
    return {task.title: reason for task, reason in rows if task and not task.done}
