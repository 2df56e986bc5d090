"""Lenient access to JSON: anything that is not an object reads as an empty one."""

import json
from typing import Any

Json = dict[str, Any]


def parse_object(data: bytes) -> Json:
    try:
        return as_object(json.loads(data))
    except (ValueError, RecursionError):
        return {}


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}
