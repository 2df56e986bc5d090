"""Detects when several blocked tasks share one cause, such as a broken environment.

A model words its reason differently each time, but keeps the name of what is broken. So reasons count as the
same if they share a distinctive word. A longer series of blocked tasks stops the run whatever they say.
"""

import re

from ralph_sandbox.core.state import State

FEWEST_TASKS = 3
MORE_IF_UNLIKE = 2

# Words that appear in any reason, and so do not identify the obstacle. They are English, so reasons in
# another language match more easily.
_ANY_OBSTACLE = re.compile(
    r"the|and|but|for|not|any|are|was|has|have|its|this|that|with|without|from|which|because|until|before|yet"
    r"|there|can|cannot|could|does|must|unable|(?:need|requir|miss|block|wait|fail|implement|complet)\w*"
    r"|task|story|user|first|available|provided|\d+"
)


def common_blockage(state: State, max_stalls: int | None) -> str | None:
    """Why the run should stop, if task after task was parked as blocked and none was done in between."""
    if not (state.pending and state.pending.end and state.pending.end.blocked):
        return None
    return blockage_in(_latest_reasons(state), max_stalls)


def blockage_in(reasons: list[str], max_stalls: int | None) -> str | None:
    """The same, from the reasons of the tasks that were blocked in a row, newest first."""
    if not max_stalls:
        return None
    enough = max(FEWEST_TASKS, max_stalls)
    if len(reasons) >= enough and set.intersection(*map(_distinctive_words, reasons[:enough])):
        return f"{enough} tasks in a row are blocked, it seems by one cause: {reasons[0]}"
    if len(reasons) >= enough + MORE_IF_UNLIKE:
        return f"{len(reasons)} tasks in a row are blocked. The last: {reasons[0]}"
    return None


def _latest_reasons(state: State) -> list[str]:
    """The reason of each recently blocked task, newest first, since a task was last finished."""
    still_open = {task.id for task in state.listing.tasks or () if not task.done}
    reasons: dict[str, str] = {}
    for iteration in (each for each in reversed(state.iterations) if not each.undone):
        if iteration.task not in still_open or iteration.tasks_done != state.iterations[-1].tasks_done:
            break
        if iteration.end and iteration.end.blocked and iteration.task in state.streaks.parked:
            reasons.setdefault(iteration.task, iteration.end.blocked)
    return list(reasons.values())


def _distinctive_words(reason: str) -> set[str]:
    words = re.findall(r"\w{3,}", reason.casefold())
    return {word[:6] for word in words if not _ANY_OBSTACLE.fullmatch(word)}  # cut, to ignore endings
