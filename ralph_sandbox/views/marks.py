"""Short status labels for a run, an iteration or a task, used in tables and badges."""

from dataclasses import dataclass
from typing import Literal

from ralph_sandbox.core.events import Ending, Outcome, Request, TaskRow
from ralph_sandbox.core.next_steps import Status, needed_raises
from ralph_sandbox.core.state import State
from ralph_sandbox.core.summary import status_of
from ralph_sandbox.core.tallies import IterationRecord
from ralph_sandbox.core.units import format_duration
from ralph_sandbox.views.check_results import STAGES
from ralph_sandbox.views.lanes import lanes_situation
from ralph_sandbox.views.wording import review_subject
from ralph_sandbox.views.words import Words, moment

TaskProgress = Literal["done", "current", "parked", "open"]

_RUNS: dict[Outcome | Status, Words] = {
    "completed": Words("Completed", "good"),
    "failed": Words("Failed", "bad"),
    "max_iterations": Words("Out of iterations", "warning"),
    "max_cost": Words("Out of budget", "warning"),
    "max_tokens": Words("Out of tokens", "warning"),
    "max_time": Words("Out of time", "warning"),
    "stalled": Words("Stalled", "warning"),
    "blocked": Words("Blocked", "warning"),
    "cancelled": Words("Cancelled", "warning"),
    "running": Words("Running", "heading"),
    "waiting": Words("Waiting", "warning"),
    "paused": Words("Paused", "warning"),
    "interrupted": Words("Interrupted", "bad"),
}
_ENDINGS: dict[Ending, Words] = {
    "failed": Words("failed", "bad"),
    "timed_out": Words("timed out", "warning"),
    "context_full": Words("context full", "warning"),
    "stopped": Words("stopped", "warning"),
    "refused": Words("not served", "quiet"),
    "cut": Words("interrupted", "warning"),
}
_AT_CEILING = "The machine-wide policy allows this run no more. A new run can start --from it."
_ASKED: dict[Request | None, str] = {
    "pause": "then it pauses",
    "cancel": "then it is cancelled",
    "cancel_now": "cancelling",
}


@dataclass(frozen=True)
class TaskMark:
    id: str
    title: str
    progress: TaskProgress
    required: bool
    reason: str  # why it is parked


def run_mark(state: State, live: bool) -> Words:
    return _RUNS[state.end.outcome if state.end else status_of(state, live)]


def situation(state: State, live: bool, now: float) -> str:
    """A sentence on what the run is doing, or why it ended."""
    if state.end:
        # In some stored runs the reason begins with the label, which would then be shown twice.
        reason = state.end.reason.removeprefix(f"{run_mark(state, live).text}. ")
        held = state.end.outcome != "completed" and needed_raises(state) is None
        return f"{reason} {_AT_CEILING}" if held else reason
    if not live:
        return "Its controller is gone, and nothing is being spent. It can be resumed."
    if state.paused:
        return "It goes on when you resume it."
    if state.wait:
        wait, left = state.wait, format_duration(max(state.wait.until - now, 0))
        length = format_duration(wait.until - wait.at)
        return f"{left} to go, of {length}. Until {moment(wait.until)}: {wait.reason}."
    if state.lanes.open and not state.checking:
        doing = lanes_situation(state)
    elif state.reviewing:
        doing = f"The reviewer is judging {review_subject(state.reviewing.start, state)}"
    elif state.checking:
        doing = f"{STAGES[state.checking.stage]}: {state.checking.command}"
    elif state.last and state.last.end is None:
        doing = f"Iteration {state.last.number} is under way"
    else:
        doing = "Between iterations" if state.last else "Getting ready"
    asked = f" ({_ASKED[state.request]})" if state.request in _ASKED else ""
    return doing + asked + "." * (not state.checking)


def iteration_mark(iteration: IterationRecord, live: bool) -> Words:
    end = iteration.end
    if iteration.undone:
        return Words("undone", "quiet")
    if end is None:
        return Words("running", "plain") if live else _ENDINGS["cut"]
    if end.ending != "finished":
        return _ENDINGS[end.ending]
    if end.blocked:
        return Words("blocked", "warning")
    refused = any(not check.ok for stage, check in iteration.checks.items() if stage != "iteration")
    reviews = [review.end for review in iteration.reviews if review.end]
    if iteration.verified:
        return Words("verified", "good")
    if iteration.reopenings:
        return Words("task reopened", "bad")
    if refused or (reviews and reviews[-1].approved is False):
        return Words("claim refused", "bad")
    if check := iteration.checks.get("iteration"):
        return Words("checks pass", "heading") if check.ok else Words("checks fail", "warning")
    return Words("changed files") if iteration.files else Words("no change", "quiet")


def task_marks(state: State, live: bool) -> list[TaskMark]:
    in_hand = [state.last.task] if state.last and not state.lanes.open else state.lanes.open
    current = set(in_hand) if live and not state.end else set()

    def mark(task: TaskRow) -> TaskMark:
        parked = None if task.done else state.streaks.parked.get(task.id)
        progress: TaskProgress = "current" if task.id in current else "open"
        progress = "done" if task.done else "parked" if parked is not None else progress
        return TaskMark(task.id, task.title, progress, task.required, parked or "")

    return [mark(task) for task in state.listing.tasks or ()]
