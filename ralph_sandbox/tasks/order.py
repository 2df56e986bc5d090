"""Works out which tasks of a list can be worked on at the same time, and which of those should go first."""

import graphlib
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ralph_sandbox.core.text import one_line
from ralph_sandbox.tasks.model import Task, TaskList

_PARALLEL = re.compile(r"(?<![a-z_])\[P\]")  # but not a type's parameter, as in Generic[P]
# As in [P:api], [G2], [group 2] or (parallel group: api).
_GROUP = re.compile(
    r"(?<![a-z_])\[(?:P: ?(?P<a>[\w-]+)|G(?P<b>\d+))\]"
    r"|[\[(](?i:(?:parallel[ _-])?group[:= ] ?(?!by[\])]))(?P<c>[\w-]+)[\])]"
)
_LABEL = r"(?:[A-Z]+-?\d+[a-z]?|\d+(?:\.\d+)*)"  # as in T012 or 2.1
_NAMED = rf"(?:(?i:tasks?|steps?) ?)?#?{_LABEL}"
_OWN_LABEL = re.compile(rf"(?:\[P\]|\W)*?(?:(?i:task|step) ?)?({_LABEL})\b")
_DEPENDS = re.compile(
    rf"\b(?i:depends on|blocked by|dependenc(?:y|ies)(?=\W*:))[*_: ]*"
    rf"({_NAMED}(?:(?:[,&] ?|,? and | ){_NAMED})*)"
)


def without_order_marks(title: str) -> str:
    """A task's title for a commit's subject, without marks such as `[P]` or `[G1]`.

    A mark in round brackets stays, since it may be the user's own words, as in "(group chat)".
    """
    bare = _GROUP.sub(lambda mark: mark[0] if mark[0].startswith("(") else "", _PARALLEL.sub("", title))
    return " ".join(bare.split()) or title


@dataclass(frozen=True)
class Dependencies:
    """Among the open tasks. A box stands for the boxes under it too."""

    tasks: dict[str, Task]
    steps: dict[str, int]  # no task begins before all of the earlier steps are done
    needs: dict[str, list[str]]
    not_followed: list[str]  # what a box says that it depends on, where that cannot be followed


def states_order(tasks: TaskList) -> bool:
    """Whether the list says anything of which tasks depend on which."""
    boxes = (task for task in tasks.tasks if task.line)
    return tasks.has_dependency_keys or any(_is_marked(box) or _labels_needed(box) for box in boxes)


def ready(tasks: TaskList, parked: Collection[str] = ()) -> list[Task]:
    """The open tasks that wait for no other: by priority, then by the longest chain that waits for each."""
    found = dependencies(tasks)
    needs, first_step = found.needs, min(found.steps.values(), default=0)
    free = (task for key, task in found.tasks.items() if found.steps[key] == first_step and not needs[key])
    chains = dict.fromkeys(needs, 1)
    for key in reversed(list(graphlib.TopologicalSorter(needs).static_order())):
        for need in needs[key]:
            chains[need] = max(chains[need], chains[key] + 1)
    return sorted((t for t in free if t.id not in parked), key=lambda task: (task.priority, -chains[task.id]))


def dependencies(tasks: TaskList) -> Dependencies:
    unit_of, all_steps = _units(tasks), _steps(tasks)
    units = {task.id: task for task in tasks.tasks if unit_of.get(task.id) == task.id}
    needs = {key: [need for need in task.needs if need in units] for key, task in units.items()}
    found = Dependencies(units, {key: all_steps[key] for key in units}, needs, [])
    for task, label, needed, is_said in _named_needs(tasks):
        later, first = unit_of.get(task.id), needed and unit_of.get(needed.id)
        if later is None or (needed and first in (None, later)):
            continue  # one of them is done, or they share a lane
        if first and found.steps[first] <= found.steps[later] and not _leads_to(needs, first, later):
            needs[later].append(first)
        elif is_said:
            found.not_followed.append(f'"{one_line(task.title, 40)}" on {label}')
    return found


def _units(tasks: TaskList) -> dict[str, str]:
    """For each open task, the outermost open box that it is or lies in."""
    unit_of: dict[str, str] = {}
    by_line: dict[int, str] = {}
    for task in tasks.tasks:
        is_open = task.required and not task.done and not task.comes_last
        if unit := by_line.get(task.parent) or (task.id if is_open else None):
            if is_open:
                unit_of[task.id] = unit
            if task.line:
                by_line[task.line] = unit
    return unit_of


def _steps(tasks: TaskList) -> dict[str, int]:
    """Gives each task a step. Tasks with the same step may run side by side.

    In JSON a step is a phase, unless some task needs one of a later phase. In markdown with marks, it is the
    `[P]` neighbours of one section, a group within one section, or any other box alone. Without marks it is
    a section, but under a heading such as `Task 2` or `### 2.` each box is a step of its own.
    """
    if not tasks.tasks[0].line:
        phases = {task.id: task.phase for task in tasks.tasks}
        overruled = any(phases[need] > task.phase for task in tasks.tasks for need in task.needs)
        return dict.fromkeys(phases, 0) if overruled else phases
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


def _named_needs(tasks: TaskList) -> Iterator[tuple[Task, str, Task | None, bool]]:
    """Each box that needs another, that one's label and box, and whether it says so in words.

    Without words, 2.2 needs 2.1, and 2 needs its parts, since Kiro does not always indent them.
    """
    boxes = [task for task in tasks.tasks if task.line]
    labelled = {own[1]: task for task in reversed(boxes) if (own := _OWN_LABEL.match(task.title))}
    headings = {own[1] for task in boxes for title in task.section if (own := _OWN_LABEL.match(title))}
    for task in boxes:
        for label in _labels_needed(task):
            if label in labelled or label not in headings:  # sections run in order anyway
                yield task, label, labelled.get(label), True
    if not any(map(_is_marked, boxes)):
        for label, task in labelled.items():
            whole, dot, part = label.rpartition(".")
            if dot and (before := labelled.get(f"{whole}.{int(part) - 1}")):
                yield task, label, before, False
            if dot and whole in labelled:
                yield labelled[whole], label, task, False


def _leads_to(needs: dict[str, list[str]], start: str, goal: str) -> bool:
    seen, pending = {start}, [start]
    while pending and goal not in seen:
        new = set(needs[pending.pop()]) - seen
        seen |= new
        pending += new
    return goal in seen


def _labels_needed(task: Task) -> list[str]:
    said = _DEPENDS.finditer(f"{task.title}\n{task.detail}")
    return [label for each in said for label in re.findall(_LABEL, each[1])]


def _is_marked(task: Task) -> bool:
    return bool(_PARALLEL.search(task.title) or _GROUP.search(task.title))
