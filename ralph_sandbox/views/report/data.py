"""The data behind every format of the report. `--format json` prints it, so never remove a field."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar, cast

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import RalphError
from ralph_sandbox.core.history import Period, WaitRecord
from ralph_sandbox.core.state import State
from ralph_sandbox.core.summary import Summary
from ralph_sandbox.core.tallies import Host, IterationRecord, ReviewRecord, Spend
from ralph_sandbox.core.terms import Terms
from ralph_sandbox.findings.changes import span
from ralph_sandbox.findings.patches import Patch, read_patch
from ralph_sandbox.findings.showing import safe_text
from ralph_sandbox.views.account import Assessment, account_of
from ralph_sandbox.views.lanes import LaneRow, lane_rows
from ralph_sandbox.views.marks import TaskMark, iteration_mark, task_marks
from ralph_sandbox.views.spend import why_estimated
from ralph_sandbox.views.titles import iteration_title
from ralph_sandbox.views.wording import in_iterations, reopening_text, review_subject
from ralph_sandbox.views.words import Words
from ralph_sandbox.workspace.repo import Change

RUN_DIFF_LINES = 5000

_VERDICTS = {
    True: Words("approved", "good"),
    False: Words("refused", "bad"),
    None: Words("no verdict", "quiet"),
}

Value = TypeVar("Value")


@dataclass(frozen=True)
class ReviewReport:
    subject: str
    result: Words
    end: ev.ReviewEnded | None
    spend: Spend
    transcript: str


@dataclass(frozen=True)
class IterationReport:
    number: int
    started_at: float
    seconds: float
    task: str | None
    result: Words
    message: str
    feedback: str
    spend: Spend
    compacted: bool
    start_commit: str
    commit: str | None
    files: int
    put_back: tuple[str, ...]
    checks: tuple[ev.Checked, ...]
    tasks_done: int | None
    title: str
    undone: bool
    transcripts: list[str]
    tests: ev.SuiteResult | None
    reopened: list[str]  # which tasks, and why
    reviews: list[ReviewReport]


@dataclass(frozen=True)
class PeriodReport:
    """One set of terms, with the iterations that ran under it and the traffic that it let through."""

    terms: Terms
    started_at: float
    first_iteration: int | None
    last_iteration: int | None
    label: str  # those two, in words
    hosts: list[Host]
    model_hosts: list[Host]  # empty if the run's gateway did not count those bytes
    model_calls: int
    only_limits_changed: bool  # since the period before


@dataclass(frozen=True)
class Changes:
    files: list[Change]  # only the first ones, if there are many
    added: int
    deleted: int


@dataclass(frozen=True)
class Report:
    summary: Summary
    outcome: Assessment
    verification: Assessment
    started_at: float
    updated_at: float
    terms: Terms
    spend: Spend
    tasks: list[TaskMark]
    checks: list[ev.Checked]  # the latest of each stage
    iterations: list[IterationReport]
    hosts: list[Host]
    changes: Changes | None
    changes_missing: str | None  # why there are none to show
    why_estimated: str  # empty if the cost is exact
    periods: list[PeriodReport]  # `terms` is the last one's, and `hosts` the sum of all
    waits: list[WaitRecord]
    rollbacks: list[ev.RolledBack]
    lanes: list[LaneRow]


def build_report(state: State, live: bool, now: float, waiting: Iterable[ev.Event] = ()) -> Report:
    """Build the report. Every text in it is sanitised, with likely secrets masked."""
    account = account_of(state, live, now, waiting)
    changes, missing = None, None
    try:
        patch = run_patch(state, account.summary)
        changes = Changes([file.change for file in patch.files], patch.added, patch.deleted)
    except RalphError as error:
        missing = str(error)
    until = now if live else state.updated_at
    report = Report(
        summary=account.summary,
        outcome=account.outcome,
        verification=account.verification,
        started_at=state.started_at,
        updated_at=state.updated_at,
        terms=state.terms,
        spend=state.spend,
        tasks=task_marks(state, live),
        checks=list(state.checks.values()),
        iterations=[_iteration(state, iteration, live, until) for iteration in state.iterations],
        hosts=_in_order(state.hosts.values()),
        changes=changes,
        changes_missing=missing,
        why_estimated=why_estimated(state),
        periods=list(map(_period, state.history.periods, [None, *state.history.periods])),
        waits=[replace(wait, ended_at=wait.ended_at or until) for wait in state.history.waits],
        rollbacks=state.rollbacks,
        lanes=lane_rows(state, live),
    )
    return _safe(report)


def run_patch(state: State, summary: Summary) -> Patch:
    flagged = tuple(finding.path for finding in summary.attention if finding.path)
    return read_patch(span(state), RUN_DIFF_LINES, flagged)


def _in_order(hosts: Iterable[Host]) -> list[Host]:
    return sorted(hosts, key=lambda host: (not host.denied, -host.sent, host.host))


def _period(period: Period, before: Period | None) -> PeriodReport:
    first, last, network = period.first_iteration, period.last_iteration, period.network
    label = (
        "no iteration"
        if first is None
        else in_iterations([first])
        if first == last
        else f"iterations {first} to {last}"
    )
    hosts, model_hosts = _in_order(network.hosts.values()), _in_order(network.model.values())
    same = before is not None and replace(before.terms, limits=period.terms.limits) == period.terms
    return PeriodReport(
        period.terms, period.started_at, first, last, label, hosts, model_hosts, period.calls, same
    )


def _iteration(state: State, iteration: IterationRecord, live: bool, until: float) -> IterationReport:
    end, check = iteration.end, iteration.checks.get("iteration")
    return IterationReport(
        number=iteration.number,
        started_at=iteration.started_at,
        seconds=round(max((end.at if end else until) - iteration.started_at, 0.0), 1),
        task=state.task_title(iteration.task) if iteration.task else None,
        result=iteration_mark(iteration, live),
        message=end.message if end else "",
        feedback=iteration.feedback,
        spend=iteration.spend,
        compacted=iteration.compacted,
        start_commit=iteration.start_commit,
        commit=iteration.commit,
        files=iteration.files,
        put_back=(*iteration.restored, *iteration.repairs),
        checks=tuple(iteration.checks.values()),
        tasks_done=iteration.tasks_done,
        title=iteration_title(state, iteration),
        undone=iteration.undone,
        transcripts=iteration.transcripts,
        tests=check.tests if check else None,
        reopened=[reopening_text(event, state) for event in iteration.reopenings],
        reviews=[_review(state, review) for review in iteration.reviews],
    )


def _review(state: State, review: ReviewRecord) -> ReviewReport:
    result = _VERDICTS[review.end.approved if review.end else None]
    return ReviewReport(
        review_subject(review.start, state), result, review.end, review.spend, review.start.transcript
    )


def _safe(value: Value) -> Value:
    """A deep copy with every string sanitised, so that a new field cannot be forgotten."""
    found: Any = value
    if isinstance(found, str):
        found = safe_text(found)
    elif isinstance(found, list | tuple):
        found = type(found)(map(_safe, found))
    elif isinstance(found, dict):
        found = {_safe(key): _safe(item) for key, item in found.items()}
    elif hasattr(found, "__dataclass_fields__"):
        found = type(found)(**{field.name: _safe(getattr(found, field.name)) for field in fields(found)})
    return cast(Value, found)
