"""Reads and appends to a journal. A last line with no line end was cut short, and is ignored."""

import os
from collections.abc import Iterator
from pathlib import Path

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import InfrastructureError, RalphError
from ralph_sandbox.store import codec

# These events must survive a power cut, so each is followed by an fsync, which saves the earlier ones too.
# A power cut can lose the other events since the last of these, model calls included.
_DURABLE = (ev.Started, ev.Resumed, ev.Checkpointed, ev.Landed, ev.Published, ev.Ended)
_CHUNK = 1 << 16


class Reader:
    """Each `read` gives the events that were appended since the last, so it can follow a live run."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self._line = 0

    def read(self) -> Iterator[ev.Event]:
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset)
                for line in file:
                    if not line.endswith(b"\n"):
                        return
                    event = self._decode(line)
                    self._offset += len(line)
                    self._line += 1
                    if event:
                        yield event
        except OSError as error:
            raise RalphError(f"The journal {self._path} cannot be read: {error.strerror}.") from error

    def _decode(self, line: bytes) -> ev.Event | None:
        where = f"Line {self._line + 1} of {self._path} cannot be read"
        try:
            return codec.decode(line)
        except codec.NewerFormatError as error:
            raise RalphError(f"{where}: {error}.", "Upgrade ralph-sandbox.") from error
        except ValueError as error:
            advice = "Correct that line. If you remove it, any spend that it records is forgotten."
            raise RalphError(f"{where}: {error}.", f"{advice} The run's branch is intact.") from error


class Writer:
    """Appends events, after removing an unfinished last line. The caller must hold the run's lock."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        self._size = _size_of_whole_lines(self._fd)
        os.ftruncate(self._fd, self._size)

    def append(self, event: ev.Event) -> None:
        line = codec.encode(event)
        try:
            written = 0
            while written < len(line):
                written += os.write(self._fd, line[written:])
            if isinstance(event, _DURABLE):
                os.fsync(self._fd)
        except OSError as error:
            os.ftruncate(self._fd, self._size)
            cause = f"The journal {self._path} cannot be written: {error.strerror}."
            raise InfrastructureError(cause, "Free some disk space, then resume the run.") from error
        self._size += len(line)

    def close(self) -> None:
        os.close(self._fd)


def _size_of_whole_lines(fd: int) -> int:
    end = os.fstat(fd).st_size
    while end:
        start = max(0, end - _CHUNK)
        if (found := os.pread(fd, end - start, start).rfind(b"\n")) >= 0:
            return start + found + 1
        end = start
    return 0
