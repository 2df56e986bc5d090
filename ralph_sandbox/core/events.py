"""Everything that can happen in a run. The journal is a list of these events, and the run's only record.

In the journal, an event's `type` is its class's name in snake case: `ModelCalled` is `model_called`. An
iteration, check or review is recorded before it begins, so a crash leaves a record of what was under way.

Text that came from a sandbox is stripped of control characters and cut to size before it gets here.

Stored runs must open in every later release: add events, and fields with defaults, but never rename, remove
or re-type one. tests/unit/store/samples/ holds earlier journals, which the tests open in every view.
"""

from dataclasses import dataclass, field
from typing import Literal

from ralph_sandbox.core.terms import Terms

Outcome = Literal[
    "completed", "failed", "max_iterations", "max_cost", "max_tokens", "max_time", "stalled", "blocked",
    "cancelled",
]  # fmt: skip

# An iteration that is not counted has its number used again. Its spend and its files still count.
Ending = Literal[
    "finished",  # the agent gave its final message
    "failed",  # the agent reported an error, crashed, or broke a resource limit
    "timed_out",
    "context_full",
    "stopped",  # by the user, or by a limit on the whole run
    "refused",  # the model service would not serve it: not the agent's fault, so not counted
    "cut",  # the controller, the engine or the gateway went away: not counted
]

Stage = Literal[
    "setup",
    "baseline",  # the checks before any work
    "iteration",  # the checks in the workspace, after an iteration
    "clean",  # the set-up and the checks of a claim, on a clean checkout
    "holdout",  # checks that the agent never sees, on the clean checkout
    "review",  # the set-up of the reviewer's checkout
    "queue",  # a lane's work, merged with the branch, on a clean checkout
]
CheckpointCause = Literal["iteration", "setup", "resume", "reopen"]
RaisableLimit = Literal["max_iterations", "max_cost", "max_tokens", "max_time"]  # each is an outcome too
Request = Literal["pause", "continue", "cancel", "cancel_now", "steer"]
# The note on a `cancel` that ends one controller only so that another can start with new settings.
HANDOVER = "It then goes on with new settings."
# Ends the warning about files that were edited after the run began. The next resume withdraws it.
REFRESH_HINT = "To take them in: ralph-sandbox resume --refresh"
# These begin the warnings about work that is not on the branch. Each checkpoint replaces those warnings.
LEFT_OUT = "Not in the checkpoint ("
RESCUE = "Some work is not on the branch."
# Begins a warning that the first artifact withdraws.
NO_ARTIFACTS = "So far no check has written a file that matches --artifacts"


@dataclass(frozen=True)
class TaskRow:
    id: str
    title: str
    done: bool
    required: bool = True
    parts_done: int = 0  # of its subtasks, or the boxes under it


@dataclass(frozen=True)
class Finding:
    """Something that a reviewer should look at before merging."""

    kind: str  # findings/attention.py lists them
    subject: str
    detail: str = ""
    path: str = ""  # the changed file that it is about, if any
    iterations: tuple[int, ...] = ()  # those that changed that file


@dataclass(frozen=True)
class CommandResult:
    """One command of a stage of checks."""

    command: str
    ok: bool
    cause: str = ""
    seconds: float = 0.0
    transcript: str = ""


@dataclass(frozen=True)
class SuiteResult:
    """What a stage's JUnit reports show. Each list of names holds the first ones, and counts the rest."""

    passed: int = 0
    failed: int = 0
    skipped: int = 0
    added: int = 0  # since the baseline
    lost: int = 0  # of the baseline's tests: missing or newly skipped, whether or not the user allows it
    failing: tuple[str, ...] = ()  # each with its message
    regressed: tuple[str, ...] = ()  # the failing ones that have passed earlier in the run
    missing: tuple[str, ...] = ()
    newly_skipped: tuple[str, ...] = ()
    allowed: tuple[str, ...] = ()  # the lost ones that the user allows, which the two lists above leave out
    problem: str = ""  # why a report is not there, or cannot be read
    incomplete: bool = False  # there was such a problem, or a file of tests did not load
    stored: str = ""  # the name under which the run's directory has each test's result
    is_baseline: bool = False


