"""Works out which tasks of a list can be worked on at the same time, and which of those should go first."""

import graphlib
import re
from collections.abc import Collection

from ralph_sandbox.tasks.model import Task, TaskList

_PARALLEL = re.compile(r"\[P\]")
# As in [P:api], [G2], [group 2] or (parallel group: api).
_GROUP = re.compile(
    r"\[P: ?(?P<a>[\w-]+)\]|\[G(?P<b>\d+)\]|[\[(](?i:(?:parallel[ _-])?group)[:= ] ?(?P<c>[\w-]+)[\])]"
)
_LABEL = r"[A-Z]+-?\d+[a-z]?"  # as in T012
_DEPENDS = re.compile(r"\b(?i:depends on|blocked by)\b:?(?P<labels>[^)\]\n]*)")


def states_order(tasks: TaskList) -> bool:
    """Whether the list says anything of which tasks depend on which."""
    boxes = (task for task in tasks.tasks if task.line)
    return tasks.has_dependency_keys or any(_is_marked(box) or _labels_needed(box) for box in boxes)


def ready(tasks: TaskList, parked: Collection[str] = ()) -> list[Task]:
    """The open tasks that wait for no other: by priority, then by the longest chain that waits for each.

    A box stands for the boxes under it too.
    """
    units, steps = _units(tasks), _steps(tasks)
    needs = {
        key: [need for need in wanted if need in units]
        for key, wanted in _needs(tasks, steps).items()
        if key in units
    }
    first_step = min((steps[key] for key in units), default=0)
    free = (task for key, task in units.items() if steps[key] == first_step and not needs[key])
    chains = dict.fromkeys(units, 1)
    for key in reversed(list(graphlib.TopologicalSorter(needs).static_order())):
        for need in needs[key]:
            chains[need] = max(chains[need], chains[key] + 1)
    return sorted((t for t in free if t.id not in parked), key=lambda task: (task.priority, -chains[task.id]))


def _units(tasks: TaskList) -> dict[str, Task]:
    """The open tasks that are not under an open box."""
    units: dict[str, Task] = {}
    covered: set[int] = set()
    for task in tasks.tasks:
        is_open = task.required and not task.done and not task.comes_last
        if is_open and task.parent not in covered:
            units[task.id] = task
        if task.line and (is_open or task.parent in covered):
            covered.add(task.line)
    return units


def _steps(tasks: TaskList) -> dict[str, int]:
    """Each task's step. No task begins before all of the earlier steps are done."""
    if not tasks.tasks[0].line:
        return {task.id: 0 if tasks.has_dependency_keys else task.phase for task in tasks.tasks}
    has_marks = any(map(_is_marked, tasks.tasks))
    steps: dict[str, int] = {}
    by_line: dict[int, int] = {}
    groups: dict[object, int] = {}
    previous, step = None, 0
    for task in tasks.tasks:
        if task.parent:
            own = by_line[task.parent]
        elif group := _GROUP.search(task.title):
            previous, step = None, step + 1
            own = groups.setdefault((task.section, group[group.lastindex or 0]), step)
        else:
            beside_others = bool(_PARALLEL.search(task.title)) if has_marks else not task.is_step
            step += not (beside_others and previous == task.section)
            own, previous = step, task.section if beside_others else None
        steps[task.id] = by_line[task.line] = own
    return steps


def _needs(tasks: TaskList, steps: dict[str, int]) -> dict[str, list[str]]:
    """Adds what a box says in words. Only a box above it counts, so there can be no cycle."""
    needs, labelled = {}, dict[str, str]()
    for task in tasks.tasks:
        named = (labelled[label] for label in _labels_needed(task) if label in labelled)
        needs[task.id] = [*task.needs, *(key for key in named if steps[key] <= steps[task.id])]
        if task.line and (label := re.match(rf"(?:\W|\[P\])*?({_LABEL})\b", task.title)):
            labelled[label[1]] = task.id
    return needs


def _labels_needed(task: Task) -> list[str]:
    said = _DEPENDS.finditer(f"{task.title}\n{task.detail}") if task.line else ()
    return [label for each in said for label in re.findall(_LABEL, each["labels"])]


def _is_marked(task: Task) -> bool:
    return bool(_PARALLEL.search(task.title) or _GROUP.search(task.title))
