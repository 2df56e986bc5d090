"""A workspace and its sandboxes for `check` and `shell`: like a run's, with no model, branch or record.

They are runs in a temporary store, so a rehearsal cannot drift from the real thing.
"""

import shutil
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.cluster import ClusterSpec
from ralph_sandbox.core.errors import InfrastructureError, UsageError
from ralph_sandbox.engines.protocol import Engine
from ralph_sandbox.launch.prepare import PreparedRun
from ralph_sandbox.run.checks import Checks
from ralph_sandbox.run.containers import RunContainers
from ralph_sandbox.run.recorder import Listener, Recorder
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.store.runs import Store

UNLOCKED_SECONDS = 5  # at most, between the making of a directory and its locking


def temporary_store(cluster: ClusterSpec | None) -> Store:
    """The store for runs that last as long as one command. `clean` removes those of a killed command."""
    return Store(Store().root / ("temporary-kubernetes" if cluster else "temporary"))


@contextmanager
def temporary_id(engine: Engine) -> Iterator[str]:
    """Yields an owner for containers and volumes that belong to no run, and removes them afterwards."""
    run = temporary_store(engine.cluster()).create()
    with run.lock(), _removed_afterwards(run, engine):
        yield run.id


@contextmanager
def _removed_afterwards(run: RunDir, engine: Engine) -> Iterator[None]:
    try:
        yield
    finally:
        with suppress(InfrastructureError):  # `clean` finds it later
            remove(run, engine)


@dataclass(frozen=True)
class TemporaryRun:
    containers: RunContainers
    spec: RunSpec
    recorder: Recorder
    interrupted: threading.Event

    def set_up(self) -> bool:
        """Runs the set-up, and says whether it passed. The workspace is then as iteration 1 finds it."""
        if not self.recorder.state.terms.setup:
            return True
        passed = self._run("setup")
        point = self.containers.workspace.rehearse_checkpoint("Run the set-up command")
        if point.restored:
            self.recorder.warn(f"The set-up's changes to these were put back: {', '.join(point.restored)}")
        self.recorder.warn(*point.notes)
        return passed

    def verify(self) -> bool:
        terms = self.recorder.state.terms
        return (not terms.verify or self._run("baseline")) and (not terms.holdout or self._run("holdout"))

    def require_running(self) -> None:
        """Raises if the user has interrupted, the disk is full, or the gateway has stopped."""
        self.containers.require_gateway()
        if self.interrupted.is_set():
            raise KeyboardInterrupt
        if alarm := self.containers.watchdog.alarm or self.recorder.alarm:
            raise InfrastructureError(alarm)

    def _run(self, stage: ev.Stage) -> bool:
        checks = Checks(self.containers, self.spec, self.recorder, self.require_running, rehearsal=True)
        verdict = checks.run(stage)
        assert verdict
        self.recorder.record(verdict)
        return verdict.ok


@contextmanager
def temporary_run(
    prepared: PreparedRun, listeners: Sequence[Listener], interrupted: threading.Event
) -> Iterator[TemporaryRun]:
    run, spec, engine = prepared.run, prepared.spec, prepared.engine
    assert engine
    with prepared.lock, _removed_afterwards(run, engine):
        remove_abandoned(engine)
        with (
            Recorder(run, prepared.opening, listeners) as recorder,
            RunContainers(engine, run, spec, recorder) as containers,
        ):
            recorder.warn(*spec.all_warnings)
            containers.start()
            seed = containers.workspace.fill(spec.start.commit if spec.start else None)
            recorder.record(ev.Seeded(seed.base, seed.head, seed.branch))
            recorder.warn(*seed.warnings)
            containers.watchdog.start()
            yield TemporaryRun(containers, spec, recorder, interrupted)


def remove_abandoned(engine: Engine, dry_run: bool = False) -> list[str]:
    """Removes the temporary runs whose command was killed, and returns their ids."""
    removed = []
    for run in temporary_store(engine.cluster()).directories():
        with suppress(UsageError, FileNotFoundError):  # it is locked by its command, or by another `clean`
            if not (run.is_live() or _may_be_starting(run, engine)):
                with run.lock():
                    if not dry_run:
                        remove(run, engine)
                removed.append(run.id)
    return removed


def _may_be_starting(run: RunDir, engine: Engine) -> bool:
    is_new = not run.started() and time.time() - run.path.stat().st_mtime < UNLOCKED_SECONDS
    return is_new and run.id not in engine.run_ids()


def remove(run: RunDir, engine: Engine) -> None:
    engine.remove_containers(run.id)
    engine.remove_volumes(run.id)
    shutil.rmtree(run.path)
