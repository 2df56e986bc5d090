"""The loop's logic, as a pure function from a run's state to its next step.

The order of the rules in `decide` matters: done marks are judged before completion, completion before any
limit, and a task is parked before the run is called stalled.
"""

from dataclasses import dataclass

from ralph_sandbox.core.blockage import common_blockage
from ralph_sandbox.core.claims import (
    claim_passes_checks,
    claim_review,
    pending_end,
    says_done,
    tasks_to_reopen,
    tasks_to_review,
    unchecked_completion,
)
from ralph_sandbox.core.events import IterationEnded, Outcome, ReviewEnded, Stage
from ralph_sandbox.core.evidence import findings_text
from ralph_sandbox.core.state import State
from ralph_sandbox.core.text import counted, one_line
from ralph_sandbox.core.units import format_cost, format_count, format_duration

MAX_FAILURES = 3
MAX_FAULTS = 3
TRIES_PER_TASK = 3
MAX_REASON = 1500  # characters
FIRST_BACKOFF, LONGEST_BACKOFF = 2.0, 300.0
# Seconds to wait for a subscription's limit when the service does not say when it lifts. That takes hours.
UNSTATED_RESET = 900.0

# Kinds of model failure that end the run, and those that it waits out.
FATAL = {
    "rejected_key": "The model service rejected the key. Set a valid one, or log in again, then resume.",
    "no_credit": "The account has no credit left. Add some, then resume.",
    "forbidden": (
        "The model service does not let this key make the agent's calls. "
        "Check the key's permissions or choose another --model, then resume."
    ),
    "unknown_model": (
        "The model service answered 404. If its address is right, it does not know the agent's model. "
        "Resume with another --model."
    ),
    "bad_address": (
        "No model call has got through. "
        "Check the service's address, such as ANTHROPIC_BASE_URL, and the proxy and extra_ca settings, "
        "then resume."
    ),
}
WAITS = {
    "usage_limit": "the plan's usage limit is reached",
    "overage": "further calls would be paid overage (--allow-overage accepts that)",
    "rate_limit": "the model service is limiting the request rate",
    "server_error": "the model service is failing or overloaded",
    "unreachable": "the connection to the model service failed",
}


@dataclass(frozen=True)
class Iterate:
    number: int
    task: str | None


@dataclass(frozen=True)
class Check:
    stage: Stage


@dataclass(frozen=True)
class Reopen:
    tasks: tuple[str, ...]
    reason: str


@dataclass(frozen=True)
class Review:
    tasks: tuple[str, ...] = ()  # none: the final claim


@dataclass(frozen=True)
class Wait:
    until: float
    reason: str


@dataclass(frozen=True)
class Pause:
    pass


@dataclass(frozen=True)
class Ask:
    question: str


@dataclass(frozen=True)
class Park:
    """Set a task aside for the rest of the run, so that the others get their turn."""

    task: str
    reason: str


@dataclass(frozen=True)
class UseLanes:
    """Hand the ready tasks to lanes. `decide_lanes` takes over until none is left."""


@dataclass(frozen=True)
class Stop:
    outcome: Outcome
    reason: str


Action = Iterate | Check | Reopen | Review | Wait | Pause | Ask | Park | UseLanes | Stop
CANCELLED = Stop("cancelled", "The work so far is kept.")
BROKEN = Stop("failed", f"The engine or the gateway broke {MAX_FAULTS} times in a row.")


