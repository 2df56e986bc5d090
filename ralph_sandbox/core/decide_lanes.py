"""The logic of a parallel run's lanes and merge queue, as a pure function from its state to its next step.

The queue checks ahead: each lane is merged onto the merge before it, and all are checked at once. Only the
first is ever judged, so a verdict is always about the very commit that the branch would move to.
"""

from dataclasses import dataclass, replace

from ralph_sandbox.core import decide as run
from ralph_sandbox.core.blockage import blockage_in
from ralph_sandbox.core.decide import CANCELLED, Pause, Stop, Wait
from ralph_sandbox.core.events import Checked
from ralph_sandbox.core.feedback import failure_text
from ralph_sandbox.core.lanes import TRIES_IN_QUEUE, Lane
from ralph_sandbox.core.state import State
from ralph_sandbox.core.text import join_first, one_line

_PLAN_WAITS = (run.WAITS["usage_limit"], run.WAITS["overage"])


@dataclass(frozen=True)
class StartLane:
    task: str
    number: int  # that of a stopped lane, or a new one


@dataclass(frozen=True)
class Merge:
    lane: Lane
    onto: str


@dataclass(frozen=True)
class Land:
    lane: Lane


@dataclass(frozen=True)
class Return:
    lane: Lane
    reason: str


@dataclass(frozen=True)
class ParkLane:
    lane: Lane
    reason: str


@dataclass(frozen=True)
class Drop:
    lane: Lane


@dataclass(frozen=True)
class Watch:
    """Wait for a lane or a check to end. With `interrupt`, end all of them now, keeping their work."""

    interrupt: bool = False


@dataclass(frozen=True)
class Leave:
    """No task is left that a lane could take. The ordinary loop judges the claim, or does what remains."""


LaneAction = StartLane | Merge | Land | Return | ParkLane | Drop | Watch | Leave | Pause | Stop


def decide_lanes(state: State, now: float, outside: Stop | None = None) -> LaneAction:
    """Returns the next step. `outside` is a stop that the state does not show, such as a batch's budget."""
    lanes = state.lanes
    working = lanes.with_status("working")
    if stop := _stop_at_once(state, now):
        return Watch(interrupt=True) if working else stop
    held = hold_on_work(state, now) or outside or run.iteration_limit(state)
    if step := _settle_stopped(state) or _advance_queue(state) or (None if held else _start(state, working)):
        return step
    if working or lanes.moving:
        return Watch()
    return held if held and (lanes.open or state.listing.ready) else Leave()


def hold_on_work(state: State, now: float) -> Stop | Pause | None:
    """Why no lane may begin another turn. The queue still drains, since that costs nothing."""
    if state.request in ("cancel", "cancel_now"):
        return CANCELLED
    for lane in state.lanes.open.values():
        if lane.end and lane.end.outcome == "failed":
            return Stop("failed", f"In lane {lane.number}: {lane.end.reason}")
    if cause := blockage_in(state.streaks.blocked_lanes, state.terms.limits.max_stalls):
        return run.blocked_by(cause)
    return run.spending_limit(state, now) or (Pause() if state.request == "pause" else None)


def shared_wait(state: State) -> Wait | None:
    """The wait for a plan's limit that one lane has met, and that would stop every other too."""
    waits = (lane.wait for lane in state.lanes.open.values() if lane.wait)
    latest = max((w for w in waits if w.reason.startswith(_PLAN_WAITS)), key=lambda w: w.until, default=None)
    return Wait(latest.until, latest.reason) if latest else None


def _stop_at_once(state: State, now: float) -> Stop | None:
    if state.request == "cancel_now":
        return CANCELLED
    if state.streaks.faults >= run.MAX_FAULTS:
        return run.BROKEN
    return run.spending_limit(state, now) if state.out_of_time(now) else None


def _settle_stopped(state: State) -> ParkLane | Drop | None:
    for lane in state.lanes.with_status("stopped"):
        if lane.task not in state.listing.ready:
            return Drop(lane)
        if lane.end and lane.end.outcome in ("blocked", "stalled"):
            return _park(lane, lane.end.reason)
    return None


def _advance_queue(state: State) -> Merge | Land | Return | ParkLane | Drop | None:
    queue, onto = state.lanes.moving, state.commit
    if queue and (verdict := _judge(state, queue[0])):
        return verdict
    for lane in queue[: state.terms.parallel]:
        if lane.merge is None or lane.merge.onto != onto:
            return Merge(lane, onto)
        onto = lane.merge.commit or onto  # one with conflicts is passed over
    return None


def _judge(state: State, lane: Lane) -> Land | Return | ParkLane | Drop | None:
    if lane.task not in state.listing.ready:
        return Drop(lane)
    if lane.merge is None or lane.merge.onto != state.commit:
        return None
    if lane.conflicts:
        reason = f"It conflicts with work that has landed since, in {join_first(lane.conflicts, 10)}."
    elif state.terms.verify and lane.check is None:
        return None
    elif lane.check and not state.terms.allow_red_build and (broken := _breakage(state, lane, lane.check)):
        reason = f"{broken}\n\n{failure_text('Merged with the work that has landed, it failed', lane.check)}"
    else:
        return Land(lane)
    if lane.attempt < TRIES_IN_QUEUE:
        return Return(lane, reason)
    return _park(lane, f"refused by the queue {TRIES_IN_QUEUE} times. {reason.splitlines()[0]}")


def _breakage(state: State, lane: Lane, check: Checked) -> str:
    """What the merge breaks that passed on the branch, or in the lane."""
    in_lane = (result.command for result in (lane.own_check.commands if lane.own_check else ()) if result.ok)
    return replace(state.evidence, passed_commands=state.evidence.passed_commands.union(in_lane)).breakage(
        check
    )


def _park(lane: Lane, reason: str) -> ParkLane:
    return ParkLane(lane, f"{one_line(reason, run.MAX_REASON).rstrip('.')}. Its work is on {lane.branch}")


def _start(state: State, working: list[Lane]) -> StartLane | None:
    lanes, cap = state.lanes, state.terms.limits.max_iterations
    about_to_iterate = sum(not lane.iterations for lane in working)
    if len(working) >= state.terms.parallel or shared_wait(state):
        return None
    if cap is not None and state.used_iterations + about_to_iterate >= cap:
        return None
    if stopped := lanes.with_status("stopped"):
        return StartLane(stopped[0].task, stopped[0].number)
    free = (task for task in state.listing.ready if task not in lanes.open and not _must_wait(state, task))
    return next((StartLane(task, len(lanes.all) + 1) for task in free), None)


def _must_wait(state: State, task: str) -> bool:
    """Whether a task that was returned would only meet the same fate, beside the lanes that are open."""
    lanes = state.lanes
    if not (earlier := lanes.unlanded.get(task)):
        return False
    if state.streaks.returns[task] + 1 >= TRIES_IN_QUEUE and lanes.on_last_try:
        return True
    return any(not set(earlier.conflicts).isdisjoint(lane.start.conflicts) for lane in lanes.open.values())
