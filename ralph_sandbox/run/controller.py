"""Runs the loop, restarts it with new containers after a fault, and removes the volumes at the end."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.decide import CANCELLED, MAX_FAULTS, Stop, UseLanes
from ralph_sandbox.core.errors import InfrastructureError, RalphError
from ralph_sandbox.core.interaction import Interviewer
from ralph_sandbox.core.text import one_line
from ralph_sandbox.engines.protocol import Engine
from ralph_sandbox.run.cancellable import CancellableCalls
from ralph_sandbox.run.containers import RunContainers
from ralph_sandbox.run.controls import Controls
from ralph_sandbox.run.faults import await_engine, explain
from ralph_sandbox.run.loop import Loop
from ralph_sandbox.run.pool import ALONE, Pool
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.sandbox.heartbeat import SilenceError
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.workspace.branch import is_only_copy


@dataclass
class Controller:
    open_engine: Callable[[], Engine]
    run: RunDir
    spec: RunSpec
    recorder: Recorder
    controls: Controls
    interviewer: Interviewer
    pool: Pool = ALONE

    def __post_init__(self) -> None:
        self._calls = CancellableCalls(self.controls.cancel_is_coming)

    def drive(self, engine: Engine | None = None) -> Stop:
        """Runs until there is an outcome. It begins with `engine`, and reconnects after a fault."""
        state = self.recorder.state
        while True:
            try:
                return self._attempt(self._calls.engine(engine) if engine else self._connect())
            except Exception as raised:  # nobody is watching, so whatever it is must become an outcome
                engine = None
                self.recorder.log.fault(raised)
                error = explain(raised, self.run)
                silence = isinstance(error, SilenceError)
                self.controls.poll()
                # A fault before the run's first workspace exists would only repeat, so it is not retried.
                has_worked = state.seed or state.terms.in_lane
                if not (silence or (isinstance(error, InfrastructureError) and has_worked)):
                    return self._give_up(error)
                self.recorder.record(ev.Faulted(one_line(error.cause, 1000), silence))
                # Even a cancelled run gets new containers, if that can bring its last files to the branch.
                wanted = state.holds_work or not self.controls.cancelled_now
                if not (
                    wanted
                    and state.streaks.faults < MAX_FAULTS
                    and await_engine(self._connect, self.controls)
                ):
                    return self._give_up(error)

    def _connect(self) -> Engine:
        return self._calls.engine(self._calls.call(self.open_engine))

    def _attempt(self, engine: Engine) -> Stop:
        stop = self._loop(engine)
        assert isinstance(stop, Stop), "a run with lanes needs a ParallelController"
        return stop

    def _loop(self, engine: Engine) -> Stop | UseLanes:
        with RunContainers(engine, self.run, self.spec, self.recorder, self.pool) as containers:
            containers.start()
            stop = Loop(
                containers, self.spec, self.recorder, self.controls, self.interviewer, self.pool
            ).run()
            if self.recorder.state.holds_work:
                self.recorder.record(
                    ev.Warned(f"{ev.RESCUE} To get it: {containers.workspace.rescue_hint()}")
                )
        self._release_volumes(engine)
        return stop

    def _give_up(self, error: RalphError) -> Stop:
        self._release_volumes()
        stop = CANCELLED if self.controls.cancelled_now else Stop("failed", one_line(str(error), 1000))
        if self.recorder.state.holds_work:
            # Part of the reason, because a warning would still show after the resume.
            reason = f"{stop.reason.rstrip('.')}. Some files are only on the engine until you resume."
            return Stop(stop.outcome, reason)
        return stop

    def _release_volumes(self, engine: Engine | None = None) -> None:
        if not is_only_copy(self.recorder.state):
            with suppress(InfrastructureError):  # `clean` finds them later
                (engine or self._connect()).remove_volumes(self.run.id)
