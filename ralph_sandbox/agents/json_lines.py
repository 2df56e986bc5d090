"""Reads an agent's JSON lines, in which any field can be missing or of any type."""

import json
from collections.abc import Mapping

from ralph_sandbox.core.nested import string
from ralph_sandbox.sandbox.job import WORKSPACE

Fields = Mapping[str, object]

MAX_SUMMARY = 300

# The argument that says most about a tool call, best first.
_MAIN_ARGUMENTS = (
    "command", "pattern", "file_path", "filePath", "notebook_path", "url", "query", "skill", "description",
)  # fmt: skip


def parse_object(line: str) -> Fields | None:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def list_in(fields: Fields, key: str) -> list[object]:
    value = fields.get(key)
    return value if isinstance(value, list) else []


def count_in(fields: Fields, key: str) -> int:
    value = fields.get(key)
    return value if type(value) is int and value >= 0 else 0


def describe_call(tool: str, arguments: Fields) -> str:
    """A tool call in a few words: the tool's name and its most informative argument."""
    text = next((text for key in _MAIN_ARGUMENTS if (text := string(arguments, key))), "")
    return f"{tool} {text.removeprefix(f'{WORKSPACE}/')[:MAX_SUMMARY]}"
