"""Runs a list of jobs, some at once, under one budget.

Each gateway enforces its own run's cap, so the budget is handed out in shares that never add up to more
than is left. A job that spends its share goes to the back of the queue, for whatever the others leave.
"""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, fields, replace

from ralph_sandbox.config.batch import Batch
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.events import Limits
from ralph_sandbox.core.interaction import Confirm, Progress
from ralph_sandbox.core.summary import Summary
from ralph_sandbox.launch.build_spec import build_spec
from ralph_sandbox.launch.execute import execute
from ralph_sandbox.launch.prepare import PreparedRun, prepare, prepare_resume
from ralph_sandbox.launch.resuming import ResumeRequest
from ralph_sandbox.run.recorder import Listener
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.store.ledger import Ledger
from ralph_sandbox.store.runs import RunDir
from ralph_sandbox.workspace.repo import Repo

SMALLEST_SHARE = 0.01
# A job with one of these is not resumed, unless it has a steering note: it would end the same way.
_FINAL_OUTCOMES = ("completed", "stalled", "blocked")
# The settings that an edit of the batch file can still change for a job that has begun.
_REVISABLE = (*(limit.name for limit in fields(Limits)), "allow", "deny")


@dataclass
class ScheduledJob:
    name: str
    spec: RunSpec
    run: RunDir | None = None
    summary: Summary | None = None
    error: str | None = None  # why it could not start, or broke off with no outcome
    cap: float | None = None  # its cost limit for the present attempt
    unserved: bool = False  # the batch ended while it was still queued

    @property
    def spent(self) -> float:
        return self.summary.cost_usd if self.summary else 0.0


def load_jobs(batch: Batch, ask: Confirm) -> list[ScheduledJob]:
    """Builds every job's spec before any job starts, so that a mistake shows while the user is there."""
    jobs = []
    for job in batch.jobs:
        try:
            repo = Repo.open(job.repo)
            spec = build_spec(repo, job.config(ask), job.task, batch.path.parent)
        except UsageError as error:
            raise UsageError(f"Job {job.name}: {error.cause}", error.next_step) from error
        jobs.append(ScheduledJob(job.name, spec))
    return jobs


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
        self._dropped = sum(run.summary().cost_usd for run in earlier.values())
        self._queue = deque(job for job in self.jobs if not _is_finished(job))
        self._running: dict[Future[Summary], ScheduledJob] = {}
        with ThreadPoolExecutor(self.parallel, "job") as self._pool:
            while self._fill_slots():
                for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                    self._finish(future)
        for job in self._queue:
            job.unserved = True
        return self._spent()

    def _spent(self) -> float:
        return self._dropped + sum(job.spent for job in self.jobs)

    def _fill_slots(self) -> bool:
        while self._queue and len(self._running) < self.parallel and not self.interrupted.is_set():
            share = self._share()
            if share is not None and share < SMALLEST_SHARE:
                break
            self._start(self._queue.popleft(), share)
        return bool(self._running)

    def _share(self) -> float | None:
        if self.budget is None:
            return None
        promised = sum(max((job.cap or 0.0) - job.spent, 0.0) for job in self._running.values())
        takers = min(self.parallel - len(self._running), len(self._queue))
        return (self.budget - self._spent() - promised) / takers

    def _start(self, job: ScheduledJob, share: float | None) -> None:
        caps = (job.spec.limits.max_cost, None if share is None else round(job.spent + share, 6))
        job.cap = min((cap for cap in caps if cap is not None), default=None)
        try:
            prepared = self._prepare(job)
            job.run = prepared.run
            self.ledger.record(job.name, job.run)
        except Exception as error:  # one job's failure must not stop the others
            self._fail(job, error)
            return
        listeners = [self.listener(job.name, job.run)]
        self._running[self._pool.submit(execute, prepared, listeners, self.progress, self.interrupted)] = job

    def _prepare(self, job: ScheduledJob) -> PreparedRun:
        config = job.spec.config
        flags = {"max_cost": job.cap}  # None lifts the share that an earlier start gave it
        if job.run is None:
            return prepare(replace(job.spec, config=config.amend(flags)), self.progress, self.ask)
        revised = {name: getattr(config.settings, name) for name in _REVISABLE if name in config.explicit}
        if config.settings.notify:
            revised["notify"] = config.settings.notify
        return prepare_resume(job.run, ResumeRequest({**revised, **flags}), self.progress, self.ask)

    def _finish(self, future: Future[Summary]) -> None:
        job = self._running.pop(future)
        try:
            job.summary = future.result()
        except Exception as error:
            job.summary = job.run.summary() if job.run and job.run.started() else None
            self._fail(job, error)
            return
        if job.summary.outcome == "max_cost" and job.cap != job.spec.limits.max_cost:
            self._queue.append(job)

    def _fail(self, job: ScheduledJob, error: Exception) -> None:
        job.error = str(error) or type(error).__name__
        self.progress(f"[{job.name}] Error: {job.error}")


def _is_finished(job: ScheduledJob) -> bool:
    return bool(
        job.run and job.summary and job.summary.outcome in _FINAL_OUTCOMES and not job.run.has_notes()
    )
