"""Reads an agent's JSON lines, in which any field can be missing or of any type."""

import json
from collections.abc import Mapping

Fields = Mapping[str, object]

MAX_SUMMARY = 300

# The argument that says most about a tool call, best first.
_TELLING = (
    "command",
    "pattern",
    "file_path",
    "filePath",
    "notebook_path",
    "url",
    "query",
    "skill",
    "description",
)


def parse_object(line: str) -> Fields | None:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def object_in(fields: Fields, key: str) -> Fields:
    value = fields.get(key)
    return value if isinstance(value, dict) else {}


def list_in(fields: Fields, key: str) -> list[object]:
    value = fields.get(key)
    return value if isinstance(value, list) else []


def text_in(fields: Fields, key: str) -> str:
    value = fields.get(key)
    return value if isinstance(value, str) else ""


def count_in(fields: Fields, key: str) -> int:
    value = fields.get(key)
    return value if type(value) is int and value >= 0 else 0


def summarise(arguments: Fields, workspace: str) -> str:
    """A tool call in a few words."""
    text = next((text for key in _TELLING if (text := text_in(arguments, key))), "")
    return text.removeprefix(f"{workspace}/")[:MAX_SUMMARY]
