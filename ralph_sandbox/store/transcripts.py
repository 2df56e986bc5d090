"""Stores transcripts as gzipped JSON lines, capped in size, and reads them back.

A transcript is a series of parts. Its first part and its latest two are kept and those between are deleted,
so it has its start and its end however the controller stops. Each entry can be read as soon as it is written.

A part is named NNNN-JOB.PPPP.jsonl.gz, where NNNN counts the run's jobs and PPPP the parts of one. A line has
the fields of a `TranscriptEntry` that differ from their defaults, and an `offset`: the bytes before it, which
show how much a gap has lost.
"""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path

from ralph_sandbox.core.text import both_ends
from ralph_sandbox.core.transcript import TranscriptEntry
from ralph_sandbox.core.units import MIB, format_size

PART_BYTES = 8 * MIB  # before compression
LATEST_PARTS = 2
ENTRY_CHARACTERS = 2 * MIB  # room for the largest prompt and its notes
NAME = re.compile(r"[0-9]+-[a-z0-9-]+")
_LEVEL = 3  # of compression: higher ones take twice as long to save a tenth


class TranscriptWriter:
    """Raises OSError if the disk fails."""

    def __init__(self, folder: Path, name: str) -> None:
        folder.mkdir(exist_ok=True)
        self._folder, self._name = folder, name
        self._entries = self._offset = self._part = self._part_size = 0
        self._file = gzip.GzipFile(self._path(0), "wb", _LEVEL)

    def append(self, entry: TranscriptEntry) -> int:
        """Stores an entry, and returns its number."""
        if self._part_size >= PART_BYTES:
            self._next_part()
        entry = replace(entry, text=both_ends(entry.text, ENTRY_CHARACTERS), number=self._entries)
        given = {
            name: value
            for name, value in vars(entry).items()
            if value != getattr(TranscriptEntry, name, None)
        }
        line = json.dumps({**given, "offset": self._offset}).encode() + b"\n"
        self._file.write(line)
        self._file.flush()
        self._entries += 1
        self._offset += len(line)
        self._part_size += len(line)
        return entry.number

    def close(self) -> None:
        self._file.close()

    def _next_part(self) -> None:
        self._file.close()
        self._part, self._part_size = self._part + 1, 0
        self._file = gzip.GzipFile(self._path(self._part), "wb", _LEVEL)
        if self._part > LATEST_PARTS:
            self._path(self._part - LATEST_PARTS).unlink()

    def _path(self, part: int) -> Path:
        return self._folder / f"{self._name}.{part:04}.jsonl.gz"


def read_transcript(folder: Path, name: str) -> Iterator[TranscriptEntry]:
    """Yields the entries one at a time, with a `gap` where some are missing."""
    parts = sorted(folder.glob(f"{name}.*.jsonl.gz")) if NAME.fullmatch(name) else []
    if not parts:
        yield TranscriptEntry("gap", "This transcript is not in the run's directory.")
    known, expected = {field.name for field in fields(TranscriptEntry)}, 0
    for part in parts:
        try:
            for line in _whole_lines(part):
                stored = json.loads(line)
                if stored["offset"] > expected:
                    size = format_size(stored["offset"] - expected)
                    yield TranscriptEntry(
                        "gap", f"{size} is left out here: a transcript keeps its start and its end."
                    )
                expected = stored["offset"] + len(line)
                yield TranscriptEntry(**{key: value for key, value in stored.items() if key in known})
        except (OSError, zlib.error, ValueError, KeyError, TypeError):
            yield TranscriptEntry("gap", f"The rest of {part.name} cannot be read.")


def _whole_lines(part: Path) -> Iterator[bytes]:
    # A part has no end while it is being written, or if its controller was killed. The cap may also have
    # just removed it.
    with suppress(EOFError, FileNotFoundError), gzip.open(part) as file:
        yield from file
