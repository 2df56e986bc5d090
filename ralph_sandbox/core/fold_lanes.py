"""Applies the events of a parallel run's lanes and queue.

Each lane has a journal of its own. Its parent's has a copy of the events that the limits and the views need.
"""

from dataclasses import replace

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.lanes import Lane, LaneStatus
from ralph_sandbox.core.state import State
from ralph_sandbox.core.tallies import UNCOUNTED, IterationRecord, ReviewRecord


def apply_to_lane(state: State, event: ev.Event) -> None:
    if isinstance(event, ev.LaneStarted):
        _start(state, event)
    else:
        lane = state.lanes.all[event.lane]
        _apply_to_job(state, lane, event)
        _apply_to_queue(state, lane, event)
    working = state.lanes.with_status("working")
    waits = [lane.wait for lane in working if lane.wait]
    all_wait = len(waits) == len(working) and not state.lanes.moving
    state.wait = min(waits, key=lambda wait: wait.until) if waits and all_wait else None


def apply_to_all_lanes(state: State, event: ev.Event) -> None:
    """Applies an event of the run itself, after which no lane has a controller."""
    if isinstance(event, ev.Resumed | ev.Faulted | ev.Ended | ev.RolledBack):
        for lane in state.lanes.open.values():
            if lane.status == "working":
                _stop(state, lane)
            if isinstance(event, ev.Resumed) and lane.end and lane.end.outcome == "failed":
                lane.end = None  # by resuming, the user asks to try again
            _forget_merge(lane)
    if isinstance(event, ev.RolledBack):  # they began from work that is undone
        for lane in list(state.lanes.open.values()):
            _close(state, lane, "dropped")
        state.lanes.unlanded.clear()


def _start(state: State, event: ev.LaneStarted) -> None:
    lanes = state.lanes
    if lane := lanes.all.get(event.lane):
        lane.status, lane.end = "working", None
        return
    earlier = lanes.unlanded.pop(event.task, None)
    work = earlier.work if earlier else IterationRecord(0, event.at, event.tip, task=event.task)
    attempt = state.streaks.returns[event.task] + 1
    lanes.all[event.lane] = lanes.open[event.task] = Lane(
        event, attempt, earlier, work, event.branch, event.base
    )
    lanes.open[event.task].began_with = state.check


def _apply_to_job(state: State, lane: Lane, event: ev.Event) -> None:
    work = lane.work
    match event:
        case ev.IterationStarted():
            _count_iteration(state, lane, 1)
            lane.iterating, lane.notes_sent, lane.checking = True, tuple(state.notes), None
            work.transcripts.append(event.transcript)
            work.feedback, state.reopened = event.feedback, False
        case ev.IterationEnded() if lane.iterating:
            _count_iteration(state, lane, -(event.ending in UNCOUNTED))
            lane.iterating, lane.wait, work.end = False, None, replace(event, claim=False)
            if event.ending == "finished":
                state.notes = [note for note in state.notes if note not in lane.notes_sent]
                state.more_wanted = state.more_wanted and bool(state.notes)
        case ev.Checkpointed():
            lane.commit, lane.branch = event.commit, event.branch
            work.restored += event.restored
            work.repairs += event.repairs
        case ev.CheckStarted():
            lane.checking = event
        case ev.Checked():
            lane.checking = None
            lane.own_check = event if event.stage == "iteration" else lane.own_check
        case ev.ReviewStarted():
            lane.review = ReviewRecord(event)
            work.reviews.append(lane.review)
        case ev.ReviewEnded() if lane.review:
            lane.review.end, lane.review, lane.wait = event, None, None
        case ev.Waiting():
            lane.wait = event
        case ev.Continued() | ev.ModelCalled():
            lane.wait = None


def _apply_to_queue(state: State, lane: Lane, event: ev.Event) -> None:
    match event:
        case ev.LaneEnded():
            _stop(state, lane)
            lane.end, lane.commit, lane.branch = event, event.commit, event.branch
            if event.outcome == "completed":
                lane.status = "queued"
                state.lanes.queue.append(lane)
        case ev.Merged():
            lane.merge, lane.check, lane.checking = event, None, None
            state.lanes.merges += 1
        case ev.Checked(stage="queue"):
            lane.check, state.streaks.faults = event, 0
        case ev.Faulted() if lane.status == "queued":  # a working lane recovers by itself
            state.streaks.faults += not event.silence
            for each in state.lanes.queue:
                _forget_merge(each)
        case ev.Returned():
            state.streaks.returns[lane.task] += 1
            _close(state, lane, "returned", event.reason)
        case ev.Parked():
            state.streaks.parked[lane.task] = event.reason
            if lane.status == "stopped" and lane.work.end and lane.work.end.blocked:
                state.streaks.blocked_lanes.insert(0, lane.work.end.blocked)
            _close(state, lane, "parked", event.reason)
        case ev.LaneDropped():
            _close(state, lane, "dropped")
        case ev.Landed():
            _land(state, lane, event)


def _count_iteration(state: State, lane: Lane, change: int) -> None:
    lane.iterations += change
    state.lanes.iterations += change


def _stop(state: State, lane: Lane) -> None:
    _count_iteration(state, lane, -lane.iterating)  # it was cut
    lane.status, lane.iterating = "stopped", False
    lane.wait = lane.review = lane.checking = None


def _forget_merge(lane: Lane) -> None:
    """Has the merge made and checked again. Its commit stays known, since the branch may have moved to it."""
    lane.merge, lane.check = lane.merge and replace(lane.merge, onto=""), None


def _close(state: State, lane: Lane, status: LaneStatus, reason: str = "") -> None:
    lanes = state.lanes
    lane.status, lane.reason, lane.checking = status, reason, None
    del lanes.open[lane.task]
    lanes.queue = [each for each in lanes.queue if each is not lane]
    if status in ("returned", "parked"):
        lanes.unlanded[lane.task] = lane


def _land(state: State, lane: Lane, event: ev.Landed) -> None:
    _close(state, lane, "landed")
    work, number = lane.work, len(state.iterations) + 1
    work.number, work.start_commit, work.follows = number, state.commit, state.standing
    work.commit, work.files, work.progressed, lane.landed_as = event.commit, event.files, True, number
    work.end = replace(work.end or ev.IterationEnded("finished"), ending="finished", at=event.at)
    state.evidence_after[state.standing] = state.evidence
    state.iterations.append(work)
    state.history.note_iteration(number)
    state.lanes.landings += 1
    state.streaks.faults, state.streaks.blocked_lanes = 0, []
    state.standing, state.pending, state.list_is_agents = number, None, False
    state.commit, state.branch, state.stale_workspace = event.commit, event.branch, True
    state.evidence = state.evidence.accepting([lane.task])
    state.checks.pop("setup", None)  # the run's own workspace is made anew
    if lane.check:
        work.checks["iteration"] = state.checks["iteration"] = replace(lane.check, stage="iteration")
        state.checked_commit = event.commit
        state.evidence = state.evidence.with_check(lane.check, state.terms, number)
