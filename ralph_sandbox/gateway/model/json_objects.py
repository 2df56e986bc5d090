"""Reads JSON: a request strictly, and a reply leniently, where a non-object reads as an empty one."""

import json
from typing import Any

Json = dict[str, Any]

_MAX_COUNT = 10**10


def parse_object(data: bytes) -> Json:
    try:
        return as_object(json.loads(data))
    except (ValueError, RecursionError):
        return {}


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def count(fields: Json, key: str) -> int:
    value = fields.get(key)
    return int(min(value, _MAX_COUNT)) if isinstance(value, int | float) and value > 0 else 0


def parse_request(body: bytes) -> Json:
    """Parses a call's body, or raises ValueError."""
    try:
        request = json.loads(body.decode(), object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
        raise ValueError("its body is not JSON in UTF-8") from None
    if not isinstance(request, dict):
        raise ValueError("its body is not a JSON object")
    return request


def _without_repeats(pairs: list[tuple[str, object]]) -> Json:
    # The body is forwarded unchanged, and of two equal keys the upstream might use the one not checked.
    fields = dict(pairs)
    if len(fields) != len(pairs):
        raise ValueError("its body repeats a key")
    return fields
