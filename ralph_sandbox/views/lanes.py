"""The words for a parallel run's lanes and its merge queue."""

from dataclasses import dataclass

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.lanes import TRIES_IN_QUEUE, Lane
from ralph_sandbox.core.state import State
from ralph_sandbox.core.text import counted, join_first, one_line
from ralph_sandbox.views.check_results import STAGES
from ralph_sandbox.views.spend import cost_cell
from ralph_sandbox.views.wording import describe
from ralph_sandbox.views.words import Words


@dataclass(frozen=True)
class LaneRow:
    number: int
    title: str
    standing: Words
    cost: str
    detail: str  # why it did not land, and where its work is
    is_open: bool
    transcripts: list[str]  # of work that has not landed; a landing's are its iteration's


def lane_rows(state: State, live: bool) -> list[LaneRow]:
    """The queue in its order, then the other open lanes, then the closed ones."""
    lanes = state.lanes
    ordered = {lane.number: lane for lane in (*lanes.queue, *lanes.open.values(), *lanes.all.values())}
    places = {lane.number: place for place, lane in enumerate(lanes.queue, 1)}
    return [
        LaneRow(
            lane.number,
            state.task_title(lane.task),
            _standing(state, lane, live, places.get(lane.number, 0)),
            cost_cell(state, lane.spend),
            _detail(lane),
            lanes.open.get(lane.task) is lane,
            []
            if lane.work.commit
            else [name for name in lane.work.transcripts if f"-lane{lane.number}-" in name],
        )
        for lane in ordered.values()
    ]


def lanes_situation(state: State) -> str:
    working, queued = len(state.lanes.with_status("working")), len(state.lanes.queue)
    return f"{working} of {counted(state.terms.parallel, 'lane')} at work, and {queued} in the queue"


def describe_any(event: ev.Event, state: State) -> list[Words]:
    """The lines to show for an event of the run or of a lane. Each line of a lane's has its number."""
    if not event.lane:
        return describe(event, state)
    lead = f"[{event.lane}] "
    found = _describe(event, state, state.lanes.all[event.lane])
    return [Words(lead + words.text.replace("\n", f"\n{lead}"), words.tone) for words in found]


def _describe(event: ev.Event, state: State, lane: Lane) -> list[Words]:
    title = state.task_title(lane.task)
    match event:
        case ev.LaneStarted():
            again = f", try {lane.attempt} of {TRIES_IN_QUEUE}" if lane.attempt > 1 else ""
            return [Words(f"Lane {lane.number}{again}: {title}", "heading")]
        case ev.IterationStarted():
            return [Words(f"Its iteration {event.number}", "quiet")] if event.number > 1 else []
        case ev.IterationEnded(trouble="max_cost" | "max_tokens"):
            return [Words("The iteration was stopped: the budget is spent.", "warning")]
        case ev.Checkpointed():
            restored = [f"Put back: {', '.join(event.restored)}"] if event.restored else []
            return [Words(text, "warning") for text in (*restored, *event.repairs, *event.notes)]
        case ev.LaneEnded(outcome="completed"):
            return [Words(f"Done, for {cost_cell(state, lane.spend)}. It joins the queue.", "good")]
        case ev.LaneEnded(outcome="failed"):
            return [Words(f"The lane failed: {event.reason}", "bad")]
        case ev.Returned():
            return [Words(f"Returned by the queue. {_first_line(event.reason)}", "warning")]
        case ev.LaneDropped():
            return [Words(f'"{title}" is no longer due. Its work stays on {lane.branch}.', "warning")]
        case ev.Landed():
            changed = f"{counted(event.files, 'file')} changed, {event.commit[:7]}"
            return [Words(f"Landed as iteration {lane.landed_as} ({changed}): {title}", "good")]
    return describe(event, state)


def _standing(state: State, lane: Lane, live: bool, place: int) -> Words:
    if lane.status == "queued":
        checked = live and lane.checking and lane.merge and lane.merge.onto
        return Words(f"queue {place}" + ", checking" * bool(checked), "heading")
    if lane.status == "landed":
        undone = lane.work.undone
        return Words("undone", "quiet") if undone else Words(f"landed as {lane.landed_as}", "good")
    if lane.status != "working" or not live:
        return Words("stopped" if lane.status == "working" else lane.status, "warning")
    if lane.wait:
        return Words("waiting", "warning")
    if lane.review or lane.checking:
        return Words(STAGES[lane.checking.stage].lower() if lane.checking else "review")
    return Words("working" if lane.iterations else "starting")


def _detail(lane: Lane) -> str:
    settling = f"It has to settle {join_first(lane.start.conflicts, 3)}." if lane.start.conflicts else ""
    said = _first_line(lane.reason) or (settling if lane.status == "working" else "")
    at_rest = lane.status in ("stopped", "returned", "dropped") and not lane.work.commit
    return f"{said} Its work is on {lane.branch}".strip() if at_rest else said


def _first_line(text: str) -> str:
    return one_line(text.partition("\n")[0], 500)
