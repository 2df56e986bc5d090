"""Applies the events about the work itself: iterations, checkpoints, checks, reviews and rollbacks."""

from dataclasses import replace

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.claims import claim_review
from ralph_sandbox.core.evidence import Evidence, reasons_by_task
from ralph_sandbox.core.state import State
from ralph_sandbox.core.tallies import IterationRecord, ReviewRecord, Streaks


def apply_to_work(state: State, event: ev.Event) -> None:
    match event:
        case ev.Seeded():
            state.seed, state.branch = event, event.branch
            state.commit = state.user_commit = event.base
        case ev.Inherited():
            reasons = {event.task: event.reason} if event.reason else {}
            state.evidence = replace(state.evidence, reasons=reasons, approved_commit=event.tip)
            state.checked_commit = event.base
        case ev.Listed():
            by_agent = state.list_is_agents and state.listed_path == state.terms.tasks_path
            state.evidence = state.evidence.with_list(state.listing, event, by_agent)
            state.listing, state.listed_path = event, state.terms.tasks_path
            if not state.iterations:
                state.done_at_start = frozenset(task.id for task in event.tasks or () if task.done)
            _note_parts_done(state)
            _note_tasks_done(state)
        case ev.IterationStarted():
            _begin(state, event)
        case ev.IterationEnded() if state.last:
            state.last.end, state.wait, state.waited = event, None, False
            state.conversation += event.ending == "context_full"
        case ev.Checkpointed():
            _checkpoint(state, event)
        case ev.RolledBack():
            _roll_back(state, event)
        case ev.CheckStarted():
            state.transcripts += bool(event.transcript)
            state.checking, state.dirty_from_check = event, event.stage in ("baseline", "iteration")
        case ev.Checked():
            _checked(state, event)
        case ev.Parked():
            state.streaks.parked[event.task] = event.reason
            state.streaks.stalls = 0


def apply_to_reviews(state: State, event: ev.Event) -> None:
    match event:
        case ev.Reopened():
            reasons = dict.fromkeys(event.task_ids, event.reason)
            state.evidence = replace(state.evidence, reasons={**state.evidence.reasons, **reasons})
            if state.current:
                state.current.reopenings.append(event)
        case ev.ReviewStarted():
            state.review = ReviewRecord(event)
            state.transcripts += 1
            if state.current:
                state.current.reviews.append(state.review)
        case ev.ReviewEnded() if state.review:
            state.review.end, state.wait, state.waited = event, None, False
            _score_review(state, state.review.start, event)


def _begin(state: State, event: ev.IterationStarted) -> None:
    if event.number > len(state.iterations):
        state.evidence_after[state.standing] = state.evidence
        state.iterations.append(IterationRecord(event.number, event.at, state.commit, state.standing))
    iteration = state.pending = state.iterations[-1]
    state.standing = len(state.iterations)
    state.history.note_iteration(event.number)
    if event.transcript:
        state.transcripts += 1
        iteration.transcripts.append(event.transcript)
    iteration.task, iteration.feedback = event.task, event.feedback
    iteration.end, iteration.commit, iteration.checks = None, None, {}
    state.notes_sent, state.clean_checked_commit = len(state.notes), None
    state.reopened = state.dirty_from_check = False
    state.review = None
    if not (state.stranded or state.listing.error):  # or else the marks could not be judged yet
        state.evidence = state.evidence.accepting(state.evidence.marked)
    if (claim := state.evidence.claim) and claim.review.approved:
        state.evidence = replace(state.evidence, claim=None)  # the user has asked for more
    _note_tasks_done(state)


def _checkpoint(state: State, event: ev.Checkpointed) -> None:
    if event.cause == "reopen":  # only marks in the list changed, so the checks need not run again
        state.checked_commit = event.commit if state.checked_commit == state.commit else None
        if state.current:
            state.current.commit = event.commit
    state.list_is_agents = bool(state.current) and (event.cause == "iteration" or not event.user_commit)
    state.commit, state.branch, state.fingerprint = event.commit, event.branch, event.fingerprint
    state.user_commit = event.user_commit or state.user_commit
    state.stranded, state.dirty_from_check, state.stale_workspace = event.stranded, False, False
    _withdraw_left_out_warnings(state)
    state.warnings += [note for note in event.notes if note not in state.warnings]
    iteration = state.last
    if event.cause != "iteration" or iteration is None:
        state.seen_trees.add(event.fingerprint)
        return
    if state.terms.in_lane and event.files and (setup := state.checks.get("setup")) and not setup.ok:
        del state.checks["setup"]  # it may have failed on a conflict in a manifest, which is now settled
    iteration.commit = event.commit
    iteration.files += event.files
    iteration.restored += event.restored
    iteration.repairs += event.repairs
    iteration.notes = event.notes
    iteration.progressed = event.fingerprint not in state.seen_trees
    _score(state, iteration)