def decide(state: State, now: float) -> Action:
    """Returns the next step. The run must have its workspace, and its last iteration a checkpoint."""
    if state.request == "cancel_now":
        return CANCELLED
    if state.streaks.faults >= MAX_FAULTS:
        return BROKEN
    may_check = says_done(state) or not state.out_of_time(now)  # a claim is checked even after the deadline
    return (
        (_due_check(state) if may_check else None)
        or (Reopen(*refused) if (refused := tasks_to_reopen(state)) else None)
        or _completion(state)
        or (CANCELLED if state.request == "cancel" else None)
        or _failure(state)
        or _review(state, now)
        or _parking(state)
        or (_lanes(state) if state.lanes.moving else None)  # landing finished work costs nothing
        or _dead_end(state)
        or spending_limit(state, now)
        or iteration_limit(state)
        or (Pause() if state.request == "pause" else None)
        or _question(state)
        or _delay(state, pending_end(state), now)
        or _lanes(state)
        or Iterate(state.next_number, state.listing.next)
    )


def _due_check(state: State) -> Check | None:
    if state.terms.setup and "setup" not in state.checks:
        return Check("setup")
    if not state.terms.verify:
        return None
    if state.check is None or state.checked_commit != state.commit:
        return Check("iteration" if state.current else "baseline")
    if not says_done(state) or state.terms.in_lane:  # the queue checks a lane's work on a clean checkout
        return None
    if not state.check.ok:
        # An iteration with no commit may still have mended something that git ignores, such as a dependency.
        unchecked = state.pending is not None and "iteration" not in state.pending.checks
        return Check("iteration") if unchecked else None
    return Check("clean") if state.clean_verdict is None and not tasks_to_review(state) else None


def _completion(state: State) -> Stop | None:
    terms, review = state.terms, claim_review(state)
    if terms.in_lane:
        judged = not tasks_to_review(state) and (state.checked_commit == state.commit or not terms.verify)
        return Stop("completed", "Its task is done.") if says_done(state) and judged else None
    if not claim_passes_checks(state) or (terms.review_rounds and not (review and review.approved)):
        return None
    if terms.mode != "build":
        return Stop("completed", "The task list is written.")
    if terms.verify:
        return Stop("completed", "The checks pass on a clean checkout.")
    return Stop("completed", unchecked_completion(terms))


def _review(state: State, now: float) -> Review | Wait | Pause | Stop | None:
    """A review that is due, or what must come before it. It is no iteration, but it takes time and money."""
    tasks = tasks_to_review(state)
    final = state.terms.review_rounds and claim_passes_checks(state) and not claim_review(state)
    if not (tasks or final):
        return None
    end = state.review.end if state.review else None
    if end and end.trouble in FATAL:
        return Stop("failed", f"In the review: {FATAL[end.trouble]} It said: {end.trouble_message}")
    if end and state.streaks.reviews_without_verdict >= MAX_FAILURES:
        cause = f"The reviewer gave no verdict {MAX_FAILURES} times in a row. The last: {end.message}"
        return Stop("failed", f"{cause.rstrip('.')}. Resume, if need be with --review-model or --no-review.")
    return (
        spending_limit(state, now)
        or (Pause() if state.request == "pause" else None)
        or _delay(state, end, now)
        or Review(tasks)
    )


def _failure(state: State) -> Stop | None:
    end = pending_end(state)
    if end and end.trouble in FATAL:
        return Stop("failed", f"{FATAL[end.trouble]} It said: {end.trouble_message}")
    if end and state.streaks.failures >= MAX_FAILURES:
        return Stop("failed", f"{MAX_FAILURES} iterations in a row failed. The last: {end.message}")
    return None


def _parking(state: State) -> Park | None:
    end, reasons, rounds = pending_end(state), state.evidence.reasons, state.terms.review_rounds
    for key, count in state.streaks.rejections.items():
        if key and key in reasons and 0 < rounds <= count and key not in state.streaks.parked:
            return Park(key, one_line(f"refused in {counted(count, 'review')}. {reasons[key]}", MAX_REASON))
    task = state.task(state.pending.task) if state.pending else None
    if end is None or task is None or task.done or task.id in state.streaks.parked or state.listing.error:
        return None
    if end.blocked:
        return Park(task.id, end.blocked)
    if state.streaks.tries[task.id] >= TRIES_PER_TASK:
        why = f". It was reopened. {reasons[task.id]}" if task.id in reasons else ""
        return Park(task.id, one_line(f"still open after {TRIES_PER_TASK} iterations{why}", MAX_REASON))
    return None


