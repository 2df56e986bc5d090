"""Finds the open tasks that an edit removed from a list, and whether each was finished or dropped.

The Ralph Playbook's prompt has the agent remove what it finishes. So a removed box is not reopened, as a
removed JSON story is: it counts as finished, or the user is warned.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import islice

from ralph_sandbox.tasks.model import Task

# A reworded task is looked for under this many of its rarest words, and among this many tasks for each.
# That keeps the work linear.
RARE_WORDS, CANDIDATES = 4, 10

_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")  # Chinese and Japanese have no spaces


@dataclass(frozen=True)
class RemovedTasks:
    """The titles of the open tasks that left the list."""

    finished: list[str]
    dropped: list[str]


def removed_tasks(
    before: Sequence[Task], after: Sequence[Task], worked_on: str | None = None
) -> RemovedTasks:
    """Compare two versions of a list. Some prompts have the agent remove finished tasks, not tick them.

    `worked_on` is the id of the task that the agent was given, if it also changed other files.
    """
    old = [task for task in before if task.required or task.done]
    new = [task for task in after if task.required or task.done]
    # Pair old and new tasks one to one, so that one ticked box does not cover all boxes with its title.
    for key in (lambda task: (task.section, _name(task)), _name):
        # Of equal boxes the agent is given the first, so pair from the end, where they are likely unchanged.
        old, new = _unpaired(old[::-1], new[::-1], key, same_state=True)
        old, new = _unpaired(old[::-1], new[::-1], key, same_state=False)
    gone = _not_reworded([task for task in old if not task.done], new)
    optional = {_name(task) for task in after if not task.required}
    finished = _finished_ids(worked_on, before, [task for task in gone if _name(task) not in optional])
    return RemovedTasks(
        [task.title for task in gone if task.id in finished],
        [task.title for task in gone if task.id not in finished],
    )


def _name(task: Task) -> str:
    """A story's id, or a box's title without the number that distinguishes boxes with equal titles."""
    return task.id.partition("\t")[0]


def _unpaired(
    old: list[Task], new: list[Task], key: Callable[[Task], Hashable], same_state: bool
) -> tuple[list[Task], list[Task]]:
    waiting: dict[Hashable, deque[Task]] = defaultdict(deque)
    for task in new:
        waiting[key(task), same_state and task.done].append(task)
    left = []
    for task in old:
        if partners := waiting[key(task), same_state and task.done]:
            partners.popleft()
        else:
            left.append(task)
    return left, [task for tasks in waiting.values() for task in tasks]


def _not_reworded(old: list[Task], new: list[Task]) -> list[Task]:
    """The old tasks with no reworded match in `new`. A match shares most words of the shorter title."""
    unclaimed = dict(enumerate(_words(task) for task in new))
    holders: dict[str, deque[int]] = defaultdict(deque)
    for index, words in unclaimed.items():
        for word in words:
            holders[word].append(index)
    left = []
    for task in old:
        words, shares = _words(task), {}
        for word in sorted(words & holders.keys(), key=lambda word: (len(holders[word]), word))[:RARE_WORDS]:
            while holders[word] and holders[word][0] not in unclaimed:
                holders[word].popleft()
            for index in filter(unclaimed.__contains__, islice(holders[word], CANDIDATES)):
                shares[index] = len(words & unclaimed[index]) / min(len(words), len(unclaimed[index]))
        if max(shares.values(), default=0) > 0.5:
            del unclaimed[max(shares, key=shares.__getitem__)]
        else:
            left.append(task)
    return left


def _words(task: Task) -> set[str]:
    return set(_WORD.findall(task.title.casefold()))


def _finished_ids(given: str | None, before: Sequence[Task], gone: list[Task]) -> set[str]:
    """The ids of the given task and the boxes under it, or of its whole section if that is one item."""
    task = next((task for task in gone if task.id == given), None)
    if task is None:
        return set()
    lines, ids = {task.line}, {task.id}
    for other in before:
        if other.parent and other.parent in lines:
            lines.add(other.line)
            ids.add(other.id)
    still_open = {other.id for other in before if other.required and not other.done}
    section = {other.id for other in before if other.section == task.section} & still_open
    # A removed section does not count as finished if it held the last open tasks: that would end the run.
    if task.section_is_item and section < still_open and section <= {other.id for other in gone}:
        ids |= section
    return ids & {other.id for other in gone}
