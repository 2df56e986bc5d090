"""Runs the set-up and the checks on one merge of the queue, in containers and a checkout of its own."""

import shutil
import threading
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.core.lanes import Lane
from ralph_sandbox.engines.protocol import Engine
from ralph_sandbox.run.cancellable import CancellableCalls
from ralph_sandbox.run.checks import Checks
from ralph_sandbox.run.containers import RunContainers
from ralph_sandbox.run.lanes.child import TRAFFIC, Parent, child_spec, child_terms
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.run.supervise import Halt
from ralph_sandbox.store.run_dir import RunDir


@dataclass
class CandidateCheck:
    """Made in the parent's thread, just after the merge. `run` needs its own."""

    parent: Parent
    lane: Lane
    merge: ev.Merged
    interrupted: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        state = self.parent.recorder.state
        self._directory = self.parent.recorder.run.child("check", state.lanes.merges)
        self._terms = child_terms(state.terms, self.lane.task)
        self._spec = child_spec(self.parent.spec, state.seed, self.merge.commit)
        self._baseline = self.parent.baseline()
        self._setup_has_passed = state.terms.setup in state.evidence.passed_commands

    def run(self) -> ev.Checked | None:
        """Returns the verdict, or None if it was interrupted."""
        run, engine = self._directory, CancellableCalls(self.interrupted.is_set).engine(self.parent.engine)
        run.path.mkdir(parents=True, exist_ok=True)
        opening = ev.Started(run.id, str(self._spec.repo.root), self._terms)
        try:
            with (
                Recorder(run, opening, [], self._tell_parent) as recorder,
                RunContainers(engine, run, self._spec, recorder) as containers,
            ):
                return self._check(containers, recorder)
        finally:
            with suppress(InfrastructureError):  # the next start, or `clean`, finds it
                remove_check(run, engine)

    def _check(self, containers: RunContainers, recorder: Recorder) -> ev.Checked | None:
        def halt() -> Halt | None:
            containers.require_gateway()
            if alarm := containers.watchdog.alarm or recorder.alarm:
                raise InfrastructureError(alarm)
            return Halt("stopped", "the merge is out of date") if self.interrupted.is_set() else None

        containers.start()
        seed = containers.workspace.fill(self.merge.commit)
        # With a list and a baseline, the commands go on after one that has never passed.
        for event in filter(
            None, (ev.Seeded(seed.base, seed.head, seed.branch), ev.Listed(()), self._baseline)
        ):
            recorder.record(event)
        containers.watchdog.start()
        checks, setup = Checks(containers, self._spec, recorder, halt), None
        if self._terms.setup:
            setup = checks.run("setup")
            if setup is None or (not setup.ok and self._setup_has_passed):
                return setup and replace(setup, stage="queue")
        if self._terms.setup or self._spec.rules.protect or self._spec.rules.scope:
            containers.workspace.rehearse_checkpoint("Run the set-up command")  # puts protected files back
        verdict = checks.run("baseline")
        if verdict and setup:
            seconds = round(setup.seconds + verdict.seconds, 2)
            verdict = replace(verdict, commands=(*setup.commands, *verdict.commands), seconds=seconds)
        return verdict and replace(verdict, stage="queue")

    def _tell_parent(self, event: ev.Event) -> None:
        if isinstance(event, ev.CheckStarted) and not self.interrupted.is_set():
            self.parent.copy(replace(event, stage="queue"), self.lane.number, (ev.CheckStarted,))
        else:
            self.parent.copy(event, self.lane.number, TRAFFIC)


def remove_check(run: RunDir, engine: Engine) -> None:
    engine.remove_volumes(run.id)
    shutil.rmtree(run.path)
