"""Changes a JSON task list: puts back what the agent may not take out, and carries done marks over."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.tasks import items, json_rewrite, located_json, outline
from ralph_sandbox.tasks.located_json import Object
from ralph_sandbox.tasks.outline import Array, Outline
from ralph_sandbox.tasks.stories import DoneMarks
from ralph_sandbox.tasks.vocabulary import Role, keys_for, role_of

# What a story asks for. Its state, details, notes, priority and dependencies are the agent's to change.
_FIXED = (Role.TITLE, Role.DESCRIPTION, Role.CRITERIA)
_STATE = (Role.DONE, Role.STATUS, Role.SKIPPED)

# Identifies an item across versions of a file: its tag, the ids of enclosing tasks (not groups), its own id.
_Address = tuple[str, ...]
_GROUP = "\t"  # keeps the id of a group apart from that of a task, since no id holds one


class ListGoneError(Exception):
    """The file no longer has the array that held the tasks."""


def put_back(path: str, original: str, current: str, previous: str) -> tuple[str, list[str]]:
    """Restore removed, rewritten and cancelled items. Returns the new text, and a sentence for each."""
    wanted, whole = outline.load(path, original), located_json.load(path, current)
    latest, present = _index(wanted), {}
    with suppress(UsageError):
        latest |= _index(outline.load(path, previous))
    with suppress(UsageError):
        present = _index(outline.of(path, whole))
    notes = []

    def repair(array: Array, holder: object, above: _Address) -> None:
        held = _array_at(holder, array.keys)
        here = {items.id_of(item): item for item in held if isinstance(item, Object)}
        names = {items.id_of(node.item) for node in array.nodes} - {""}
        for index, node in enumerate(array.nodes):
            address = _address(node, above)
            name, last = ".".join(address[1:]).lstrip(_GROUP), latest[address]
            item: object = here.get(items.id_of(node.item)) or present.get(address)
            if node.is_group and not (item and items.id_of(node.item)):
                # A group that has no name, or a new one, is matched by its position.
                in_place = (x for x in held[index : index + 1] if isinstance(x, Object))
                item = next((x for x in in_place if items.id_of(x) not in names), None)
            if not isinstance(item, Object):
                held.insert(index, item := _copy(last, node.item, _FIXED))
                notes.append(f"Story {name} was removed.")
            elif change := _forbidden_change(node, item):
                # Passing a rewritten story proves nothing about the real one.
                _copy(_copy(item, node.item, _FIXED), last, _STATE)
                notes.append(f"Story {name} {change}.")
            for inner in node.lists:
                if len(inner.keys) == 1 and not isinstance(item.get(inner.keys[0]), list):
                    item[inner.keys[0]] = []
                repair(inner, item, above if node.is_group else address)

    for array in wanted.lists:
        repair(array, whole, _root_address(wanted, array))
    return json_rewrite.rewrite(current, whole), notes


def carry_marks(path: str, before: str, users: str, runs: str) -> tuple[str, list[str]]:
    """Mark the run's finished tasks in the user's text. Also returns the titles of those that it lacks."""
    given, edited = _index(outline.load(path, before)), outline.load(path, users)
    present, marks, lost = _index(edited), DoneMarks(edited.lists), []
    for address, item in _index(outline.load(path, runs)).items():
        if not items.is_done(item) or (address in given and items.is_done(given[address])):
            continue
        if address in present:
            present[address].update(marks.of(present[address]))
        else:
            lost.append(items.title_of(item) or address[-1])
    return json_rewrite.rewrite(users, edited.whole), lost


def _address(node: outline.Node, above: _Address) -> _Address:
    name = items.id_of(node.item) or f"on line {node.item.line}"
    return (*above, _GROUP + name if node.is_group else name)


def _root_address(found: Outline, array: Array) -> _Address:
    return (array.keys[0] if found.tags else "",)


def _index(found: Outline) -> dict[_Address, Object]:
    def under(array: Array, above: _Address) -> Iterator[tuple[_Address, Object]]:
        for node in array.nodes:
            address = _address(node, above)
            yield address, node.item
            for inner in node.lists:
                yield from under(inner, above if node.is_group else address)

    return {
        address: item for array in found.lists for address, item in under(array, _root_address(found, array))
    }


def _array_at(holder: Any, keys: tuple[str, ...]) -> list[object]:
    for key in keys:
        holder = holder.get(key) if isinstance(holder, Object) else None
    if not isinstance(holder, list):
        raise ListGoneError
    return holder


def _forbidden_change(node: outline.Node, item: Object) -> str:
    model = node.item
    keys = dict.fromkeys(key for role in _FIXED for each in (model, item) for key in keys_for(each, role))
    if changed := [key for key in keys if _without_states(item.get(key)) != _without_states(model.get(key))]:
        return f"had its {' and '.join(changed)} rewritten"
    if items.is_skipped(item) and not items.is_skipped(model):
        return "was set aside, which only the user may do"
    return ""


def _without_states(value: object) -> object:
    """A field's value without the states of its criteria, since ticking one is not a rewrite."""
    if not isinstance(value, list):
        return value
    return [
        {key: each[key] for key in each if role_of(key) not in (Role.DONE, Role.STATUS)}
        if isinstance(each, Object)
        else each
        for each in value
    ]


def _copy(item: Object, model: Object, roles: tuple[Role, ...]) -> Object:
    """Give `item` the model's fields of these roles, and no others."""
    for key in keys_for(item, *roles):
        if key not in model:
            del item[key]
    for key in keys_for(model, *roles):
        item[key], item.copied_from[key] = model[key], model
    return item
