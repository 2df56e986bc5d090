"""Tells when blocked tasks have one cause, such as a broken environment, so that trying more is no use.

A model words its reason anew each time, but keeps the name of what is broken. So reasons count as the same
if they share a telling word. A longer run of blocked tasks counts whatever they say.
"""

import re

from ralph_sandbox.core.state import State

FEWEST_TASKS = 3
MORE_IF_UNLIKE = 2

# They fit any obstacle, so they say nothing about which one it is.
_ANY_OBSTACLE = re.compile(
    r"the|and|but|for|not|any|are|was|has|have|its|this|that|with|without|from|which|because|until|before|yet"
    r"|there|can|cannot|could|does|must|unable|(?:need|requir|miss|block|wait|fail|implement|complet)\w*"
    r"|task|story|user|first|available|provided|\d+"
)


def common_blockage(state: State, max_stalls: int | None) -> str | None:
    """Why the run should stop, if task after task was parked as blocked and none was done in between."""
    if not max_stalls or not (state.pending and state.pending.end and state.pending.end.blocked):
        return None
    enough = max(FEWEST_TASKS, max_stalls)
    reasons = _latest_reasons(state)
    if len(reasons) >= enough and set.intersection(*map(_telling_words, reasons[:enough])):
        return f"{enough} tasks in a row are blocked, it seems by one cause: {reasons[0]}"
    if len(reasons) >= enough + MORE_IF_UNLIKE:
        return f"{len(reasons)} tasks in a row are blocked. The last: {reasons[0]}"
    return None


def _latest_reasons(state: State) -> list[str]:
    """One for each task, newest first, back to the last time that a task was done."""
    still_open = {task.id for task in state.listing.tasks or () if not task.done}
    reasons: dict[str, str] = {}
    for iteration in reversed(state.iterations):
        if iteration.task not in still_open or iteration.tasks_done != state.iterations[-1].tasks_done:
            break
        if iteration.end and iteration.end.blocked and iteration.task in state.streaks.parked:
            reasons.setdefault(iteration.task, iteration.end.blocked)
    return list(reasons.values())


def _telling_words(reason: str) -> set[str]:
    words = re.findall(r"\w{3,}", reason.casefold())
    return {word[:6] for word in words if not _ANY_OBSTACLE.fullmatch(word)}  # cut, to ignore endings
