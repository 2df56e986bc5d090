"""Writes changed JSON back. What did not change keeps its text: spaces, escapes, numbers and line ends."""

import json
import re
from dataclasses import dataclass
from typing import Any

from ralph_sandbox.core.text import split_lines
from ralph_sandbox.tasks.located_json import Object

_DECODER = json.JSONDecoder(strict=False)
_BETWEEN = re.compile(r"[\s,:]*")


@dataclass(frozen=True)
class _Member:
    """One member of an object or an array, as it is written."""

    lead: str  # the comma and the spaces before it
    key: str
    label: str  # the key with its colon; empty in an array
    source: str


def rewrite(text: str, whole: object) -> str:
    """Serialise `whole`, which was loaded from `text` and then changed. Copied objects keep their text."""
    source = text.strip()
    start = text.index(source)
    result = text[:start] + _value(whole, source) + text[start + len(source) :]
    line_ends = set(re.findall(r"\r\n|\r|\n", text))
    return line_ends.pop().join(split_lines(result)) if len(line_ends) == 1 else result


def _value(value: object, source: str) -> str:
    if isinstance(value, Object):
        source = value.source
    # Compared as JSON, because True == 1 in Python.
    if source and json.dumps(value) == json.dumps(_DECODER.decode(source)):
        return source
    if isinstance(value, Object):
        return _object(value)
    if isinstance(value, list):
        if not source.startswith("[") or not source[1:-1].strip():
            source = _array_around(value)
        leads = [member.lead for member in _members(source)]
        return _joined(source, leads, [_value(item, "") for item in value])
    return json.dumps(value, ensure_ascii=False)


def _object(item: Object) -> str:
    members = _members(item.source)
    written = {member.key: member for member in members}
    colon = members[0].label.rpartition('"')[2] if members else ": "
    parts = []
    for key in item:
        origin = item.copied_from.get(key)
        model = next((m for m in _members(origin.source) if m.key == key), None) if origin else None
        model = model or written.get(key)
        label = written[key].label if key in written else json.dumps(key, ensure_ascii=False) + colon
        parts.append(label + _value(item[key], model.source if model else ""))
    return _joined(item.source, [member.lead for member in members if member.key in item], parts)


def _array_around(items: list[object]) -> str:
    """A template array with the same spacing as the array that these objects came from."""
    if not (items and isinstance(items[0], Object) and isinstance(items[-1], Object)):
        return "[]"
    (text, first), (last_text, last) = items[0].place, items[-1].place
    before, after = text[: first.start], last_text[last.stop :]
    return f"[{before[len(before.rstrip()) :]}0{after[: -len(after.lstrip())]}]"


def _joined(model: str, leads: list[str], parts: list[str]) -> str:
    """Join `parts` inside the brackets of `model`, each after its lead. The last lead is repeated."""
    first = model[1 : len(model) - len(model[1:].lstrip())]
    leads = [first, *(leads[1:] or [f",{first}"])]
    body = "".join(leads[min(index, len(leads) - 1)] + part for index, part in enumerate(parts))
    return model[0] + body + model[len(model[:-1].rstrip()) :]


def _members(source: str) -> list[_Member]:
    def after_gap(position: int) -> int:
        gap = _BETWEEN.match(source, position)
        return gap.end() if gap else position

    members, end = [], 1
    while (start := after_gap(end)) < len(source) - 1:
        key: Any = ""
        lead, value_start = source[end:start], start
        if source[0] == "{":
            key, end = _DECODER.raw_decode(source, start)
            value_start = after_gap(end)
        _, end = _DECODER.raw_decode(source, value_start)
        members.append(_Member(lead, key, source[start:value_start], source[value_start:end]))
    return members