@dataclass(frozen=True)
class ReviewFinding:
    text: str
    task: str | None = None


@dataclass(frozen=True, kw_only=True)
class Event:
    at: float = 0.0  # seconds since the epoch, set when the event is recorded
    lane: int = 0  # the lane that it happened in, or is about; 0, which the journal omits, is the run itself


@dataclass(frozen=True)
class Started(Event):
    """Always the first event. `terms` has the limits, checks, policy, model address, images and versions."""

    run_id: str
    repo: str
    terms: Terms


@dataclass(frozen=True)
class Resumed(Event):
    """Another controller took the run on."""

    terms: Terms
    new_prompt: bool = False
    refreshed: tuple[str, ...] | None = None  # with `--refresh`: the edited files that were taken in
    user_files: dict[str, str] = field(default_factory=dict)  # path: "mode id" of the user's copy of each
    repo: str | None = None  # its new place, if it has moved


@dataclass(frozen=True)
class Seeded(Event):
    """The workspace was filled with the repository, and the run's branch was made."""

    base: str  # the commit that the work starts from: HEAD, or a snapshot of the uncommitted files
    head: str | None
    branch: str
    # With `--from`, `base` may hold work that the user's branch lacks. This is where that work began.
    origin_base: str | None = None
    origin_head: str | None = None
    # The first of the user's uncommitted files that `base` holds. The first release did not record them.
    uncommitted: tuple[str, ...] | None = None
    user_branch: str = ""  # the one that was checked out, or what `--from` named


@dataclass(frozen=True)
class Listed(Event):
    """The task list as the latest checkpoint has it, recorded whenever it or the next task changes.

    With an `error`, the rows are the last readable ones.
    """

    tasks: tuple[TaskRow, ...] | None
    next: str | None = None  # the id of the next task
    detail: str = ""  # about the next task, for the agent
    error: str | None = None
    uncounted: str = ""  # sections whose work has no checkbox; while there are any, the promise is needed
    tag: str = ""  # which of a Taskmaster file's lists is read
    ready: tuple[str, ...] = ()  # with lanes: the tasks that wait for no other, the most urgent first


@dataclass(frozen=True)
class IterationStarted(Event):
    """An iteration began. It repeats the last one's number if that attempt was not counted."""

    number: int  # in a lane, it is the lane's own count
    task: str | None = None  # its id
    feedback: str = ""  # what followed the prompt
    transcript: str = ""  # its name in the run's directory; the first release kept none


@dataclass(frozen=True)
class Activity(Event):
    """What the agent says that it is doing. It is for display only, since the agent can print anything.

    A turn keeps 2,000 of these. Its transcript has the rest.
    """

    kind: Literal["said", "tool", "notice", "compacted"]
    text: str
    subagent: bool = False
    entry: int | None = None  # its number in the iteration's transcript


@dataclass(frozen=True)
class ModelCalled(Event):
    """One model call, as the gateway metered it."""

    model: str
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cost_usd: float
    estimated: bool = False  # the reply broke off, or had no counts


@dataclass(frozen=True)
class ModelTransferred(Event):
    """The bytes of requests to the model service, and of its replies, since the last such event."""

    host: str
    port: int
    sent: int
    received: int


@dataclass(frozen=True)
class NetworkDecided(Event):
    """The gateway allowed or refused a connection or a request."""

    host: str
    port: int
    allowed: bool
    verdict: str  # gateway/egress/rules.py lists them
    detail: str = ""  # for `read_only` and `outside_paths`, it begins with the method and the path
    count: int = 1  # of equal decisions that this event stands for
    fix: str = ""  # for a refusal: the flag or setting that would allow it

    @property
    def about_one_request(self) -> bool:
        """Whether the host may be read, and only the request in `detail` was refused."""
        return self.verdict in ("read_only", "outside_paths")


