"""Turns a JSON task list of any dialect into tasks. `vocabulary` has the dialects' words.

Subtasks are not counted. The agent is given them with their task, whose own state decides whether it is done.
"""

import graphlib
import json
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import one_line, plain
from ralph_sandbox.tasks import items, json_rewrite, outline
from ralph_sandbox.tasks.located_json import Object
from ralph_sandbox.tasks.model import Task, TaskList
from ralph_sandbox.tasks.outline import DEFAULT_TAG, Array, Node, Outline, walk
from ralph_sandbox.tasks.vocabulary import Role, TaskState, keys_for, role_of, status_of

MAX_DETAIL = 8000
MAX_DEPENDENCIES = 200_000  # a phase that needs a phase multiplies them


@dataclass(frozen=True)
class _Story:
    id: str
    node: Node
    groups: tuple[Object, ...]  # the phases around it, whose dependencies and priority it shares

    @property
    def scopes(self) -> tuple[Object, ...]:
        return (*self.groups, self.node.item)


def parse_stories(path: str, text: str, tag: str = "") -> TaskList:
    """Parse a JSON list. `tag` picks a Taskmaster plan; if it is absent, `master` or the only one is read."""
    found = outline.load(path, text)
    tag = _choose_tag(path, found.tags, tag)
    lists = [array for array in found.lists if not tag or array.keys[0] == tag]
    stories = list(_stories(lists, ()))
    if not stories:
        line, name = (lists[0].line, lists[0].name) if lists else (1, one_line(tag, 60))
        other = ", or choose another tag with `task-master use-tag`" if found.tags[1:] else ""
        raise UsageError(f'{path}:{line}: "{name}" is empty.', f"Add a story{other}.")
    for node in walk(lists):
        items.check(path, node.item)
    _check_ids(path, stories)
    needs, marks = _dependencies(path, stories), DoneMarks(lists)
    tasks = [_task(path, story, tuple(needs[story.id]), marks) for story in stories]
    # A phase's priority comes before its tasks' own.
    ranks = [tuple(items.priority(path, scope) for scope in story.scopes) for story in stories]
    if any(story.groups for story in stories):
        order = {rank: float(place) for place, rank in enumerate(sorted(set(ranks)))}
        tasks = [replace(task, priority=order[rank]) for task, rank in zip(tasks, ranks, strict=True)]
        # Phases that name their own dependencies need no other order.
        if not any(keys_for(group, Role.NEEDS, Role.BLOCKS) for story in stories for group in story.groups):
            tasks = list(_with_phases(tasks, stories))
    top = found.whole if isinstance(found.whole, Object) else Object()
    name = items.name_of(top.get("project")) or items.name_of(top.get("name"))
    remarks = tuple(_remarks(path, found, tag, stories, tasks))
    keyed = any(keys_for(item, Role.NEEDS, Role.BLOCKS) for story in stories for item in story.scopes)
    return TaskList(tuple(tasks), name, remarks, tag=tag, has_dependency_keys=keyed)


def _with_phases(tasks: list[Task], stories: list[_Story]) -> Iterator[Task]:
    """Numbers the groups in the order in which a run without lanes would come to them."""
    groups = [tuple(map(id, story.groups)) for story in stories]
    by_urgency = sorted(zip(tasks, groups, strict=True), key=lambda pair: pair[0].priority)
    numbers = {group: number for number, group in enumerate(dict.fromkeys(group for _, group in by_urgency))}
    return (replace(task, phase=numbers[group]) for task, group in zip(tasks, groups, strict=True))


def mark_story(path: str, text: str, task_id: str, tag: str) -> str:
    """The text with this story done, and its subtasks too."""
    found = outline.load(path, text)
    lists = [array for array in found.lists if not tag or array.keys[0] == tag]
    marks = DoneMarks(lists)
    for story in (story for story in _stories(lists, ()) if story.id == task_id):
        for node in (story.node, *filter(_is_open, walk(story.node.lists))):
            node.item.update(marks.of(node.item))
    return json_rewrite.rewrite(text, found.whole)


