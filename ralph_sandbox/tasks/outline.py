"""Finds where a JSON file keeps its tasks: in a bare array, under a key, in phases, or under tags."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import one_line
from ralph_sandbox.tasks import items, located_json
from ralph_sandbox.tasks.located_json import Object
from ralph_sandbox.tasks.vocabulary import Role, keys_for, role_of

STORIES = "userStories"
DEFAULT_TAG = "master"
MAX_DEPTH = 12  # of objects in objects, which bounds every walk over them


@dataclass(frozen=True)
class Node:
    item: Object  # not a copy: changing it changes the document
    lists: list["Array"]
    is_group: bool  # a phase or the like, whose lists hold tasks. A task's lists hold its subtasks


@dataclass(frozen=True)
class Array:
    """One array of tasks, groups or subtasks."""

    keys: tuple[str, ...]  # its path, from the document or from the item that holds it
    line: int
    nodes: list[Node]

    @property
    def name(self) -> str:
        return one_line(".".join(self.keys), 60) or "the list"


@dataclass(frozen=True)
class Outline:
    whole: object
    lists: list[Array]
    tags: list[str] = field(default_factory=list)  # Taskmaster's: each list is then a plan of its own
    others: list[Array] = field(default_factory=list)  # arrays of items with states, not read as tasks


def load(path: str, text: str) -> Outline:
    return of(path, located_json.load(path, text))


def of(path: str, whole: object) -> Outline:
    search = _Search(path)
    # Two passes: tasks with no state yet are recognised by a key that the first pass found in another phase.
    for _ in range(2):
        found = list(search.arrays(whole, (), 1, 0))
    chosen = [array for array in found if array.keys == (STORIES,)] or list(filter(_is_named, found))
    if not chosen:
        chosen = [array for array in found if _looks_like_tasks(array)]
        if len(chosen) > 1:
            names = " and ".join(f'"{array.name}"' for array in chosen[:5])
            raise UsageError(f"{path}:1: {names} could each be the task list.", 'Call one of them "tasks".')
    if not chosen:
        raise UsageError(
            f'{path}:1: it has no "{STORIES}" list, and no other list of tasks with "passes" or "status".',
            'Give each task "passes": false. To run a prompt with no list, give it on standard input.',
        )
    places = {array.keys for array in chosen}
    others = [array for array in found if array.keys not in places]
    return Outline(whole, chosen, _tags(whole, chosen), others)


def walk(lists: list[Array], *, subtasks: bool = True) -> Iterator[Node]:
    for array in lists:
        for node in array.nodes:
            yield node
            if subtasks or node.is_group:
                yield from walk(node.lists, subtasks=subtasks)


@dataclass
class _Search:
    path: str
    task_keys: set[str] = field(default_factory=set)  # the keys under which tasks with a state were found

    def arrays(self, value: object, keys: tuple[str, ...], line: int, depth: int) -> Iterator[Array]:
        """The arrays in `value` that hold tasks, or other items with a state."""
        if isinstance(value, Object) and depth < MAX_DEPTH:
            for key, inner in value.items():
                # Criteria may have states of their own, but are not tasks.
                if depth == 0 or role_of(key) is not Role.CRITERIA:
                    yield from self.arrays(inner, (*keys, key), value.line_of(key), depth + 1)
        elif isinstance(value, list):
            key = keys[-1] if keys else ""
            array = Array(keys, line, [self._node(x, key, depth) for x in value if isinstance(x, Object)])
            has_states = any(node.is_group or items.state_keys(node.item) for node in array.nodes)
            if role_of(key) is Role.TASKS and any(items.state_keys(node.item) for node in array.nodes):
                self.task_keys.add(key)
            if not (has_states or keys == (STORIES,) or (array.nodes and key in self.task_keys)):
                return
            if len(array.nodes) < len(value) and _is_named(array):
                cause = f'{self.path}:{line}: "{array.name}" holds something that is not a story.'
                raise UsageError(cause, "Make each an object.")
            yield array

    def _node(self, item: Object, key: str, depth: int) -> Node:
        lists = [array for array in self.arrays(item, (), item.line, depth) if _is_named(array)]
        # A task that has no state yet is still a task, whatever subtasks it has.
        is_group = role_of(key) is Role.GROUPS or not (items.state_keys(item) or key in self.task_keys)
        return Node(item, lists, bool(lists) and is_group)


def _is_named(array: Array) -> bool:
    """Whether its key says that it holds tasks, or its items hold lists that do."""
    is_tasks = bool(array.keys) and role_of(array.keys[-1]) is Role.TASKS
    return is_tasks or any(node.is_group for node in array.nodes)


def _looks_like_tasks(array: Array) -> bool:
    """Whether an array under an unknown key holds tasks. One "status" is not enough: risks have one too."""
    if len(array.keys) > 1:
        return any(keys_for(node.item, Role.DONE) for node in array.nodes)
    return any("passes" in node.item for node in array.nodes) or all(
        items.state_keys(node.item) for node in array.nodes
    )


def _tags(whole: object, lists: list[Array]) -> list[str]:
    if not isinstance(whole, Object) or any(array.keys[1:] != ("tasks",) for array in lists):
        return []
    is_tagged = DEFAULT_TAG in whole or any("metadata" in whole[array.keys[0]] for array in lists)
    return [key for key, value in whole.items() if is_tagged and isinstance(value, Object)]
