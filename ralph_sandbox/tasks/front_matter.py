"""The settings that a prompt or a task list may carry between `---` lines at its top."""

import re
from itertools import islice, takewhile
from typing import Any

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import split_lines
from ralph_sandbox.core.units import parse_count

MAX_VALUE = 10_000  # characters; the YAML parser is slow

_ENTRY = re.compile(r"([\w-]+)\s*:(.*)")
_KEYS = ("task", "test_command", "max_iterations", "completion_promise")


def span(lines: list[str]) -> range:
    """The indexes of the front matter's lines, including both `---` lines. Empty if there is none.

    One title line may come before it. Horizontal rules around prose or checkboxes are not front matter.
    """
    start = _opening(lines)
    if start is None:
        return range(0)
    end = next((i for i in range(start + 1, len(lines)) if lines[i].rstrip() in ("---", "...")), start)
    body = [line for line in lines[start + 1 : end] if line.strip() and not line.startswith("#")]
    has_boxes = any(re.match(r"(?:[-*+]|\d+[.)])\s*\[.?\]", line) for line in body)
    return range(start, end + 1) if body and _ENTRY.match(body[0]) and not has_boxes else range(0)


def _opening(lines: list[str]) -> int | None:
    written = islice((index for index, line in enumerate(lines) if line.strip()), 2)
    return next((index for index in written if lines[index].strip() == "---"), None)


def read(path: str, text: str) -> dict[str, Any]:
    """The known entries that have a value: a number for `max_iterations`, and text for the others.

    Each is parsed separately, because other tools accept front matter that is not valid YAML as a whole.
    """
    lines = split_lines(text)
    block = span(lines)
    if not block:
        _refuse_unclosed(path, lines)
    found: dict[str, Any] = {}
    for index in block:
        match = _ENTRY.match(lines[index])
        if not match or (key := match[1].lower().replace("-", "_")) not in _KEYS:
            continue
        where = f"{path}:{index + 1}: {match[1]}"
        if key in found:
            raise UsageError(f"{where} is given twice.", "Keep one.")
        more = takewhile(
            lambda below: not below[:1].strip() or below[:2] == "- ", lines[index + 1 : block.stop]
        )
        source = "\n".join([match[2], *more]).replace("\n\t", "\n  ").strip()
        try:
            value = _scalar(source)
            found[key] = parse_count(value) if value and key == "max_iterations" else value
        except ValueError as error:
            if key != "task":  # "task" is only a title, so its raw text will do
                raise UsageError(f"{where}: {error}.", "Correct the front matter.") from None
            found[key] = source
    return {key: value for key, value in found.items() if value is not None}


def _refuse_unclosed(path: str, lines: list[str]) -> None:
    if (start := _opening(lines)) is None:
        return
    entries = map(_ENTRY.match, takewhile(str.strip, lines[start + 1 :]))
    if any(entry and entry[1] in _KEYS for entry in entries):
        raise UsageError(f"{path}:{start + 1}: this front matter is never closed.", "End it with a --- line.")


def _scalar(source: str) -> str | None:
    if source in ("null", "~"):
        return None
    if len(source) > MAX_VALUE:
        raise ValueError(f"this is longer than {MAX_VALUE:,} characters")
    import yaml  # imported late: it is slow to load, and few files have front matter

    try:
        # BaseLoader keeps `true` and `010` as text.
        value = yaml.load(f"value: {source}", yaml.BaseLoader)["value"]
    except (yaml.YAMLError, RecursionError):
        value = None
    # YAML would drop a leading `!` or `&word`, and change what a command means.
    if not isinstance(value, str) or source.startswith(("!", "&")):
        raise ValueError("this is not one piece of YAML text; put it in single quotes")
    return value.strip() or None
