"""Builds a run's state by applying its journal's events one by one."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.evidence import check_rules
from ralph_sandbox.core.fold_lanes import apply_to_all_lanes, apply_to_lane
from ralph_sandbox.core.fold_work import apply_to_reviews, apply_to_work
from ralph_sandbox.core.history import PAUSE, History, Period
from ralph_sandbox.core.state import State
from ralph_sandbox.core.tallies import IterationRecord, Streaks

DENIED_PER_ITERATION = 10
HOUR = 3600.0
# The run may have had no controller before one of these, so the time since the last event does not count.
_AFTER_A_STOP = (ev.Resumed, ev.RolledBack, ev.Published)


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
        apply(state, event)
    return state


def apply(state: State, event: ev.Event) -> None:
    if isinstance(event, ev.ClockStepped):
        _follow_clock(state, event.seconds)
    if isinstance(event, _AFTER_A_STOP):
        state.history.note_wait(None, state.updated_at)
    else:
        state.active_seconds = state.elapsed(event.at)
    state.updated_at = event.at
    if event.lane:
        apply_to_lane(state, event)
    else:
        _apply_to_run(state, event)
        apply_to_notes(state, event)
        apply_to_work(state, event)
        apply_to_reviews(state, event)
        apply_to_all_lanes(state, event)
    _apply_to_totals(state, event)
    state.history.note_wait(PAUSE if state.paused else state.wait.reason if state.wait else None, event.at)


def apply_to_notes(state: State, event: ev.Event) -> None:
    match event:
        case ev.Requested(request="steer") | ev.NoteKept():
            # A kept note also waits to be heard once, so that it too reopens a completed run.
            state.notes.append(event.note)
            state.all_notes = (*state.all_notes, event.note)
            state.more_wanted = state.more_wanted or state.reopened
            if isinstance(event, ev.NoteKept) and event.note not in state.kept_notes:
                state.kept_notes.append(event.note)
        case ev.NoteDropped():
            state.notes_sent -= state.notes[: state.notes_sent].count(event.note)
            state.notes = [note for note in state.notes if note != event.note]
            state.kept_notes = [note for note in state.kept_notes if note != event.note]
            state.all_notes = tuple(note for note in state.all_notes if note != event.note)
            state.more_wanted = state.more_wanted and (bool(state.notes) or state.new_prompt)


def _follow_clock(state: State, step: float) -> None:
    """Shifts the stored times after the clock was set, so that durations stay true."""
    state.updated_at += step
    state.recent_calls = deque(at + step for at in state.recent_calls)
    if state.last and state.last.end is None:
        state.last.started_at += step


def _apply_to_run(state: State, event: ev.Event) -> None:
    match event:
        case ev.Resumed():
            _resume(state, event)
        case ev.LimitsRaised():
            _raise_limits(state, event)
        case ev.Published():
            earlier = state.published
            state.published = event if event.commit or not earlier else replace(earlier, error=event.error)
        case ev.Requested(request="steer"):
            pass
        case ev.Requested(request="cancel_now"):
            state.request = "cancel_now"
        case ev.Requested() if state.request not in ("cancel", "cancel_now"):
            state.request = None if event.request == "continue" else event.request
        case ev.Waiting():
            state.wait = event
        case ev.Paused():
            state.paused, state.wait = True, None
        case ev.Continued():
            state.waited = state.waited or state.wait is not None
            state.paused, state.wait = False, None
        case ev.Answered():
            state.interview.append((event.question, event.answer))
            state.pending = None
        case ev.Faulted():
            state.streaks.faults += not event.silence
            state.checking = state.review = None
            if state.dirty_from_check:
                state.checks.pop("setup", None)  # the workspace is made anew
        case ev.Warned() if event.text not in state.warnings:
            state.warnings.append(event.text)
        case ev.Ended():
            state.end, state.wait, state.paused, state.checking = event, None, False, None
            state.review = state.review if state.review and state.review.end else None


def _apply_to_totals(state: State, event: ev.Event) -> None:
    lane = state.lanes.all.get(event.lane)
    iteration, review = (lane.work, lane.review) if lane else (state.last, state.reviewing)
    match event:
        case ev.Activity():
            state.activity.append(event)
            if event.kind == "compacted" and iteration and not review:
                iteration.compacted = True
        case ev.ModelCalled():
            state.spend.add(event)
            state.history.periods[-1].calls += 1
            if lane:
                lane.spend.add(event)
            if review:
                review.spend.add(event)
                state.review_spend.add(event)
            elif iteration:
                iteration.spend.add(event)
            state.wait, state.reached_model = None, True
            state.recent_calls.append(event.at)
            while state.recent_calls[0] < event.at - HOUR:
                state.recent_calls.popleft()
        case ev.NetworkDecided() | ev.Transferred() | ev.ModelTransferred():
            state.network.add(event)
            state.history.periods[-1].network.add(event)
            if isinstance(event, ev.NetworkDecided) and iteration and not (event.allowed or review):
                _note_denial(iteration, event)


def _resume(state: State, event: ev.Resumed) -> None:
    terms, ending = event.terms, state.pending and state.pending.end
    if ending and (ending.ending == "refused" or (state.end and (ending.blocked or ending.trouble))):
        state.pending = None  # by resuming, the user asks to try again
    if state.end:
        state.streaks, state.reopened = Streaks(), True
    reviewers = {(each.reviewer, each.review_prompt) for each in (terms, state.terms)}
    if (claim := state.evidence.claim) and (len(reviewers) > 1 or (state.end and not claim.review.approved)):
        state.evidence = replace(state.evidence, claim=replace(claim, commit=""))  # it is judged again
    state.new_prompt = event.new_prompt or (state.new_prompt and state.more_wanted)
    state.more_wanted = state.more_wanted or event.new_prompt or (state.reopened and bool(state.notes))
    state.checks.pop("setup", None)  # what it installed went with the run's volumes
    state.repo = event.repo or state.repo
    state.user_files |= event.user_files
    # This controller warns again if any edit is still unused.
    state.warnings = [text for text in state.warnings if not text.endswith(ev.REFRESH_HINT)]
    rules = [(*check_rules(each), each.allow_lost_tests, each.policy) for each in (terms, state.terms)]
    if event.refreshed is not None or rules[0] != rules[1]:
        state.checked_commit = None
    if state.last and terms.policy != state.terms.policy:
        state.last.denied.clear()
    state.streaks.faults, state.reached_model, state.review = 0, False, None
    state.terms, state.raised, state.waited, state.clean_checked_commit = terms, {}, True, None
    state.history.note_terms(terms, event.at, None)
    state.end, state.request, state.wait, state.paused, state.checking = None, None, None, False, None


def _raise_limits(state: State, event: ev.LimitsRaised) -> None:
    ceilings = state.terms.ceilings
    raised: dict[str, Any] = {name: min(to, ceilings.get(name, to)) for name, to in event.raised.items()}
    state.raised |= raised
    state.terms = replace(state.terms, limits=replace(state.terms.limits, **raised))
    under_way = state.last.number if state.last and state.last.end is None else None
    state.history.note_terms(state.terms, event.at, under_way)


def _note_denial(iteration: IterationRecord, event: ev.NetworkDecided) -> None:
    """Keeps it for the next iteration's feedback, which must not make a read-only host sound closed."""
    kinds = {"read_only": "a write to ", "outside_paths": "a path on "}
    if len(iteration.denied) < DENIED_PER_ITERATION:
        iteration.denied.add(kinds.get(event.verdict, "") + event.host)