@dataclass(frozen=True)
class Transferred(Event):
    """The bytes exchanged with a host through the proxy, since the last such event for that host."""

    host: str
    port: int
    sent: int
    received: int


@dataclass(frozen=True)
class IterationEnded(Event):
    ending: Ending
    message: str = ""  # the last 8,000 characters of the agent's final message, or the cause
    claim: bool = False  # the agent gave the completion promise
    mentioned: bool = False  # the promise appeared, but not as a claim
    blocked: str | None = None  # the agent's reason, if it says that it is blocked
    question: str | None = None  # for the user, in the interview of `spec`
    trouble: str | None = None  # the kind of model failure that the gateway saw
    trouble_message: str = ""
    retry_at: float | None = None  # when the model is worth calling again, in seconds since the epoch


@dataclass(frozen=True)
class Checkpointed(Event):
    """The work is on the branch."""

    commit: str
    branch: str
    fingerprint: str  # a hash of the tree without its progress notes; empty for the starting tree
    cause: CheckpointCause = "iteration"
    files: int = 0  # changed since the last checkpoint
    restored: tuple[str, ...] = ()  # protected paths that were put back
    repairs: tuple[str, ...] = ()  # what was put back in the task list
    notes: tuple[str, ...] = ()  # warnings, such as about a file that was left out
    stranded: bool = False  # some work is on the volume only
    user_commit: str | None = None  # the last of the commits that the user added to the branch


@dataclass(frozen=True)
class CheckStarted(Event):
    """One command of a stage began."""

    stage: Stage
    command: str
    transcript: str = ""


@dataclass(frozen=True)
class CheckPrinted(Event):
    """Lines from the command that is running, for display only. A long output is thinned out."""

    text: str
    skipped: int = 0  # the lines left out just before these


@dataclass(frozen=True)
class Checked(Event):
    """One stage's verdict.

    `command` is the first one that newly failed, or else the first that failed, or else the last that ran.
    """

    stage: Stage
    ok: bool
    command: str
    output: str = ""  # that command's last 6,000 characters
    cause: str = ""  # "exit code 1", "timed out after 30m"
    seconds: float = 0.0
    first_error: str = ""  # of a failure: the first lines that report an error
    advice: tuple[str, ...] = ()  # of a failure: its likely causes, each with its cure
    cached: bool = False  # the set-up command began with a copy of the dependency cache
    commands: tuple[CommandResult, ...] = ()  # each that ran; the first release did not list them
    artifacts: str = ""  # the folder, in the run's directory, of the files that were copied out
    tests: SuiteResult | None = None  # with `--junit`. Reports can fail a stage whose commands all passed


@dataclass(frozen=True)
class Reopened(Event):
    """These tasks were marked done, and the marks come off in a checkpoint whose `cause` is `reopen`."""

    task_ids: tuple[str, ...]
    reason: str


@dataclass(frozen=True)
class ReviewStarted(Event):
    """A review began. Until it ends, the activity and the model calls are the reviewer's."""

    commit: str
    task_ids: tuple[str, ...] = ()  # none: it is the review of the final claim
    transcript: str = ""


@dataclass(frozen=True)
class ReviewEnded(Event):
    ending: Ending
    approved: bool | None = None  # None: there is no verdict
    message: str = ""  # the reviewer's summary, or why there is no verdict
    findings: tuple[ReviewFinding, ...] = ()
    trouble: str | None = None  # this and the next two are as in `IterationEnded`
    trouble_message: str = ""
    retry_at: float | None = None


@dataclass(frozen=True)
class Waiting(Event):
    """The run waits for the model service, or for `--max-calls-per-hour`."""

    until: float  # seconds since the epoch
    reason: str


@dataclass(frozen=True)
class Paused(Event):
    pass