def _score(state: State, iteration: IterationRecord) -> None:
    streaks = state.streaks
    ending = iteration.end.ending if iteration.end else "cut"
    if ending != "cut":
        streaks.faults = 0
        streaks.refusals = streaks.refusals + 1 if ending == "refused" else 0
    if not iteration.counted:
        return
    state.seen_trees.add(state.fingerprint)
    state.more_wanted = state.more_wanted and ending != "finished"
    streaks.failures = streaks.failures + 1 if iteration.failed else 0
    if iteration.progressed:
        streaks.stalls = 0
    if not iteration.failed and ending != "stopped":
        del state.notes[: state.notes_sent]
        state.setup_reported = True
        streaks.stalls += not iteration.progressed
        if iteration.task:
            streaks.tries[iteration.task] += 1


def _checked(state: State, event: ev.Checked) -> None:
    state.checks[event.stage], state.checking, state.dirty_from_check = event, None, False
    if event.artifacts:
        state.warnings = [text for text in state.warnings if not text.startswith(ev.NO_ARTIFACTS)]
    if event.stage == "clean":
        state.clean_checked_commit = state.commit
        state.checks.pop("holdout", None)
    elif event.stage == "setup":
        state.setup_reported = False
        if event.ok and state.has_lanes:  # the queue runs it too, and a merge may not break it
            passed = state.evidence.passed_commands | {event.command}
            state.evidence = replace(state.evidence, passed_commands=passed)
    elif event.stage in ("baseline", "iteration"):
        state.checked_commit = state.commit
        state.evidence = state.evidence.with_check(event, state.terms, state.standing)
    if state.current and event.stage in ("iteration", "clean", "holdout"):
        state.current.checks[event.stage] = event
    if event.stage in ("clean", "holdout"):
        review, verdict = claim_review(state), state.clean_verdict
        approved = bool(review and review.approved)
        _note_verified(state, bool(verdict and verdict.ok) and (approved or not state.terms.review_rounds))


def _score_review(state: State, start: ev.ReviewStarted, end: ev.ReviewEnded) -> None:
    streaks = state.streaks
    streaks.refusals = streaks.refusals + 1 if end.ending == "refused" else 0
    if end.approved is None:
        streaks.reviews_without_verdict += end.ending not in ("refused", "stopped")
        return
    streaks.reviews_without_verdict = 0
    state.evidence = state.evidence.with_review(start, end)
    for task in reasons_by_task(start, end):
        streaks.rejections[task] += 1
        del streaks.tries[task]  # from here on, the rounds of review bound it
    if not start.task_ids:
        streaks.rejections[None] += not end.approved
        _note_verified(state, end.approved and bool(state.terms.verify))


def _note_verified(state: State, verified: bool) -> None:
    if state.current:
        state.current.verified = verified


def _roll_back(state: State, event: ev.RolledBack) -> None:
    """Forgets what the undone work led to. What was spent on it, and what it reached, still counts."""
    state.evidence_after[state.standing] = state.evidence
    state.evidence = state.evidence_after.get(event.iteration, Evidence())
    state.list_is_agents, state.review = False, None
    standing = state.standing = event.iteration
    for iteration in reversed(state.iterations):
        iteration.undone = iteration.number != standing
        standing = standing if iteration.undone else iteration.follows
    state.rollbacks.append(event)
    state.commit, state.fingerprint = event.commit, event.fingerprint
    state.user_commit, state.user_files = event.user_commit, dict(event.user_files)
    state.seen_trees, state.most_parts_done, state.streaks = {"", event.fingerprint}, {}, Streaks()
    state.checks, state.checked_commit, state.clean_checked_commit = {}, None, None
    state.end, state.pending, state.wait, state.paused = None, None, None, False
    state.stranded, state.stale_workspace = False, True
    state.conversation += 1
    _withdraw_left_out_warnings(state)


def _withdraw_left_out_warnings(state: State) -> None:
    state.warnings = [text for text in state.warnings if not text.startswith((ev.LEFT_OUT, ev.RESCUE))]


def _note_parts_done(state: State) -> None:
    """Resets a task's tries when more of its subtasks are done than ever before."""
    for task in state.listing.tasks or ():
        if task.parts_done > state.most_parts_done.get(task.id, 0):
            state.most_parts_done[task.id] = task.parts_done
            del state.streaks.tries[task.id]


def _note_tasks_done(state: State) -> None:
    if state.current and (counts := state.task_counts):
        state.current.tasks_done = counts[0]
