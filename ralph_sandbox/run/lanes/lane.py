"""Drives one lane: an ordinary run of one task, with its own journal, containers and branch."""

import threading
from dataclasses import dataclass, field, replace

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.lanes import Lane
from ralph_sandbox.core.state import State
from ralph_sandbox.core.text import join_first
from ralph_sandbox.run.controller import Controller
from ralph_sandbox.run.controls import Controls
from ralph_sandbox.run.lanes.child import TRAFFIC, Parent, child_spec, child_terms
from ralph_sandbox.run.lanes.lane_pool import LanePool
from ralph_sandbox.run.recorder import Recorder

# What the parent's limits and views need of a lane's journal.
_COPIED = (
    *TRAFFIC, ev.IterationStarted, ev.IterationEnded, ev.Activity, ev.Checkpointed, ev.CheckStarted,
    ev.Checked, ev.Reopened, ev.ReviewStarted, ev.ReviewEnded, ev.Waiting, ev.Continued, ev.Faulted,
)  # fmt: skip
_CONFLICTS = (
    "Your workspace now holds both your work and theirs. Where they clash, it has conflict markers or one "
    "side's version: {paths}. A file that they deleted is gone. To see yours: git show {commit}:PATH\n"
    "Keep what each side meant, remove the markers, and mark the task done again."
)


@dataclass
class LaneRun:
    """Made in the parent's thread, while the state is that of the lane's start. `run` needs its own."""

    parent: Parent
    lane: Lane
    pool: LanePool
    interrupted: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        state, start, earlier = self.parent.recorder.state, self.lane.start, self.lane.earlier
        self.directory = self.parent.recorder.run.child("lane", self.lane.number)
        self.directory.path.mkdir(parents=True, exist_ok=True)
        self.directory.drop_stale_requests()
        self._cancelled = False
        self._terms = child_terms(state.terms, start.task)
        self._spec = child_spec(self.parent.spec, state.seed, start.base)
        reasons = [state.evidence.reasons.get(start.task, ""), earlier.reason if earlier else ""]
        if earlier and start.conflicts:
            reasons.append(
                _CONFLICTS.format(paths=join_first(start.conflicts, 50), commit=earlier.commit[:12])
            )
        inherited = ev.Inherited(start.base, start.tip, start.task, "\n\n".join(filter(None, reasons)))
        baseline = self.parent.baseline() if start.tip == state.commit else None
        self._inheritance: list[ev.Event] = [baseline, inherited] if baseline else [inherited]

    def run(self, delay: float) -> ev.LaneEnded:
        self.interrupted.wait(delay)
        run, parent = self.directory, self.parent
        stored = run.state() if run.started() else None
        if stored and stored.end and stored.end.outcome in ("completed", "blocked", "stalled"):
            return self._ending(stored)  # the parent died before it had recorded this
        opening = (
            ev.Resumed(self._terms) if stored else ev.Started(run.id, str(self._spec.repo.root), self._terms)
        )
        with Recorder(run, opening, [], self._tell_parent) as recorder:
            for event in () if recorder.state.seed else self._inheritance:
                recorder.record(event)
            controls = Controls(run, recorder, self.interrupted)
            controller = Controller(parent.open_engine, run, self._spec, recorder, controls, str, self.pool)
            stop = controller.drive()
            recorder.record(ev.Ended(stop.outcome, stop.reason))
        return self._ending(recorder.state)

    def cancel(self) -> None:
        """Asks it to stop after its iteration."""
        if not self._cancelled:
            self._cancelled = True
            self.directory.request("cancel")

    def _tell_parent(self, event: ev.Event) -> None:
        if isinstance(event, ev.Activity):
            event = replace(event, entry=None)
        if not any(event is each for each in self._inheritance):
            with self.parent.recorder.lock:
                self.parent.copy(event, self.lane.number, _COPIED)
                if isinstance(event, ev.IterationStarted):
                    self.pool.admitted.discard(self.lane.number)

    def _ending(self, state: State) -> ev.LaneEnded:
        assert state.end
        reason = next(iter(state.streaks.parked.values()), "") if state.end.outcome == "blocked" else ""
        commit, branch = state.commit or self.lane.commit, state.branch or self.lane.branch
        return ev.LaneEnded(
            state.end.outcome, reason or state.end.reason, commit, branch, lane=self.lane.number
        )