@dataclass(frozen=True)
class Continued(Event):
    """A wait or a pause is over."""


@dataclass(frozen=True)
class Requested(Event):
    """The user asked for something, with a command or a signal."""

    request: Request
    note: str = ""


@dataclass(frozen=True)
class NoteKept(Event):
    """A note from `steer --keep`, which every later iteration gets."""

    note: str


@dataclass(frozen=True)
class NoteDropped(Event):
    """A note was withdrawn, as with `steer --drop`."""

    note: str


@dataclass(frozen=True)
class LimitsRaised(Event):
    """The user raised these limits while the run was going."""

    raised: dict[str, float]  # the new value of each


@dataclass(frozen=True)
class RolledBack(Event):
    """The run went back to an iteration's checkpoint. A `Listed` and an `Ended` follow.

    The last three fields restore what was known then.
    """

    iteration: int  # 0 is the start
    commit: str
    kept: tuple[str, ...] = ()  # the branches that hold the later work
    fingerprint: str = ""
    user_commit: str = ""
    user_files: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Published(Event):
    """The branch was pushed. With an `error`, `run --pr` could not publish it, or not all the way."""

    commit: str = ""  # empty if nothing was pushed
    remote: str = ""
    url: str = ""  # of the pull request; empty on a forge other than GitHub
    error: str = ""
    title: str = ""  # of the pull request, unless the user gave it


@dataclass(frozen=True)
class Answered(Event):
    """One round of the interview of `spec`."""

    question: str
    answer: str


@dataclass(frozen=True)
class Parked(Event):
    """A task was set aside, so that the others get their turn."""

    task: str
    reason: str


@dataclass(frozen=True)
class LaneStarted(Event):
    """A lane began its task. The same lane starts again after a pause, a limit or a resume."""

    task: str
    base: str  # the branch's tip, merged with the work of the task's earlier lane if there was one
    tip: str
    branch: str
    conflicts: tuple[str, ...] = ()  # the paths that `base` leaves to the agent to settle


@dataclass(frozen=True)
class Inherited(Event):
    """In a lane's own journal: what it takes over from its parent. The check of `tip` comes just before."""

    base: str
    tip: str
    task: str
    reason: str = ""  # why the task's earlier work did not stand


@dataclass(frozen=True)
class LaneEnded(Event):
    """A lane has no controller any more. If its task is `completed`, it joins the queue."""

    outcome: Outcome
    reason: str
    commit: str
    branch: str


@dataclass(frozen=True)
class Merged(Event):
    """A lane's work was merged with `onto`, which is the tip or a merge ahead of it in the queue."""

    onto: str
    commit: str = ""  # empty if there are conflicts
    conflicts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Returned(Event):
    """The queue refused a lane's work. The task's next lane begins with that work and the new tip."""

    reason: str


@dataclass(frozen=True)
class Landed(Event):
    """The branch moved to a lane's merge. It takes the next iteration's number, for `diff` and `rollback`."""

    commit: str
    branch: str
    files: int


@dataclass(frozen=True)
class LaneDropped(Event):
    """The user's edit of the list left a lane's task done, gone or waiting. Its work stays on its branch."""


@dataclass(frozen=True)
class Faulted(Event):
    """The engine or a container broke. The run tries to go on with new containers."""

    cause: str
    silence: bool = False  # nothing broke: the containers stopped because the controller's heartbeat did


@dataclass(frozen=True)
class ClockStepped(Event):
    """The machine's clock was set forward by this many seconds, or back. No time passed in the step.

    Later `at` values follow the new clock.
    """

    seconds: float


@dataclass(frozen=True)
class Warned(Event):
    text: str


@dataclass(frozen=True)
class Ended(Event):
    """The run has an outcome. A `Resumed` may follow."""

    outcome: Outcome
    reason: str
    files_changed: int = 0
    files: tuple[str, ...] = ()  # the first of them
    attention: tuple[Finding, ...] = ()
