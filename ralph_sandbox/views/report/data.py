"""The data behind every format of the report. `--format json` prints it, so never remove a field."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar, cast

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import RalphError
from ralph_sandbox.core.state import State
from ralph_sandbox.core.summary import Summary, summarise
from ralph_sandbox.core.tallies import Host, IterationRecord, Spend
from ralph_sandbox.findings.attention import attention
from ralph_sandbox.findings.changes import span
from ralph_sandbox.findings.patches import Patch, read_patch
from ralph_sandbox.findings.showing import safe_text
from ralph_sandbox.views.marks import TaskMark, iteration_mark, run_mark, situation, task_marks
from ralph_sandbox.views.wording import Words
from ralph_sandbox.workspace.repo import Change, Repo

RUN_DIFF_LINES = 5000

Value = TypeVar("Value")


@dataclass(frozen=True)
class Assessment:
    """A short answer to a reviewer's question, such as whether the run was verified, and its explanation."""

    words: Words
    detail: str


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
    terms: ev.Terms
    spend: Spend
    tasks: list[TaskMark]
    checks: list[ev.Checked]  # the latest of each stage
    iterations: list[IterationReport]
    hosts: list[Host]
    changes: Changes | None
    changes_missing: str | None  # why there are none to show


def build_report(state: State, live: bool, now: float) -> Report:
    """Build the report. Every text in it is sanitised, with likely secrets masked."""
    summary = summarise(state, live, now)
    if not state.end:
        summary = replace(summary, attention=attention(Repo(Path(state.repo)), state))
    changes, missing = None, None
    try:
        patch = run_patch(state)
        changes = Changes([file.change for file in patch.files], patch.added, patch.deleted)
        summary = replace(summary, files_changed=patch.total_files)
    except RalphError as error:
        missing = str(error)
    until = now if live else state.updated_at
    report = Report(
        summary=summary,
        outcome=Assessment(run_mark(state, live), situation(state, live)),
        verification=verification(state, summary),
        started_at=state.started_at,
        updated_at=state.updated_at,
        terms=state.terms,
        spend=state.spend,
        tasks=task_marks(state, live),
        checks=list(state.checks.values()),
        iterations=[_iteration(state, iteration, live, until) for iteration in state.iterations],
        hosts=sorted(state.hosts.values(), key=lambda host: (not host.denied, -host.sent, host.host)),
        changes=changes,
        changes_missing=missing,
    )
    return _safe(report)


def run_patch(state: State) -> Patch:
    return read_patch(span(state), RUN_DIFF_LINES)


def verification(state: State, summary: Summary) -> Assessment:
    """Whether the work was verified. Use fixed text only: the markdown report prints it unescaped."""
    if not state.terms.verify:
        claim = "Completion is the agent's word only" if summary.outcome == "completed" else "No checks"
        return Assessment(Words("No", "warning"), f"{claim}: no --verify command was given.")
    if summary.verified:
        if any(finding.kind in ("checks", "tests") for finding in summary.attention):
            detail = "The checks pass on a clean checkout, and the run changed them."
            return Assessment(Words("Yes, but", "warning"), detail)
        return Assessment(Words("Yes", "good"), "The checks pass on a clean checkout.")
    words = Words("No", "warning") if state.end else Words("Not yet", "quiet")
    check = state.checks["clean"] if state.clean_checked_commit == state.commit else state.check
    if check is None:
        return Assessment(words, "The checks have not run.")
    if not check.ok:
        return Assessment(words, "The latest check failed.")
    if state.checked_commit != state.commit:
        return Assessment(words, "The last checkpoint has not been checked.")
    return Assessment(words, "The latest check passed, but the work is not finished.")


def _iteration(state: State, iteration: IterationRecord, live: bool, until: float) -> IterationReport:
    end = iteration.end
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
