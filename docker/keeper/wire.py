"""Frames on standard input and output. ralph_sandbox/workspace/keeper.py is the other end."""

import io
import json
import os
import struct
import sys
import threading
from typing import IO, Any

FRAME = struct.Struct(">cI")
MESSAGE, DATA = b"M", b"D"
PIECE = 1 << 20
PULSE_SECONDS = 1.0


def pulse(done: threading.Event) -> None:
    """Writes NULs to standard error until `done`, so the controller can tell slow work from a freeze."""
    while not done.wait(PULSE_SECONDS):
        os.write(2, b"\0")


def read_frame() -> bytes:
    return _read(FRAME.unpack(_read(FRAME.size))[1])


def _read(size: int) -> bytes:
    data = sys.stdin.buffer.read(size)
    if len(data) < size:
        os._exit(0)  # the controller is gone, and the container's other processes end with this one
    return data


def send_message(message: dict[str, Any]) -> None:
    _send(MESSAGE, json.dumps(message).encode())
    sys.stdout.buffer.flush()


def send_data(source: IO[bytes]) -> None:
    while piece := source.read(PIECE):
        _send(DATA, piece)


def _send(kind: bytes, data: bytes) -> None:
    sys.stdout.buffer.write(FRAME.pack(kind, len(data)) + data)


class Body(io.RawIOBase):
    """The data of one request."""

    def __init__(self) -> None:
        self._rest = memoryview(b"")
        self._ended = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._rest and not self._ended:
            self._rest = memoryview(read_frame())
            self._ended = not self._rest
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size

    def drain(self) -> None:
        while not self._ended:
            self._ended = not read_frame()
