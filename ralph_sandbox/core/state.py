"""A run's state, built by applying its journal's events one by one."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.evidence import Evidence, check_rules, reasons_by_task
from ralph_sandbox.core.history import PAUSE, History, Period
from ralph_sandbox.core.tallies import Host, IterationRecord, Network, ReviewRecord, Spend, Streaks

RECENT_ACTIVITY = 200
DENIED_PER_ITERATION = 10
HOUR = 3600.0
# The run may have had no controller before one of these, so the time since the last event does not count.
_AFTER_A_STOP = (ev.Resumed, ev.RolledBack, ev.Published)


@dataclass
class State:
    run_id: str
    repo: str
    terms: ev.Terms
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
    rolled_back: bool = False  # the workspace holds undone work, until the next controller makes it anew
    rollbacks: list[ev.RolledBack] = field(default_factory=list)
    iterations: list[IterationRecord] = field(default_factory=list)
    standing: int = 0  # the number of the latest iteration that is not undone
    transcripts: int = 0  # how many have been begun
    # The latest iteration, until the user has responded to its ending by answering or resuming.
    pending: IterationRecord | None = None
    spend: Spend = field(default_factory=Spend)
    recent_calls: deque[float] = field(default_factory=deque)
    reached_model: bool = False  # a model call has been served since the run began or was resumed
    network: Network = field(default_factory=Network)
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
    wait: ev.Waiting | None = None
    waited: bool = False  # the wait that the last iteration called for is over
    paused: bool = False
    request: ev.Request | None = None
    notes: list[str] = field(default_factory=list)  # from `steer`; kept until an iteration has run with them
    notes_sent: int = 0
    kept_notes: list[str] = field(default_factory=list)  # from `steer --keep`
    said: tuple[str, ...] = ()  # every note that was not dropped, for the reviewer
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
    def used_iterations(self) -> int:
        return len(self.iterations) - (1 if self.last and not self.last.counted else 0)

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

    def apply(self, event: ev.Event) -> None:
        if isinstance(event, ev.ClockStepped):
            self._follow_clock(event.seconds)
        if isinstance(event, _AFTER_A_STOP):
            self.history.note_wait(None, self.updated_at)
        else:
            self.active_seconds = self.elapsed(event.at)
        self.updated_at = event.at
        self._apply_to_run(event)
        self.apply_to_notes(event)
        self._apply_to_work(event)
        self._apply_to_reviews(event)
        self._apply_to_totals(event)
        self.history.note_wait(PAUSE if self.paused else self.wait.reason if self.wait else None, event.at)

    def apply_to_notes(self, event: ev.Event) -> None:
        match event:
            case ev.Requested(request="steer") | ev.NoteKept():
                # A kept note also waits to be heard once, so that it too reopens a completed run.
                self.notes.append(event.note)
                self.said = (*self.said, event.note)
                self.more_wanted = self.more_wanted or self.reopened
                if isinstance(event, ev.NoteKept) and event.note not in self.kept_notes:
                    self.kept_notes.append(event.note)
            case ev.NoteDropped():
                self.notes_sent -= self.notes[: self.notes_sent].count(event.note)
                self.notes = [note for note in self.notes if note != event.note]
                self.kept_notes = [note for note in self.kept_notes if note != event.note]
                self.said = tuple(note for note in self.said if note != event.note)
                self.more_wanted = self.more_wanted and (bool(self.notes) or self.new_prompt)

    def _follow_clock(self, step: float) -> None:
        """Shifts the stored times after the clock was set, so that durations stay true."""
        self.updated_at += step
        self.recent_calls = deque(at + step for at in self.recent_calls)
        if self.last and self.last.end is None:
            self.last.started_at += step

    def _apply_to_run(self, event: ev.Event) -> None:
        match event:
            case ev.Resumed():
                self._resume(event)
            case ev.LimitsRaised():
                self._raise_limits(event)
            case ev.Published():
                earlier = self.published
                self.published = event if event.commit or not earlier else replace(earlier, error=event.error)
            case ev.Requested(request="steer"):
                pass
            case ev.Requested(request="cancel_now"):
                self.request = "cancel_now"
            case ev.Requested() if self.request not in ("cancel", "cancel_now"):
                self.request = None if event.request == "continue" else event.request
            case ev.Waiting():
                self.wait = event
            case ev.Paused():
                self.paused, self.wait = True, None
            case ev.Continued():
                self.waited = self.waited or self.wait is not None
                self.paused, self.wait = False, None
            case ev.Answered():
                self.interview.append((event.question, event.answer))
                self.pending = None
            case ev.Faulted():
                self.streaks.faults += not event.silence
                self.checking = self.review = None
                if self.dirty_from_check:
                    self.checks.pop("setup", None)  # the workspace is made anew
            case ev.Warned() if event.text not in self.warnings:
                self.warnings.append(event.text)
            case ev.Ended():
                self.end, self.wait, self.paused, self.checking = event, None, False, None
                self.review = self.review if self.review and self.review.end else None

    def _apply_to_work(self, event: ev.Event) -> None:
        match event:
            case ev.Seeded():
                self.seed, self.branch = event, event.branch
                self.commit = self.user_commit = event.base
            case ev.Listed():
                by_agent = self.list_is_agents and self.listed_path == self.terms.tasks_path
                self.evidence = self.evidence.with_list(self.listing, event, by_agent)
                self.listing, self.listed_path = event, self.terms.tasks_path
                if not self.iterations:
                    self.done_at_start = frozenset(task.id for task in event.tasks or () if task.done)
                self._note_parts_done()
                self._note_tasks_done()
            case ev.IterationStarted():
                self._begin(event)
            case ev.IterationEnded() if self.last:
                self.last.end, self.wait, self.waited = event, None, False
                self.conversation += event.ending == "context_full"
            case ev.Checkpointed():
                self._checkpoint(event)
            case ev.RolledBack():
                self._roll_back(event)
            case ev.CheckStarted():
                self.transcripts += bool(event.transcript)
                self.checking, self.dirty_from_check = event, event.stage in ("baseline", "iteration")
            case ev.Checked():
                self._checked(event)
            case ev.Parked():
                self.streaks.parked[event.task] = event.reason
                self.streaks.stalls = 0

    def _apply_to_reviews(self, event: ev.Event) -> None:
        match event:
            case ev.Reopened():
                reasons = dict.fromkeys(event.task_ids, event.reason)
                self.evidence = replace(self.evidence, reasons={**self.evidence.reasons, **reasons})
                if self.current:
                    self.current.reopened.append(event)
            case ev.ReviewStarted():
                self.review = ReviewRecord(event)
                self.transcripts += 1
                if self.current:
                    self.current.reviews.append(self.review)
            case ev.ReviewEnded() if self.review:
                self.review.end, self.wait, self.waited = event, None, False
                self._score_review(self.review.start, event)

    def _score_review(self, start: ev.ReviewStarted, end: ev.ReviewEnded) -> None:
        streaks = self.streaks
        streaks.refusals = streaks.refusals + 1 if end.ending == "refused" else 0
        if end.approved is None:
            streaks.reviews_without_verdict += end.ending not in ("refused", "stopped")
            return
        streaks.reviews_without_verdict = 0
        self.evidence = self.evidence.with_review(start, end)
        for task in reasons_by_task(start, end):
            streaks.rejections[task] += 1
            del streaks.tries[task]  # from here on, the rounds of review bound it
        if not start.task_ids:
            streaks.rejections[None] += not end.approved
            self._note_verified(end.approved and bool(self.terms.verify))

    def _note_verified(self, verified: bool) -> None:
        if self.current:
            self.current.verified = verified

    def _apply_to_totals(self, event: ev.Event) -> None:
        match event:
            case ev.Activity():
                self.activity.append(event)
                if event.kind == "compacted" and self.last and not self.reviewing:
                    self.last.compacted = True
            case ev.ModelCalled():
                self.spend.add(event)
                self.history.periods[-1].calls += 1
                if self.reviewing:
                    self.reviewing.spend.add(event)
                    self.review_spend.add(event)
                elif self.last:
                    self.last.spend.add(event)
                self.wait, self.reached_model = None, True
                self.recent_calls.append(event.at)
                while self.recent_calls[0] < event.at - HOUR:
                    self.recent_calls.popleft()
            case ev.NetworkDecided() | ev.Transferred() | ev.ModelTransferred():
                self.network.add(event)
                self.history.periods[-1].network.add(event)
                denied = isinstance(event, ev.NetworkDecided) and not (event.allowed or self.reviewing)
                if denied and self.last and len(self.last.denied) < DENIED_PER_ITERATION:
                    self.last.denied.add(event.host)

    def _resume(self, event: ev.Resumed) -> None:
        terms, ending = event.terms, self.pending and self.pending.end
        if ending and (ending.ending == "refused" or (self.end and (ending.blocked or ending.trouble))):
            self.pending = None  # by resuming, the user asks to try again
        if self.end:
            self.streaks, self.reopened = Streaks(), True
            if (claim := self.evidence.claim) and not claim.review.approved:
                self.evidence = replace(self.evidence, claim=replace(claim, commit=""))  # it is judged again
        self.new_prompt = event.new_prompt or (self.new_prompt and self.more_wanted)
        self.more_wanted = self.more_wanted or event.new_prompt or (self.reopened and bool(self.notes))
        self.checks.pop("setup", None)  # what it installed went with the run's volumes
        self.repo = event.repo or self.repo
        self.user_files |= event.user_files
        # This controller warns again if any edit is still unused.
        self.warnings = [text for text in self.warnings if not text.endswith(ev.REFRESH_HINT)]
        rules = [(*check_rules(each), each.allow_lost_tests, each.policy) for each in (terms, self.terms)]
        if event.refreshed is not None or rules[0] != rules[1]:
            self.checked_commit = None
        if self.last and terms.policy != self.terms.policy:
            self.last.denied.clear()
        self.streaks.faults, self.reached_model, self.review = 0, False, None
        self.terms, self.raised, self.waited, self.clean_checked_commit = terms, {}, True, None
        self.history.note_terms(terms, event.at, None)
        self.end, self.request, self.wait, self.paused, self.checking = None, None, None, False, None

    def _raise_limits(self, event: ev.LimitsRaised) -> None:
        ceilings = self.terms.ceilings
        raised: dict[str, Any] = {name: min(to, ceilings.get(name, to)) for name, to in event.raised.items()}
        self.raised |= raised
        self.terms = replace(self.terms, limits=replace(self.terms.limits, **raised))
        under_way = self.last.number if self.last and self.last.end is None else None
        self.history.note_terms(self.terms, event.at, under_way)

    def _roll_back(self, event: ev.RolledBack) -> None:
        """Forgets what the undone work led to. What was spent on it, and what it reached, still counts."""
        self.evidence_after[self.standing] = self.evidence
        self.evidence = self.evidence_after.get(event.iteration, Evidence())
        self.list_is_agents, self.review = False, None
        standing = self.standing = event.iteration
        for iteration in reversed(self.iterations):
            iteration.undone = iteration.number != standing
            standing = standing if iteration.undone else iteration.follows
        self.rollbacks.append(event)
        self.commit, self.fingerprint = event.commit, event.fingerprint
        self.user_commit, self.user_files = event.user_commit, dict(event.user_files)
        self.seen_trees, self.most_parts_done, self.streaks = {"", event.fingerprint}, {}, Streaks()
        self.checks, self.checked_commit, self.clean_checked_commit = {}, None, None
        self.end, self.pending, self.wait, self.paused = None, None, None, False
        self.stranded, self.rolled_back = False, True
        self.conversation += 1
        self._withdraw_left_out_warnings()

    def _withdraw_left_out_warnings(self) -> None:
        self.warnings = [text for text in self.warnings if not text.startswith((ev.LEFT_OUT, ev.RESCUE))]

    def _begin(self, event: ev.IterationStarted) -> None:
        if event.number > len(self.iterations):
            self.evidence_after[self.standing] = self.evidence
            self.iterations.append(IterationRecord(event.number, event.at, self.commit, self.standing))
        iteration = self.pending = self.iterations[-1]
        self.standing = len(self.iterations)
        self.history.note_iteration(event.number)
        if event.transcript:
            self.transcripts += 1
            iteration.transcripts.append(event.transcript)
        iteration.task, iteration.feedback = event.task, event.feedback
        iteration.end, iteration.commit, iteration.checks = None, None, {}
        self.notes_sent, self.clean_checked_commit = len(self.notes), None
        self.reopened = self.dirty_from_check = False
        self.review = None
        if not (self.stranded or self.listing.error):  # or else the marks could not be judged yet
            self.evidence = self.evidence.accepting(self.evidence.marked)
        if (claim := self.evidence.claim) and claim.review.approved:
            self.evidence = replace(self.evidence, claim=None)  # the user has asked for more
        self._note_tasks_done()

    def _checkpoint(self, event: ev.Checkpointed) -> None:
        if event.cause == "reopen":  # only marks in the list changed, so the checks need not run again
            self.checked_commit = event.commit if self.checked_commit == self.commit else None
            if self.current:
                self.current.commit = event.commit
        self.list_is_agents = bool(self.current) and (event.cause == "iteration" or not event.user_commit)
        self.commit, self.branch, self.fingerprint = event.commit, event.branch, event.fingerprint
        self.user_commit = event.user_commit or self.user_commit
        self.stranded, self.dirty_from_check, self.rolled_back = event.stranded, False, False
        self._withdraw_left_out_warnings()
        self.warnings += [note for note in event.notes if note not in self.warnings]
        iteration = self.last
        if event.cause != "iteration" or iteration is None:
            self.seen_trees.add(event.fingerprint)
            return
        iteration.commit = event.commit
        iteration.files += event.files
        iteration.restored += event.restored
        iteration.repairs += event.repairs
        iteration.notes = event.notes
        iteration.progressed = event.fingerprint not in self.seen_trees
        self._score(iteration)

    def _score(self, iteration: IterationRecord) -> None:
        streaks = self.streaks
        ending = iteration.end.ending if iteration.end else "cut"
        if ending != "cut":
            streaks.faults = 0
            streaks.refusals = streaks.refusals + 1 if ending == "refused" else 0
        if not iteration.counted:
            return
        self.seen_trees.add(self.fingerprint)
        self.more_wanted = self.more_wanted and ending != "finished"
        streaks.failures = streaks.failures + 1 if iteration.failed else 0
        if iteration.progressed:
            streaks.stalls = 0
        if not iteration.failed and ending != "stopped":
            del self.notes[: self.notes_sent]
            self.setup_reported = True
            streaks.stalls += not iteration.progressed
            if iteration.task:
                streaks.tries[iteration.task] += 1

    def _checked(self, event: ev.Checked) -> None:
        self.checks[event.stage], self.checking, self.dirty_from_check = event, None, False
        if event.artifacts:
            self.warnings = [text for text in self.warnings if not text.startswith(ev.NO_ARTIFACTS)]
        if event.stage == "clean":
            self.clean_checked_commit = self.commit
            self.checks.pop("holdout", None)
        elif event.stage == "setup":
            self.setup_reported = False
        elif event.stage in ("baseline", "iteration"):
            self.checked_commit = self.commit
            self.evidence = self.evidence.with_check(event, self.terms, self.standing)
        if self.current and event.stage in ("iteration", "clean", "holdout"):
            self.current.checks[event.stage] = event
        if event.stage in ("clean", "holdout"):
            claim, verdict = self.evidence.claim, self.clean_verdict
            approved = claim is not None and claim.commit == self.commit and bool(claim.review.approved)
            self._note_verified(bool(verdict and verdict.ok) and (approved or not self.terms.review_rounds))

    def _note_parts_done(self) -> None:
        """Resets a task's tries when more of its subtasks are done than ever before."""
        for task in self.listing.tasks or ():
            if task.parts_done > self.most_parts_done.get(task.id, 0):
                self.most_parts_done[task.id] = task.parts_done
                del self.streaks.tries[task.id]

    def _note_tasks_done(self) -> None:
        if self.current and (counts := self.task_counts):
            self.current.tasks_done = counts[0]


def begin(started: ev.Started) -> State:
    history = History([Period(started.terms, started.at)])
    return State(started.run_id, started.repo, started.terms, started.at, started.at, history)


def fold(events: Iterable[ev.Event]) -> State:
    stream = iter(events)
    first = next(stream, None)
    if not isinstance(first, ev.Started):
        raise ValueError("it does not begin with the run's start")
    state = begin(first)
    for event in stream:
        state.apply(event)
    return state
