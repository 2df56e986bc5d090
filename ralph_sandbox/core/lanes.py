"""The lanes and the merge queue of a parallel run, as its own journal has them."""

from dataclasses import dataclass, field
from typing import Literal

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.tallies import IterationRecord, ReviewRecord, Spend

TRIES_IN_QUEUE = 3  # the last has the branch to itself, so that nothing can get in its way again

LaneStatus = Literal[
    "working", "stopped", "queued",  # it is open
    "landed", "returned", "parked", "dropped", "undone",
]  # fmt: skip


@dataclass
class Lane:
    start: ev.LaneStarted
    attempt: int  # at the queue, from 1
    earlier: "Lane | None"  # the task's previous lane, whose work this one began with
    work: IterationRecord  # of all the task's lanes; it becomes an iteration when the task lands
    branch: str
    commit: str
    status: LaneStatus = "working"
    spend: Spend = field(default_factory=Spend)
    iterations: int = 0  # those that count, and one that is under way
    iterating: bool = False
    review: ReviewRecord | None = None  # under way
    checking: ev.CheckStarted | None = None
    wait: ev.Waiting | None = None
    notes_sent: tuple[str, ...] = ()
    end: ev.LaneEnded | None = None
    began_with: ev.Checked | None = None  # the check of the tip that it began from
    own_check: ev.Checked | None = None  # its latest, in its own workspace
    merge: ev.Merged | None = None
    check: ev.Checked | None = None  # of `merge`; it is recorded only once all ahead of it have landed
    reason: str = ""  # why it was returned or parked
    landed_as: int | None = None  # the iteration's number

    @property
    def number(self) -> int:
        return self.start.lane

    @property
    def task(self) -> str:
        return self.start.task

    @property
    def conflicts(self) -> tuple[str, ...]:
        return self.merge.conflicts if self.merge else ()


@dataclass
class Lanes:
    all: dict[int, Lane] = field(default_factory=dict)
    open: dict[str, Lane] = field(default_factory=dict)  # by task
    queue: list[Lane] = field(default_factory=list)  # in the order in which they finished
    unlanded: dict[str, Lane] = field(default_factory=dict)  # by task: the latest that was returned or parked
    iterations: int = 0  # of all lanes
    landings: int = 0
    merges: int = 0

    def with_status(self, status: LaneStatus) -> list[Lane]:
        return [lane for lane in self.open.values() if lane.status == status]

    @property
    def on_last_try(self) -> Lane | None:
        return next((lane for lane in self.open.values() if lane.attempt >= TRIES_IN_QUEUE), None)

    @property
    def moving(self) -> list[Lane]:
        """The part of the queue that may land now."""
        last_try = self.on_last_try
        return [lane for lane in self.queue if lane is last_try] if last_try else self.queue


@dataclass(frozen=True)
class LaneSummary:
    number: int
    task: str  # its title
    status: LaneStatus
    attempt: int  # at the queue, from 1
    iterations: int
    cost_usd: float
    branch: str | None  # None once its work is on the run's branch
    reason: str  # why it was returned or parked
    place: int | None  # in the queue, from 1
    iteration: int | None  # that it landed as