def _dead_end(state: State) -> Stop | None:
    max_stalls = state.terms.limits.max_stalls
    parked, end = state.streaks.parked, pending_end(state)
    still_open = [(task, why) for key, why in parked.items() if (task := state.task(key)) and not task.done]
    if still_open and state.listing.next is None and not state.listing.error and not says_done(state):
        titles: dict[str, list[str]] = {}
        for task, why in still_open:
            titles.setdefault(why, []).append(f'"{task.title}"')
        reasons = "; ".join(f"{', '.join(names)}: {why}" for why, names in titles.items())
        return Stop("blocked", f"Every open task is parked, or depends on one that is. {reasons}")
    refusals, claim = state.streaks.rejections[None], state.evidence.claim
    if claim and not claim.review.approved and 0 < state.terms.review_rounds <= refusals:
        found = one_line(findings_text([finding.text for finding in claim.review.findings]), MAX_REASON)
        return Stop(
            "blocked", f"The claim of completion was refused in {counted(refusals, 'review')}. {found}"
        )
    if end and end.blocked and state.pending and state.pending.task not in parked:
        return Stop("blocked", f"The agent says that it is blocked: {end.blocked}")
    if state.listing.next and (cause := common_blockage(state, max_stalls)):
        return blocked_by(cause)
    if max_stalls and state.streaks.stalls >= max_stalls:
        return Stop("stalled", f"{state.streaks.stalls} iterations in a row changed nothing new.")
    return None


def blocked_by(cause: str) -> Stop:
    return Stop("blocked", f"{cause.rstrip('.')}. To try the other tasks anyway: resume --max-stalls 0")


def spending_limit(state: State, now: float) -> Stop | None:
    limits = state.terms.limits
    if limits.max_cost is not None and state.spend.reaches(limits.max_cost):
        return Stop("max_cost", f"The budget of {format_cost(limits.max_cost)} is spent.")
    if limits.max_tokens is not None and state.spend.tokens >= limits.max_tokens:
        return Stop("max_tokens", f"The budget of {format_count(limits.max_tokens)} tokens is spent.")
    if limits.max_time is not None and state.out_of_time(now):
        return Stop("max_time", f"The time limit of {format_duration(limits.max_time)} is reached.")
    return None


def iteration_limit(state: State) -> Stop | None:
    limits = state.terms.limits
    if limits.max_iterations is not None and state.used_iterations >= limits.max_iterations:
        return Stop("max_iterations", f"The limit on iterations ({limits.max_iterations}) is reached.")
    return None


def _lanes(state: State) -> UseLanes | None:
    # An iteration that was cut is repeated first, since it has the next number.
    is_clear = state.next_number > len(state.iterations) and not (state.listing.error or state.stranded)
    return UseLanes() if is_clear and (state.listing.ready or state.lanes.open) else None


def _question(state: State) -> Ask | None:
    end = pending_end(state)
    return Ask(end.question) if end and end.question else None


def _delay(state: State, end: IterationEnded | ReviewEnded | None, now: float) -> Wait | Stop | None:
    if end is None or end.trouble not in WAITS or state.waited:
        return None
    backoff = min(FIRST_BACKOFF * 2 ** min(max(state.streaks.refusals - 1, 0), 10), LONGEST_BACKOFF)
    unstated = UNSTATED_RESET if end.trouble in ("usage_limit", "overage") else 0.0
    until = max(end.at + backoff, end.retry_at or end.at + unstated)
    reason = WAITS[end.trouble]
    max_time = state.terms.limits.max_time
    if max_time is not None and state.elapsed(now) + until - now >= max_time:
        wait = format_duration(max(until - now, 0))
        return Stop("max_time", f"A wait of {wait} would outlast the time limit: {reason}.")
    return Wait(until, reason)
