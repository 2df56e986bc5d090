"""A diff as files and numbered lines: capped in size, safe to show, and with likely secrets masked."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, groupby
from typing import Literal

from ralph_sandbox.findings.changes import Span
from ralph_sandbox.findings.secrets import redact
from ralph_sandbox.findings.showing import reveal_invisible, safe_path
from ralph_sandbox.workspace.repo import Change

MAX_FILES = 300
LINES_PER_FILE = 400
LINE_WIDTH = 400
# A file with more changed lines is probably generated. It is left out, to leave room for the others.
LARGEST_CHANGE = 3000
BYTES_PER_LINE = 200

LineKind = Literal["added", "removed", "context", "note"]
_KINDS: dict[str, LineKind] = {"+": "added", "-": "removed", " ": "context"}
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_HEADER = "diff --git "
_NOISE = ("index ", "--- ", "+++ ", "new file mode 100644", "deleted file mode ")
_ESCAPE = re.compile(rb"\\([0-7]{3}|.)")
_ESCAPED = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v", strict=True))


@dataclass(frozen=True)
class DiffLine:
    kind: LineKind
    text: str
    number: int | None = None  # in the new file; in the old one for a removed line


@dataclass(frozen=True)
class FilePatch:
    change: Change
    lines: tuple[DiffLine, ...]
    cut: bool


@dataclass(frozen=True)
class Patch:
    """The diffs of the first files. The totals count all files, listed or not."""

    files: tuple[FilePatch, ...]
    total_files: int
    added: int
    deleted: int

    @property
    def size(self) -> int:
        return sum(1 + len(file.lines) for file in self.files)


@lru_cache(maxsize=64)  # live views call this repeatedly, and a commit never changes
def read_patch(span: Span, max_lines: int, flagged: tuple[str, ...] = ()) -> Patch:
    """The diff, of `max_lines` at most. `flagged` paths come first, so that others cannot crowd them out."""
    changes = span.repo.changes(span.start, span.end)
    if flagged:
        first = set(flagged)
        # The smallest of them lead, so that one large flagged file does not use up the lines either.
        changes.sort(key=lambda c: c.added + c.deleted if safe_path(c.path) in first else math.inf)
    listed = changes[:MAX_FILES]
    small = [change for change in listed if change.added + change.deleted <= LARGEST_CHANGE]
    before = accumulate((min(change.added + change.deleted, LINES_PER_FILE) for change in small), initial=0)
    paths = [change.path for change, lines in zip(small, before, strict=False) if lines < max_lines]
    bodies: dict[str, str] = {}
    unfinished = set()
    for _, group in groupby(paths, key=lambda path: safe_path(path) in flagged):  # git itself goes by name
        found, cut_at = _bodies(span, list(group), max_lines * BYTES_PER_LINE)
        bodies |= found
        unfinished.add(cut_at)
    files = []
    for change in listed:
        body = bodies.get(_key(change.path))
        lines = _lines(body or "")
        kept = tuple(lines[: min(LINES_PER_FILE, max_lines)])
        max_lines -= len(kept)
        cut = body is None or len(kept) < len(lines) or _key(change.path) in unfinished
        safe = Change(safe_path(change.path), change.status, change.added, change.deleted)
        files.append(FilePatch(safe, kept, cut))
    added, deleted = sum(change.added for change in changes), sum(change.deleted for change in changes)
    return Patch(tuple(files), len(changes), added, deleted)


def _bodies(span: Span, paths: list[str], limit: int) -> tuple[dict[str, str], str | None]:
    """Each path's part of the diff, and the path whose part the limit cut."""
    diff = span.repo.diff(span.start, span.end, paths, limit)
    # Half a line may hold half a secret, which nothing would recognise.
    text = diff.text.rpartition("\n")[0]
    bodies: dict[str, str] = {}
    path = None
    for part in f"\n{text}".split(f"\n{_HEADER}")[1:]:
        both_names, _, body = part.partition("\n")
        path = _unquoted(both_names[: len(both_names) // 2]).removeprefix("a/")
        bodies[path] = bodies.get(path, "") + body + "\n"  # a file that became a link has two parts
    return bodies, path if diff.truncated else None


def _key(path: str) -> str:
    """The path as a diff's text has it."""
    return path.encode(errors="surrogateescape").decode(errors="replace")


def _unquoted(name: str) -> str:
    def byte(match: re.Match[bytes]) -> bytes:
        code = match[1]
        return bytes([int(code, 8) if len(code) == 3 else _ESCAPED.get(code[0], code[0])])

    return _ESCAPE.sub(byte, name[1:-1].encode()).decode(errors="replace") if name.startswith('"') else name


def _lines(body: str) -> list[DiffLine]:
    lines = []
    old = new = 0
    in_hunk = False
    for raw in redact(reveal_invisible(body)).split("\n")[:-1]:
        text = raw if len(raw) <= LINE_WIDTH else f"{raw[:LINE_WIDTH]} [{len(raw) - LINE_WIDTH:,} more]"
        if hunk := _HUNK.match(raw):
            old, new, in_hunk = int(hunk[1]), int(hunk[2]), True
            lines.append(DiffLine("note", text))
        elif in_hunk and (kind := _KINDS.get(raw[:1])):
            lines.append(DiffLine(kind, text[1:], old if kind == "removed" else new))
            old, new = old + (kind != "added"), new + (kind != "removed")
        else:
            in_hunk = in_hunk and raw.startswith("\\")
            if raw and not raw.startswith(_NOISE):
                lines.append(DiffLine("note", text))
    return lines
