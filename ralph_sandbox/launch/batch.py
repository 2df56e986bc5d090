"""Runs a list of jobs, some at once, under one budget.

No job is given a share. Each one's gateway is kept told of what the others have left, so a job stops only
when the whole budget is spent.
"""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from ralph_sandbox.config.batch import Batch, BatchJob
from ralph_sandbox.config.trust import NotTrustedError
from ralph_sandbox.core.decide import Stop
from ralph_sandbox.core.errors import RalphError, UsageError
from ralph_sandbox.core.events import Event
from ralph_sandbox.core.interaction import Confirm, Progress
from ralph_sandbox.core.state import State
from ralph_sandbox.core.summary import Summary
from ralph_sandbox.core.terms import Limits
from ralph_sandbox.core.units import format_cost
from ralph_sandbox.gateway.protocol import Caps
from ralph_sandbox.launch.batch_edits import edit_warnings, revised_settings
from ralph_sandbox.launch.build_spec import build_spec
from ralph_sandbox.launch.execute import execute
from ralph_sandbox.launch.prepare import PreparedRun, prepare
from ralph_sandbox.launch.prepare_resume import prepare_resume
from ralph_sandbox.launch.publish import push_ended_run
from ralph_sandbox.launch.resuming import ResumeRequest
from ralph_sandbox.run.pool import ALONE, Pool
from ralph_sandbox.run.recorder import Listener
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.store.ledger import Ledger
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.workspace.clones import update_clone
from ralph_sandbox.workspace.repo import Repo

SMALLEST_START = 0.01  # dollars; with less left, no further job begins
# A job with one of these is not resumed, unless it has a steering note: it would end the same way.
_FINAL_OUTCOMES = ("completed", "stalled", "blocked")


@dataclass
class ScheduledJob:
    name: str
    spec: RunSpec | None  # None if its repo could not be fetched or used
    pushes: bool = False  # its repo is a clone of ours, so its branch is pushed at its end
    run: RunDir | None = None
    summary: Summary | None = None
    error: str | None = None  # why it could not start, or broke off with no outcome
    spent: float = 0.0  # kept current while it runs
    warnings: tuple[str, ...] = ()  # of edits to the batch file that its earlier run cannot take in
    unserved: bool = False  # the batch ended while it was still queued

    def on_event(self, event: Event, state: State) -> None:
        self.spent = state.spend.cost_usd


@dataclass
class BatchPool(Pool):
    budget: float
    job: ScheduledJob
    spent_by_others: Callable[[ScheduledJob], float]

    def caps(self, own: Limits) -> Caps:
        left = round(self.budget - self.spent_by_others(self.job), 10)
        return Caps(left if own.max_cost is None else min(left, own.max_cost), own.max_tokens)

    def refusal(self, state: State) -> Stop | None:
        if state.spend.reaches(self.budget - self.spent_by_others(self.job)):
            return Stop("max_cost", f"The batch's budget of {format_cost(self.budget)} is spent.")
        return None


def load_jobs(batch: Batch, ask: Confirm) -> list[ScheduledJob]:
    """Builds every job's spec before any job starts, so that a mistake shows while the user is there."""
    fetch = cache(update_clone)  # jobs with one URL share a clone
    return [
        _load_from_url(batch, job, ask, fetch) if job.url else _load(batch, job, ask) for job in batch.jobs
    ]


def _load(batch: Batch, job: BatchJob, ask: Confirm) -> ScheduledJob:
    try:
        return ScheduledJob(job.name, _spec(batch, job, ask))
    except UsageError as error:
        raise UsageError(f"Job {job.name}: {error.cause}", error.next_step) from error


def _load_from_url(
    batch: Batch, job: BatchJob, ask: Confirm, fetch: Callable[[str, Path], None]
) -> ScheduledJob:
    """It fails alone: a forge's outage, or somebody's commit, must not cost the other jobs their night."""
    assert job.url
    try:
        fetch(job.url, job.repo)
        return ScheduledJob(job.name, _spec(batch, job, ask), pushes=True)
    except RalphError as error:
        hint = f" Or set the same in the job. Its clone is {job.repo}."
        return ScheduledJob(
            job.name, None, error=str(error) + (hint if isinstance(error, NotTrustedError) else "")
        )