def reopen_stories(path: str, text: str, task_ids: Collection[str], tag: str, users: str) -> str:
    """The text with these stories open again. A status gets the word that the `users` text has for that."""
    found, word = outline.load(path, text), "pending"
    with suppress(UsageError):
        given = (node.item for node in walk(outline.load(path, users).lists))
        states = (item[key] for item in given for key in keys_for(item, Role.STATUS))
        # The commonest, since a few tasks may be blocked or in progress.
        words = Counter(state for state in states if status_of(state) is TaskState.OPEN)
        word = max(words, key=words.__getitem__, default=word)
    for story in _stories([array for array in found.lists if not tag or array.keys[0] == tag], ()):
        item = story.node.item
        for key in items.state_keys(item) if story.id in task_ids else ():
            if items.says_done(item, key):
                item[key] = False if item[key] is True else word
    return json_rewrite.rewrite(text, found.whole)


class DoneMarks:
    """Gives the fields and values that mark an item as done, in the dialect of this list."""

    def __init__(self, lists: list[Array]) -> None:
        tasks = (node.item for node in walk(lists) if not node.is_group)
        states = [(key, item[key]) for item in tasks for key in items.state_keys(item)]
        self._usual_key = states[0][0] if states else "passes"
        self._word = next((value for _, value in states if status_of(value) is TaskState.DONE), "done")

    def of(self, item: Object) -> dict[str, object]:
        keys = items.state_keys(item) or [self._usual_key]
        return {key: True if role_of(key) is Role.DONE else self._word for key in keys}


def _choose_tag(path: str, tags: list[str], wanted: str) -> str:
    for tag in (wanted, DEFAULT_TAG):
        if tag in tags:
            return tag
    if len(tags) > 1:
        raise UsageError(
            f"{path}:1: it has several tags, and none is current: {one_line(', '.join(tags))}.",
            "Choose one with `task-master use-tag`.",
        )
    return tags[0] if tags else ""


def _stories(lists: list[Array], groups: tuple[Object, ...]) -> Iterator[_Story]:
    for array in lists:
        for node in array.nodes:
            if node.is_group:
                yield from _stories(node.lists, (*groups, node.item))
            else:
                yield _Story(items.id_of(node.item), node, groups)


def _check_ids(path: str, stories: list[_Story]) -> None:
    seen: dict[str, Object] = {}
    for story in stories:
        item = story.node.item
        if not story.id:
            raise items.refusal(path, item, "id", "is missing, and so is the title", "Give the story both.")
        if story.id in seen:
            problem = f"{story.id} is also the id on line {seen[story.id].line_of('id')}"
            raise items.refusal(path, item, "id", problem, "Give each story its own.")
        seen[story.id] = item


def _names(stories: list[_Story]) -> dict[str, list[str]]:
    """The tasks that each name in a dependency stands for. A task's id wins over any other meaning."""
    names: dict[str, list[str]] = {}
    for story in stories:
        subtasks = [items.id_of(node.item) for node in walk(story.node.lists)]
        aliases = {
            items.title_of(story.node.item),
            *map(items.id_of, story.groups),
            *(f"{story.id}.{name}" for name in subtasks),
            *(name for name in subtasks if not name.isdigit()),
        }
        for alias in aliases:
            names.setdefault(alias, []).append(story.id)
    return names | {story.id: [story.id] for story in stories}


def _dependencies(path: str, stories: list[_Story]) -> dict[str, dict[str, tuple[Object, str]]]:
    """For each task, the tasks that it waits for, with the item and the key that say so."""
    names, count = _names(stories), 0
    needs: dict[str, dict[str, tuple[Object, str]]] = {story.id: {} for story in stories}
    for story in stories:
        for item in story.scopes:
            for key in keys_for(item, Role.NEEDS, Role.BLOCKS):
                for other in _resolve(path, item, key, names):
                    later, first = (story.id, other) if role_of(key) is Role.NEEDS else (other, story.id)
                    needs[later][first] = item, key
                    if (count := count + 1) > MAX_DEPENDENCIES:
                        raise items.refusal(path, item, key, "makes too many dependencies", "Split the list.")
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        problem = f"forms a cycle: {one_line(' -> '.join(cycle))}"
        raise items.refusal(path, *needs[cycle[0]][cycle[1]], problem, "Remove one of these.") from None
    return needs


