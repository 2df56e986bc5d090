"""The journal's line format: one JSON object, with the event's `type` and the format's version `v` first."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.terms import Limits, Terms

VERSION = 1


def type_name(kind: type[ev.Event]) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", kind.__name__).lower()


_NAMES = {kind: type_name(kind) for kind in ev.Event.__subclasses__()}
_TYPES = {name: kind for kind, name in _NAMES.items()}


class NewerFormatError(ValueError):
    """The line has a format version that this release does not know."""


def to_json(event: ev.Event) -> dict[str, Any]:
    fields = asdict(event)
    if not event.lane:
        del fields["lane"]
    return {"type": _NAMES[type(event)], "v": VERSION, **fields}


def encode(event: ev.Event) -> bytes:
    return json.dumps(to_json(event), separators=(",", ":")).encode() + b"\n"


def decode(line: bytes) -> ev.Event | None:
    """Parses one line, or raises ValueError if it is not an event.

    What a later release added is skipped: an unknown field is dropped, and an unknown type gives None.
    """
    try:
        fields = json.loads(line)
        if fields["v"] > VERSION:
            raise NewerFormatError("a later release wrote it")
        if not isinstance(fields["type"], str):
            raise TypeError("its type is not a name")
        kind = _TYPES.get(fields["type"])
        return _build(kind, fields) if kind else None
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"it is not a whole event ({error})") from error


def _build(kind: Any, fields: dict[str, Any]) -> Any:
    known = kind.__dataclass_fields__
    return kind(**{name: _decode_field(name, value) for name, value in fields.items() if name in known})


def _decode_field(name: str, value: Any) -> Any:
    if value is None:
        return None
    if name in _NESTED:
        return _NESTED[name](value)
    return tuple(value) if isinstance(value, list) else value


_NESTED: dict[str, Callable[[Any], Any]] = {
    "terms": lambda fields: _build(Terms, fields),
    "limits": lambda fields: _build(Limits, fields),
    "tasks": lambda rows: tuple(_build(ev.TaskRow, row) for row in rows),
    "commands": lambda rows: tuple(_build(ev.CommandResult, row) for row in rows),
    "tests": lambda fields: _build(ev.SuiteResult, fields),
    "findings": lambda rows: tuple(_build(ev.ReviewFinding, row) for row in rows),
    "attention": lambda rows: tuple(_build(ev.Finding, row) for row in rows),
}
