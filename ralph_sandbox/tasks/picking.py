"""Narrows a task list to some of its tasks: those of `--task`, or a lane's own."""

import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import closest, join_first, one_line
from ralph_sandbox.tasks import order
from ralph_sandbox.tasks.model import Task, TaskList


def pick(path: str, tasks: TaskList, names: Sequence[str]) -> tuple[str, ...]:
    """Returns the ids of the tasks that the user named. Raises UsageError if they cannot be run alone."""
    parts = (part for name in names for part in _split(tasks, name.strip()))
    ids = tuple(dict.fromkeys(_find(path, tasks, part).id for part in parts))
    picked = only(path, tasks, ids).open
    if not picked:
        raise UsageError(f"Every task that --task names is already done in {path}.", "Name an open one.")
    left_out = {task.id for task in tasks.open} - {task.id for task in picked}
    needs = order.dependencies(tasks).needs
    for task in picked:
        if missing := [need for need in needs.get(task.id, ()) if need in left_out]:
            raise UsageError(
                f"{one_line(task.id)} depends on {join_first(missing, 5)}, which is still open.",
                f"Add --task {shlex.quote(one_line(missing[0]))}, or take the dependency out of {path}.",
            )
    return ids


def only(path: str, tasks: TaskList | None, ids: Collection[str]) -> TaskList:
    """The list in which only these tasks, and the boxes under them, are required."""
    present = tasks.tasks if tasks else ()
    picked = {_follow(path, present, key).id for key in ids}
    inside: set[int] = set()  # the lines of picked boxes, and of those under them
    narrowed = []
    for task in present:
        if task.line and (task.id in picked or task.parent in inside):
            inside.add(task.line)
        required = task.id in picked or (task.required and task.line in inside)
        narrowed.append(replace(task, required=required, comes_last=False))
    assert tasks
    return replace(tasks, tasks=tuple(narrowed), uncounted=())


def _follow(path: str, tasks: Sequence[Task], key: str) -> Task:
    """Finds a task again. A box's id is its text, to which agents like to add a remark as they tick it."""
    found = [task for task in tasks if task.id == key]
    found = found or [
        task for task in tasks if task.line and re.match(rf"{re.escape(key)}\s*[^\w\s]", task.id)
    ]
    if len(found) != 1:
        raise UsageError(
            f'The task "{one_line(key)}" was removed from {path}, or reworded.',
            "Put it back as it was, and mark it when it is done.",
        )
    return found[0]


def _split(tasks: TaskList, name: str) -> list[str]:
    """Reads `a,b` as two names, unless one task has all of it."""
    whole = any(name.casefold() in task.title.casefold() or name == task.id for task in tasks.tasks)
    return [name] if whole else [part.strip() for part in name.split(",") if part.strip()] or [name]


def _find(path: str, tasks: TaskList, name: str) -> Task:
    """The task with this id or title, or else the only one whose title begins with or holds these words."""
    wanted, words = name.casefold(), rf"(?<![\w.]){re.escape(name)}(?!\.?\w)"
    for matches in (
        [task for task in tasks.tasks if task.id == name],
        [task for task in tasks.tasks if wanted in (task.id.casefold(), task.title.casefold())],
        [task for task in tasks.tasks if task.line and re.match(rf"\W*{words}", task.title, re.IGNORECASE)],
        # In a list with ids, a number that is none of them is a mistake, and no part of a title.
        [task for task in tasks.tasks if not name.isdigit() and re.search(words, task.title, re.IGNORECASE)],
    ):
        if len(matches) == 1:
            return matches[0]
        if matches:
            titles = join_first([f'"{task.title}"' for task in matches], 3)
            raise UsageError(
                f"--task {one_line(name)} fits several tasks: {titles}.", "Give more of its text."
            )
    ids = [task.id for task in tasks.open]
    step = (
        f"Did you mean {close}?"
        if (close := closest(name, ids))
        else f"Open tasks: {join_first(ids, 8, '; ')}"
    )
    raise UsageError(f"{path} has no task {one_line(name)}.", one_line(step, 500))