def _resolve(path: str, item: Object, key: str, names: dict[str, list[str]]) -> Iterator[str]:
    for text in items.references(path, item, key):
        for name in [text] if text in names else map(str.strip, text.split(",")):
            if name not in names:
                problem = f"names {name}, which is no story's id"
                raise items.refusal(path, item, key, problem, "Correct or remove it.")
            yield from names[name]


def _task(path: str, story: _Story, needs: tuple[str, ...], marks: DoneMarks) -> Task:
    item, subtasks = story.node.item, [node.item for node in walk(story.node.lists)]
    mark = marks.of(item)
    how = "" if mark == {"passes": True} else f"; when it is done, set {json.dumps(mark)[1:-1]}"
    lines = [
        f"(story {story.id}{how})",
        *map(str, items.values(item, Role.DESCRIPTION)),
        *(f"- {value}" for value in items.values(item, Role.CRITERIA)),
        *(["Its subtasks, to be marked one by one:", *map(_subtask_line, subtasks)] if subtasks else []),
        *map(str, items.values(item, Role.DETAILS)),
    ]
    return Task(
        story.id,
        items.title_of(item) or story.id,
        items.is_done(item),
        required=not any(map(items.is_skipped, story.scopes)),
        detail=plain("\n".join(lines))[:MAX_DETAIL],
        priority=items.priority(path, item),
        needs=needs,
        parts_done=sum(map(items.is_done, subtasks)),
    )


def _subtask_line(item: Object) -> str:
    state = "done" if items.is_done(item) else "not required" if items.is_skipped(item) else "open"
    needs = "".join(f"; {key} {item[key]}" for key in keys_for(item, Role.NEEDS, Role.BLOCKS) if item[key])
    return f"- {items.id_of(item)}: {items.title_of(item)} ({state}{needs})"


def _is_open(node: Node) -> bool:
    return not (node.is_group or items.is_done(node.item) or items.is_skipped(node.item))


def _remarks(path: str, found: Outline, tag: str, stories: list[_Story], tasks: list[Task]) -> Iterator[str]:
    """Warnings about what the file says but the run will not follow."""

    def unfinished(lists: list[Array]) -> list[Array]:
        return [array for array in lists if any(map(_is_open, walk([array], subtasks=False)))]

    def states_disagree(item: Object) -> bool:
        states = {items.says_done(item, key) for key in items.state_keys(item) if item[key] is not None}
        return len(states) > 1

    done = [story for story in stories if items.is_done(story.node.item)]
    skipped = {task.id for task in tasks if not task.required and not task.done}
    unclear = [story for story in stories if states_disagree(story.node.item)]
    deciding = items.state_keys(unclear[0].node.item)[0] if unclear else ""
    remarks = {
        f"only the tag {tag} is run. `task-master use-tag` chooses another of those with open tasks": [
            array.keys[0] for array in unfinished(found.lists) if tag and array.keys[0] != tag
        ],
        'these lists are not read as tasks, unless you move their items to "tasks"': [
            array.name for array in unfinished(found.others)
        ],
        f'"{deciding}" decides where the states of a task disagree': [story.id for story in unclear],
        "these tasks are marked done, so their open subtasks are left": [
            story.id for story in done if any(map(_is_open, walk(story.node.lists)))
        ],
        "these tasks do not wait for the cancelled, deferred or optional ones that they depend on": [
            task.id for task in tasks if task.required and not task.done and skipped.intersection(task.needs)
        ],
    }
    for remark, names in remarks.items():
        if names:
            yield f"In {path}, {remark}: {one_line(', '.join(names), 120)}"
