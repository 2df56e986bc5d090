"""Reads a task list in any format."""

import re

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import decode
from ralph_sandbox.core.units import format_size
from ralph_sandbox.tasks.model import TaskList

MAX_LIST_BYTES = 2 << 20  # some thousands of stories


def parse_list(path: str, data: bytes, tag: str = "") -> TaskList | None:
    """Parse a JSON or markdown task list. None for a plan without boxes; UsageError if it is broken.

    `tag` is the current one of a Taskmaster file.
    """
    # Imported here, since a run with no list would wait 20 ms for them.
    from ralph_sandbox.tasks.checklist import parse_checklist
    from ralph_sandbox.tasks.stories import parse_stories

    if len(data) > MAX_LIST_BYTES:
        raise UsageError(f"{path} is larger than {format_size(MAX_LIST_BYTES)}.", "Split the list.")
    text = decode(data, path)
    return parse_stories(path, text, tag) if looks_like_json(path, text) else parse_checklist(path, text)


def is_json(path: str, data: bytes) -> bool:
    return looks_like_json(path, decode(data, path))


def looks_like_json(path: str, text: str) -> bool:
    return path.lower().endswith(".json") or bool(re.match(r'\s*(?:\[\s*)?\{\s*"', text))
