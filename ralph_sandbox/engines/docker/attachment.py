"""A container's standard streams, over the one connection that the engine hands over on "attach"."""

import select
import socket
import ssl
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from ralph_sandbox.engines.protocol import Output

T = TypeVar("T")

FRAME_HEADER = struct.Struct(">BxxxI")
STDOUT_FRAME = 1
CHUNK_BYTES = 64 * 1024


class Attachment:
    """The attached connection. One thread may send while another reads."""

    def __init__(self, handle: Any) -> None:
        """`handle` is what the SDK's `attach_socket` returns."""
        self._handle = handle
        self._socket: socket.socket = getattr(handle, "_sock", handle)
        # A TLS connection breaks if two threads use it at once, so it is locked and never blocks.
        self._socket.setblocking(False)
        self._lock = threading.Lock()

    def send(self, data: bytes, timeout: float) -> None:
        """Sends all of `data`. Raises TimeoutError if the container accepts nothing for `timeout` seconds."""
        rest = memoryview(data)
        while rest:
            sent = self._when_ready(partial(self._socket.send, rest[:CHUNK_BYTES]), select.POLLOUT, timeout)
            rest = rest[sent:]

    def outputs(self) -> Iterator[Output]:
        """Yields the container's output until the connection ends, for whatever reason."""
        with suppress(EOFError, OSError, ValueError):
            while True:
                header = b""
                while len(header) < FRAME_HEADER.size:
                    header += self._receive(FRAME_HEADER.size - len(header))
                kind, size = FRAME_HEADER.unpack(header)
                while size:
                    data = self._receive(min(size, CHUNK_BYTES))
                    size -= len(data)
                    yield Output("stdout" if kind == STDOUT_FRAME else "stderr", data)

    def close(self) -> None:
        with self._lock:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
            # The SDK ties the socket and its response into a cycle, which would hold the descriptor open.
            getattr(self._handle, "_response", self._handle).close()
            self._socket.close()

    def _receive(self, size: int) -> bytes:
        if data := self._when_ready(partial(self._socket.recv, size), select.POLLIN, None):
            return data
        raise EOFError

    def _when_ready(self, attempt: Callable[[], T], event: int, timeout: float | None) -> T:
        while True:
            waiting = select.poll()
            with self._lock:
                try:
                    return attempt()
                except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
                    waiting.register(self._socket, event)
            if not waiting.poll(timeout and timeout * 1000):
                raise TimeoutError
