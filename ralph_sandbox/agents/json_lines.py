"""Reads an agent's JSON lines, in which any field can be missing or of any type."""

import json
from collections.abc import Mapping

from ralph_sandbox.core.nested import string
from ralph_sandbox.core.transcript import TranscriptEntry
from ralph_sandbox.sandbox.job import WORKSPACE

Fields = Mapping[str, object]

MAX_SUMMARY, MAX_ID = 2000, 200  # characters. A summary is cut shorter once its secrets are masked.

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


def tool_call(tool: str, arguments: Fields, call: str, subagent: str = "") -> TranscriptEntry:
    """A call's entry. Its title is the tool's name and its most informative argument."""
    main = next((text for key in _MAIN_ARGUMENTS if (text := string(arguments, key))), "")
    title = f"{tool[:MAX_ID]} {main.removeprefix(f'{WORKSPACE}/')[:MAX_SUMMARY]}"
    text = "\n".join(_argument(name, value) for name, value in arguments.items())
    return TranscriptEntry("tool", text, title, call[:MAX_ID], subagent)


def as_text(value: object) -> str:
    """Text as it is, so that it reads as written and a secret in it is recognised. Anything else as JSON."""
    try:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    except RecursionError:
        return "[nested too deeply to show]"


def _argument(name: str, value: object) -> str:
    text = as_text(value)
    return f"{name}:\n{text}" if "\n" in text else f"{name}: {text}"
