"""Reads the fields of one item of a JSON task list, whatever its dialect calls them."""

import json
import math

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import one_line
from ralph_sandbox.tasks.located_json import Object
from ralph_sandbox.tasks.signals import normalise
from ralph_sandbox.tasks.vocabulary import (
    Role,
    TaskState,
    keys_for,
    priority_of,
    resembles,
    role_of,
    status_of,
)

_RENAME = {
    Role.NEEDS: ("a dependency", 'Call it "dependsOn" if it lists the tasks that come first.'),
    Role.STATUS: ("a state", 'Say that in "passes" or "status".'),
}


def name_of(value: object) -> str:
    return one_line(normalise(str(value))) if type(value) in (str, int, float) else ""


def title_of(item: Object) -> str:
    return _first(item, Role.TITLE, Role.DESCRIPTION)


def id_of(item: Object) -> str:
    """The item's id, or else its title, or else its description. Empty if it has none of them."""
    # These two keys come before their synonyms, because stored runs hold ids that were derived that way.
    known = (name_of(item.get(key)) for key in ("title", "description"))
    return _first(item, Role.ID) or next(filter(None, known), "") or title_of(item)


def _first(item: Object, *roles: Role) -> str:
    return next(filter(None, (name_of(item[key]) for key in keys_for(item, *roles))), "")


def values(item: Object, *roles: Role) -> list[object]:
    return [value for key in keys_for(item, *roles) for value in _listed(item[key])]


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


def state_keys(item: Object) -> list[str]:
    """The keys that hold the item's state. The first one decides whether it is done."""
    return keys_for(item, Role.DONE, Role.STATUS)


def says_done(item: Object, key: str) -> bool:
    return item[key] is True or status_of(item[key]) is TaskState.DONE


def is_done(item: Object) -> bool:
    return any(says_done(item, key) for key in state_keys(item)[:1])


def is_skipped(item: Object) -> bool:
    return any(item[key] is True for key in keys_for(item, Role.SKIPPED)) or any(
        status_of(item[key]) is TaskState.SKIPPED for key in keys_for(item, Role.STATUS)
    )


def check(path: str, item: Object) -> None:
    """Refuses a state that cannot be read, and an unknown key that may be a state or a dependency."""
    deciding = state_keys(item)[:1]
    for key, value in item.items():
        role = role_of(key)
        if role is None and (likeness := resembles(key, value)):
            kind, advice = _RENAME[likeness]
            next_step = f'{advice} To keep it as a comment, call it "_{one_line(key, 60)}".'
            raise refusal(path, item, key, f"looks like {kind}, but is not a known key", next_step)
        if value in (None, "") and key not in deciding:
            continue
        if role in (Role.DONE, Role.SKIPPED, Role.UNDER_WAY) and not isinstance(value, bool):
            raise refusal(path, item, key, f"is {_shown(value)}", "Write true or false, without quotes.")
        if role is Role.STATUS and status_of(value) is None:
            problem = f"is {_shown(value)}, which is not a known state"
            raise refusal(path, item, key, problem, 'Write "pending", "in-progress", "done" or "cancelled".')


def priority(path: str, item: Object) -> float:
    for key in keys_for(item, Role.PRIORITY):
        if item[key] is None:
            continue
        if (rank := priority_of(item[key])) is None:
            next_step = "Write a number (1 comes first), or critical, high, medium or low."
            raise refusal(path, item, key, f"is {_shown(item[key])}", next_step)
        return rank
    return math.inf


def references(path: str, item: Object, key: str) -> list[str]:
    """The names of other tasks that a field holds."""
    if item[key] is False or name_of(item[key]).lower() == "none":
        return []
    names = [name_of(value) for value in _listed(item[key])]
    if not all(names):
        raise refusal(path, item, key, f"is {_shown(item[key])}", "List the ids of tasks.")
    return names


def _shown(value: object) -> str:
    return one_line(json.dumps(value, ensure_ascii=False), 60)


def refusal(path: str, place: Object, key: str, problem: str, next_step: str) -> UsageError:
    return UsageError(f'{path}:{place.line_of(key)}: "{one_line(key, 60)}" {problem}.', next_step)
