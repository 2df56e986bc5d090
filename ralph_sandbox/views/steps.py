"""A transcript as the steps that a reader opens: a tool call with its result, a message, a run of output."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ralph_sandbox.core.text import both_ends, one_line
from ralph_sandbox.core.transcript import Kind, TranscriptEntry
from ralph_sandbox.findings.showing import safe_text
from ralph_sandbox.views.words import Words

NO_TRANSCRIPT = "No transcript was kept: an earlier release of ralph-sandbox ran this."
OUTPUT_CHARACTERS = 64_000  # small pieces of output are joined up to this size
OPEN_CALLS = 1000  # whose titles are remembered for their results

_TITLES: dict[Kind, str] = {
    "system": "Added to the system prompt",
    "prompt": "Prompt",
    "said": "Said",
    "thought": "Thought",
    "result": "Result",
    "notice": "Notice",
    "compacted": "Notice",
    "command": "Command",
    "output": "Output",
    "stderr": "Standard error",
    "gap": "Left out",
}


@dataclass(frozen=True)
class Step:
    """All its texts are safe to show."""

    number: int  # of its first entry
    kind: Kind
    title: str
    text: str
    subagent: bool = False
    result: str | None = None  # of a tool call, if it came straight after
    status: Words | None = None

    def cut(self, limit: int) -> "Step":
        return replace(
            self, text=both_ends(self.text, limit), result=self.result and both_ends(self.result, limit)
        )


def steps(entries: Iterable[TranscriptEntry]) -> Iterator[Step]:
    """Yields the steps in order, holding one at a time."""
    titles: dict[str, str] = {}
    held: Step | None = None
    held_call = ""
    for entry in entries:
        text = safe_text(entry.text)
        if held and held.kind == "tool" and entry.kind == "result" and entry.call == held_call:
            titles.pop(entry.call, None)
            yield replace(held, result=text, status=_status(entry))
            held = None
        elif held and held.kind == entry.kind and _is_stream(entry) and len(held.text) < OUTPUT_CHARACTERS:
            held = replace(held, text=f"{held.text}\n{text}")
        else:
            if held:
                yield held
            title = _title(entry, titles)
            held, held_call = Step(entry.number, entry.kind, title, text, bool(entry.subagent)), entry.call
            if entry.kind == "result":
                held = replace(held, status=_status(entry))
    if held:
        yield held


def output_of(entries: Iterable[TranscriptEntry], limit: int) -> str:
    """A command's output: all of it, or its start and its end in about `limit` characters."""
    start = end = ""
    length, half = 0, limit // 2
    for entry in (each for each in entries if each.kind != "command"):
        text = f"[{entry.text}]\n" if entry.kind == "gap" else f"{entry.text}\n"
        room = half - len(start)
        start, end, length = start + text[:room], (end + text[room:])[-half:], length + len(text)
    between = "\n[The middle is left out here.]\n" if length > len(start) + len(end) else ""
    return safe_text(start + between + end)


def _is_stream(entry: TranscriptEntry) -> bool:
    return entry.kind in ("output", "stderr")


def _title(entry: TranscriptEntry, titles: dict[str, str]) -> str:
    if entry.kind == "tool":
        title = one_line(safe_text(entry.title))
        if len(titles) < OPEN_CALLS:
            titles[entry.call] = title
        return title
    if entry.kind == "result" and entry.call in titles:
        return f"Result of {titles.pop(entry.call)}"
    return _TITLES.get(entry.kind, "Entry")


def _status(result: TranscriptEntry) -> Words:
    text = "failed" if result.failed else "done"
    return Words(
        text if result.exit_code is None else f"exit {result.exit_code}",
        "warning" if result.failed else "quiet",
    )