def _spec(batch: Batch, job: BatchJob, ask: Confirm) -> RunSpec:
    return build_spec(Repo.open(job.repo), job.config(ask), job.task, batch.path.parent)


@dataclass
class Scheduler:
    jobs: list[ScheduledJob]
    ledger: Ledger
    budget: float | None
    parallel: int
    listener: Callable[[str, RunDir], Listener]  # for the job of this name, as it starts
    progress: Progress
    ask: Confirm
    interrupted: threading.Event

    def run(self) -> float:
        """Runs the jobs, and returns what the batch has spent in all, earlier starts included."""
        earlier = self.ledger.runs()
        for job in self.jobs:
            job.run = earlier.pop(job.name, None)
            job.summary = job.run.summary() if job.run else None
            job.spent = job.summary.cost_usd if job.summary else 0.0
            job.warnings = edit_warnings(job.spec, job.run) if job.spec and job.run else ()
            for warning in job.warnings:
                self.progress(f"[{job.name}] Warning: {warning}")
        self._dropped = sum(run.summary().cost_usd for run in earlier.values())
        self._queue = deque(job for job in self.jobs if not (job.error or _is_finished(job)))
        for job in filter(_is_finished, self.jobs):
            self._push(job)  # the last start may have died just before that
        self._running: dict[Future[Summary], ScheduledJob] = {}
        with ThreadPoolExecutor(self.parallel, "job") as self._pool:
            while self._fill_slots():
                for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                    self._finish(future)
        for job in self._queue:
            job.unserved = True
        return self._spent()

    def _spent(self, apart_from: ScheduledJob | None = None) -> float:
        return self._dropped + sum(job.spent for job in self.jobs if job is not apart_from)

    def _fill_slots(self) -> bool:
        while self._queue and len(self._running) < self.parallel and not self.interrupted.is_set():
            if self.budget is not None and self.budget - self._spent() < SMALLEST_START:
                break
            self._start(self._queue.popleft())
        return bool(self._running)

    def _start(self, job: ScheduledJob) -> None:
        try:
            prepared = self._prepare(job)
            job.run = prepared.run
            self.ledger.record(job.name, job.run)
        except Exception as error:  # one job's failure must not stop the others
            self._fail(job, error)
            return
        listeners = [job.on_event, self.listener(job.name, job.run)]
        shared = ALONE if self.budget is None else BatchPool(self.budget, job, self._spent)
        future = self._pool.submit(execute, prepared, listeners, self.progress, self.interrupted, pool=shared)
        self._running[future] = job

    def _prepare(self, job: ScheduledJob) -> PreparedRun:
        assert job.spec
        if job.run is None:
            return prepare(job.spec, self.progress, self.ask)
        request = ResumeRequest(revised_settings(job.spec))
        prepared = prepare_resume(job.run, request, self.progress, self.ask)
        return replace(prepared, spec=prepared.spec.with_warnings(*job.warnings))

    def _finish(self, future: Future[Summary]) -> None:
        job = self._running.pop(future)
        try:
            job.summary = future.result()
        except Exception as error:
            job.summary = job.run.summary() if job.run and job.run.started() else None
            self._fail(job, error)
        self._push(job)

    def _push(self, job: ScheduledJob) -> None:
        if not (job.pushes and job.run) or job.error:
            return
        try:
            if push_ended_run(job.run):
                job.summary = job.run.summary()
                self.progress(f"[{job.name}] Pushed {job.summary.branch}.")
        except RalphError as error:
            self._fail(job, error)

    def _fail(self, job: ScheduledJob, error: Exception) -> None:
        job.error = str(error) or type(error).__name__
        self.progress(f"[{job.name}] Error: {job.error}")


def _is_finished(job: ScheduledJob) -> bool:
    return bool(
        job.run and job.summary and job.summary.outcome in _FINAL_OUTCOMES and not job.run.has_notes()
    )
