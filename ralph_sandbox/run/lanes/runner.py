"""The loop of a parallel run: ask `decide_lanes` what comes next, do that, record it, and ask again.

Lanes and checks work in threads of their own. Only this thread starts them, records their results, and
moves the branch.
"""

import math
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ralph_sandbox.core import decide_lanes as action
from ralph_sandbox.core import events as ev
from ralph_sandbox.core.decide import Pause, Stop
from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.core.lanes import Lane
from ralph_sandbox.core.suite import objection
from ralph_sandbox.core.text import one_line
from ralph_sandbox.engines.protocol import Engine
from ralph_sandbox.run.cancellable import in_background
from ralph_sandbox.run.controls import Controls
from ralph_sandbox.run.faults import await_engine
from ralph_sandbox.run.lanes.candidate import CandidateCheck, remove_check
from ralph_sandbox.run.lanes.child import Parent
from ralph_sandbox.run.lanes.landing import Landing
from ralph_sandbox.run.lanes.lane import LaneRun
from ralph_sandbox.run.lanes.lane_pool import LanePool
from ralph_sandbox.run.list_reader import ListReader
from ralph_sandbox.run.pool import Pool
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.run.suite_history import SuiteHistory
from ralph_sandbox.run.supervise import TICK
from ralph_sandbox.sandbox.heartbeat import SilenceError

# Seconds between two lanes' starts. Lanes that start together end together, and so queue for the cores twice.
START_GAP = 0.5


@dataclass
class LaneRunner:
    open_engine: Callable[[], Engine]
    spec: RunSpec
    recorder: Recorder
    controls: Controls
    pool: Pool

    def __post_init__(self) -> None:
        self._state = self.recorder.state
        self._landing = Landing(self.spec, self.recorder)
        self._lanes: dict[Future[ev.LaneEnded], LaneRun] = {}
        self._checks: dict[Future[ev.Checked | None], CandidateCheck] = {}
        self._admitted: set[int] = set()
        self._last_start = -math.inf

    def recover(self) -> None:
        """Records a landing that the last controller made, but did not live to record."""
        self._landing.recover()

    def run(self) -> Stop | None:
        """Returns None when no task is left for a lane. No lane or check outlives the call."""
        self._parent = Parent(self.spec, self.recorder, self.open_engine(), self.open_engine)
        self._list = ListReader(self.spec, self.recorder)
        for child in self.recorder.run.children():
            self._parent.engine.remove_containers(child.id)
            if not child.is_lane:
                remove_check(child, self._parent.engine)
        try:
            while not isinstance(step := self._decide(), Stop | action.Leave):
                self._perform(step)
            return step if isinstance(step, Stop) else None
        finally:
            self._interrupt()
            wait(self._running())
            self._checks.clear()
            self._collect_lanes()

    def _decide(self) -> action.LaneAction:
        self.controls.poll()
        self._collect_lanes()
        self._collect_checks()
        if self.recorder.alarm:
            return Stop("failed", self.recorder.alarm)
        with self.recorder.lock:
            return action.decide_lanes(self._state, self.recorder.now(), self.pool.refusal(self._state))

    def _perform(self, step: action.LaneAction) -> None:
        record = self.recorder.record
        match step:
            case action.StartLane():
                self._start(step)
            case action.Merge():
                self._merge(step.lane, step.onto)
            case action.Land():
                self._landing.land(step.lane)
                self._list.read()
            case action.Return():
                record(ev.Returned(step.reason, lane=step.lane.number))
            case action.ParkLane():
                record(ev.Parked(step.lane.task, step.reason, lane=step.lane.number))
                self._list.read()
            case action.Drop():
                record(ev.LaneDropped(lane=step.lane.number))
            case Pause():
                record(ev.Paused())
                self.controls.hold()
                record(ev.Continued())
            case action.Watch():
                self._watch(step.interrupt)

    def _start(self, step: action.StartLane) -> None:
        lanes = self._state.lanes.all
        again = lanes[step.number].start if step.number in lanes else None
        self.recorder.record(again or self._landing.start(step.task, step.number))
        lane = lanes[step.number]
        child = LaneRun(self._parent, lane, LanePool(self.recorder, lane, self.pool, self._admitted))
        now = time.monotonic()
        self._last_start = max(now, self._last_start + START_GAP)
        self._lanes[in_background(partial(child.run, self._last_start - now))] = child

    def _merge(self, lane: Lane, onto: str) -> None:
        self.recorder.record(self._landing.merge(lane, onto))
        if lane.merge and lane.merge.commit and self._state.terms.verify:
            check = CandidateCheck(self._parent, lane, lane.merge)
            self._checks[in_background(check.run)] = check

    def _watch(self, interrupt: bool) -> None:
        if interrupt:
            self._interrupt()
        if self._state.request == "cancel":  # a lane that is waiting for the model ends its turn at this
            for child in self._lanes.values():
                child.cancel()
        if running := self._running():
            wait(running, TICK, FIRST_COMPLETED)

    def _running(self) -> list[Future[Any]]:
        futures: list[Future[Any]] = [*self._lanes, *self._checks]
        return [future for future in futures if not future.done()]

    def _interrupt(self) -> None:
        for lane in self._lanes.values():
            lane.interrupted.set()
        for check in self._checks.values():
            check.interrupted.set()

    def _collect_lanes(self) -> None:
        for future in [future for future in self._lanes if future.done()]:
            self._admitted.discard(self._lanes.pop(future).lane.number)
            self.recorder.record(future.result())

    def _collect_checks(self) -> None:
        """Ends the checks of merges that are out of date, and records that of the queue's first lane."""
        moving = self._state.lanes.moving
        for future, check in list(self._checks.items()):
            lane = check.lane
            if lane.merge is not check.merge or lane.status != "queued":
                check.interrupted.set()
            if not future.done():
                continue
            if check.interrupted.is_set():
                del self._checks[future]
            elif isinstance(error := future.exception(), InfrastructureError):
                del self._checks[future]
                self._recover_from(error, lane)
            elif moving and lane is moving[0] and check.merge.onto == self._state.commit:
                del self._checks[future]
                self._record_verdict(future.result(), lane)

    def _record_verdict(self, verdict: ev.Checked | None, lane: Lane) -> None:
        assert verdict
        tests = verdict.tests and SuiteHistory(self.recorder).compare_merge(verdict.tests, lane)
        if tests and verdict.ok:
            if cause := objection(tests):
                verdict = replace(verdict, ok=False, cause=cause)
            elif tests.regressed:
                verdict = replace(verdict, ok=False, cause="tests are missing")
        self.recorder.record(replace(verdict, tests=tests, lane=lane.number))

    def _recover_from(self, error: InfrastructureError, lane: Lane) -> None:
        """Has the merges checked again. One fault of the engine breaks every check, and counts once."""
        self.recorder.log.fault(error)
        self.recorder.record(
            ev.Faulted(one_line(error.cause, 1000), isinstance(error, SilenceError), lane=lane.number)
        )
        if await_engine(self.open_engine, self.controls):
            self._parent = replace(self._parent, engine=self.open_engine())
