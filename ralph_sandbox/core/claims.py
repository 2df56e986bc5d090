"""Where the agent's claims stand: that a task is done, or that all the work is."""

from ralph_sandbox.core.events import IterationEnded, ReviewEnded
from ralph_sandbox.core.state import State
from ralph_sandbox.core.terms import Terms


def says_done(state: State) -> bool:
    """Whether the work is claimed to be done. The checks may still refuse the claim.

    With a task list, the list decides, whatever the agent promised; without one, the agent's promise does. A
    plan that has work outside its checkboxes needs both. No claim counts while some work is not on the
    branch, or while a later request of the user's is unanswered.
    """
    if state.listing.error or state.stranded or state.more_wanted:
        return False
    if (counts := state.task_counts) and (counts[0] < counts[1] or not state.listing.uncounted):
        return counts[0] == counts[1]
    end = pending_end(state)
    return end is not None and end.claim


def pending_end(state: State) -> IterationEnded | None:
    return state.pending.end if state.pending else None


def claim_passes_checks(state: State) -> bool:
    verdict = state.clean_verdict
    return says_done(state) and (not state.terms.verify or (verdict is not None and verdict.ok))


def claim_review(state: State) -> ReviewEnded | None:
    """The reviewer's verdict on the present commit. It is not asked twice about the same one."""
    claim = state.evidence.claim
    return claim.review if claim and claim.commit == state.commit else None


def unchecked_completion(terms: Terms) -> str:
    """Says what the completion of a run with no checks rests on."""
    word = "the word of the agent and the reviewer" if terms.review_rounds else "the agent's word only"
    return f"Completion is {word}: no --verify command was given."


def tasks_to_review(state: State) -> tuple[str, ...]:
    return state.evidence.marked if state.terms.review_rounds and _can_judge_marks(state) else ()


def tasks_to_reopen(state: State) -> tuple[tuple[str, ...], str] | None:
    """Tasks whose done marks do not stand, and the reason that they share.

    Only the agent's marks are judged, not those that the user commits. A task that the agent removes from the
    list as finished has no mark to take off, so only the final claim covers it.
    """
    evidence, rounds = state.evidence, state.terms.review_rounds
    if not _can_judge_marks(state):
        return None
    spent = {task for task in evidence.marked if 0 < rounds <= state.streaks.rejections[task]}
    if refused := sorted(evidence.rejected | spent):
        reason = evidence.reasons.get(refused[0], "")
        return tuple(task for task in refused if evidence.reasons.get(task, "") == reason), reason
    check = state.check if state.terms.verify and not state.terms.allow_red_build else None
    if evidence.marked and check and (breakage := evidence.breakage(check)):
        return evidence.marked, breakage
    return None


def _can_judge_marks(state: State) -> bool:
    checked = state.checked_commit == state.commit or not state.terms.verify
    return checked and not (state.stranded or state.listing.error)
