"""A run's state. `fold` builds it from the journal."""

from collections import deque
from dataclasses import dataclass, field

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.evidence import Evidence
from ralph_sandbox.core.history import History
from ralph_sandbox.core.lanes import Lanes
from ralph_sandbox.core.tallies import Host, IterationRecord, NetworkTally, ReviewRecord, Spend, Streaks
from ralph_sandbox.core.terms import Terms

RECENT_ACTIVITY = 200


@dataclass
class State:
    run_id: str
    repo: str
    terms: Terms
    started_at: float
    updated_at: float
    history: History
    seed: ev.Seeded | None = None
    branch: str | None = None
    commit: str = ""
    user_commit: str = ""  # the user's latest commit; its task list is the reference for repairs
    fingerprint: str = ""
    seen_trees: set[str] = field(default_factory=lambda: {""})
    stranded: bool = False  # the latest checkpoint left some work on the volume
    dirty_from_check: bool = False  # a check has run in the workspace, and what it wrote is not yet discarded
    stale_workspace: bool = False  # after a rollback or a landing, until the workspace is made anew
    rollbacks: list[ev.RolledBack] = field(default_factory=list)
    iterations: list[IterationRecord] = field(default_factory=list)
    standing: int = 0  # the number of the latest iteration that is not undone
    transcripts: int = 0  # how many have been begun
    # The latest iteration, until the user has responded to its ending by answering or resuming.
    pending: IterationRecord | None = None
    spend: Spend = field(default_factory=Spend)
    recent_calls: deque[float] = field(default_factory=deque)
    reached_model: bool = False  # a model call has been served since the run began or was resumed
    network: NetworkTally = field(default_factory=NetworkTally)
    activity: deque[ev.Activity] = field(default_factory=lambda: deque(maxlen=RECENT_ACTIVITY))
    listing: ev.Listed = field(default_factory=lambda: ev.Listed(None))
    listed_path: str | None = None  # of `listing`
    done_at_start: frozenset[str] = frozenset()  # task ids
    most_parts_done: dict[str, int] = field(default_factory=dict)  # by task id
    checks: dict[ev.Stage, ev.Checked] = field(default_factory=dict)  # the latest of each stage
    setup_reported: bool = False  # an iteration has been given the set-up's failure
    checked_commit: str | None = None
    clean_checked_commit: str | None = None  # passed or failed there, since the last iteration began
    checking: ev.CheckStarted | None = None
    evidence: Evidence = field(default_factory=Evidence)
    evidence_after: dict[int, Evidence] = field(default_factory=dict)  # by iteration, for a rollback
    list_is_agents: bool = False  # the next change to the task list is the agent's, and not the user's
    review: ReviewRecord | None = None  # the latest, until an iteration begins or the run is resumed
    review_spend: Spend = field(default_factory=Spend)  # a part of `spend`
    streaks: Streaks = field(default_factory=Streaks)
    lanes: Lanes = field(default_factory=Lanes)
    wait: ev.Waiting | None = None
    waited: bool = False  # the wait that the last iteration called for is over
    paused: bool = False
    request: ev.Request | None = None
    notes: list[str] = field(default_factory=list)  # from `steer`; kept until an iteration has run with them
    notes_sent: int = 0
    kept_notes: list[str] = field(default_factory=list)  # from `steer --keep`
    all_notes: tuple[str, ...] = ()  # every note that was not dropped, for the reviewer
    raised: dict[str, float] = field(default_factory=dict)  # the limits raised since the last start or resume
    reopened: bool = False  # it was resumed after an ending, and no iteration has begun since
    more_wanted: bool = False  # the user has asked for something that no iteration has finished yet
    new_prompt: bool = False  # that is, or includes, a revised prompt
    interview: list[tuple[str, str]] = field(default_factory=list)
    conversation: int = 0  # with `keep_context`: goes up each time that the context is full
    warnings: list[str] = field(default_factory=list)
    user_files: dict[str, str] = field(default_factory=dict)  # as in `Resumed`, from every refresh
    published: ev.Published | None = None  # the latest push, with the error of any later attempt
    end: ev.Ended | None = None
    active_seconds: float = 0.0  # up to `updated_at`; pauses and time without a controller are left out

    @property
    def last(self) -> IterationRecord | None:
        return self.iterations[-1] if self.iterations else None

    @property
    def current(self) -> IterationRecord | None:
        """The iteration whose work the branch holds. It is the last one, except after a rollback."""
        return self.iterations[self.standing - 1] if self.standing else None

    @property
    def hosts(self) -> dict[tuple[str, int], Host]:
        return self.network.hosts

    @property
    def next_number(self) -> int:
        """The next iteration's number. It repeats that of one that was not counted."""
        return len(self.iterations) + (0 if self.last and not self.last.counted else 1)

    @property
    def used_iterations(self) -> int:
        """The agent's iterations that count. A landing has a number too, but its lanes' are what count."""
        return self.next_number - 1 - self.lanes.landings + self.lanes.iterations

    @property
    def has_lanes(self) -> bool:
        return self.terms.parallel > 1 or bool(self.lanes.all)

    @property
    def holds_work(self) -> bool:
        """Whether the run's volumes may hold something that its branch lacks."""
        return self.stranded or (self.last is not None and self.last.commit is None)

    @property
    def task_counts(self) -> tuple[int, int] | None:
        """Done and total, of the required tasks."""
        if self.listing.tasks is None:
            return None
        required = [task for task in self.listing.tasks if task.required]
        return sum(task.done for task in required), len(required)

    @property
    def check(self) -> ev.Checked | None:
        """The latest verdict of the verify commands in the workspace."""
        return self.checks.get("iteration") or self.checks.get("baseline")

    @property
    def reviewing(self) -> ReviewRecord | None:
        return self.review if self.review and self.review.end is None else None

    @property
    def clean_verdict(self) -> ev.Checked | None:
        """The clean checkout's last verdict on the present commit. None while any of its checks is due."""
        if self.clean_checked_commit != self.commit:
            return None
        clean = self.checks["clean"]
        return self.checks.get("holdout") if clean.ok and self.terms.holdout_verify else clean

    @property
    def denied(self) -> list[Host]:
        return [host for host in self.hosts.values() if host.denied]

    def task(self, task_id: str | None) -> ev.TaskRow | None:
        return next((task for task in self.listing.tasks or () if task.id == task_id), None)

    def task_title(self, task_id: str) -> str:
        task = self.task(task_id)
        return task.title if task else task_id

    def elapsed(self, now: float) -> float:
        """The time that counts against `max_time`, for a run that has a controller at `now`."""
        running = self.end is None and not self.paused
        return self.active_seconds + (max(0.0, now - self.updated_at) if running else 0.0)

    def out_of_time(self, now: float) -> bool:
        limit = self.terms.limits.max_time
        return limit is not None and self.elapsed(now) >= limit
