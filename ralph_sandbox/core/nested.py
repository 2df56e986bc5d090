"""Reads values out of parsed JSON, TOML or YAML, in which anything can be missing or of another type."""

from typing import Any


def lookup(value: object, *keys: str) -> object:
    """What nested tables hold under `keys`, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def table(value: object, *keys: str) -> dict[str, Any]:
    found = lookup(value, *keys)
    return found if isinstance(found, dict) else {}


def items(value: object, *keys: str) -> list[Any]:
    """What `lookup` finds, as a list. A single value becomes a list of one."""
    found = lookup(value, *keys)
    return found if isinstance(found, list) else [] if found is None else [found]


def strings(value: object, *keys: str) -> list[str]:
    return [item for item in items(value, *keys) if isinstance(item, str)]


def string(value: object, *keys: str) -> str:
    found = lookup(value, *keys)
    return found if isinstance(found, str) else ""
