"""The controller's client for the keeper container, whose own code is in docker/keeper/.

The keeper is locked down like a sandbox, runs nothing of the agent's, and ends with the controller.

The two exchange frames on its standard input and output. A request is a JSON message, any number of
data frames, then an empty data frame. The answer is any number of data frames, then a JSON message.
"""

import io
import json
import struct
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import IO, Any

from ralph_sandbox.core.errors import RESUME, InfrastructureError
from ralph_sandbox.core.resources import Resources
from ralph_sandbox.core.text import one_line
from ralph_sandbox.core.units import MIB, format_duration
from ralph_sandbox.engines.protocol import ContainerSpec, Engine, Exit, Mount
from ralph_sandbox.sandbox.heartbeat import DEFAULT_TIMEOUT

COMMAND = ("/usr/bin/python3", "-E", "-S", "-B", "-X", "utf8", "/opt/ralph/keeper/main.py")
RESOURCES = Resources(cpus=4.0, processes=256)
FRAME = struct.Struct(">cI")
MESSAGE, DATA = b"M", b"D"
FRAME_LIMIT = 4 * MIB
# The seconds that a working keeper may take to answer. Indexing a very large history takes the longest.
SILENCE_LIMIT = 1800
KEPT_STDERR = 2000
PULSE = b"\0"  # on standard error, about once a second while it works

Body = Callable[[IO[bytes]], object]


class AnswerTooLargeError(Exception):
    """The keeper sent more data than the request allowed."""


class Keeper:
    """A running keeper, for one thread at a time. A failed or interrupted request removes the container."""

    def __init__(
        self,
        engine: Engine,
        run_id: str,
        image: str,
        user: str,
        runtime: str | None,
        mounts: Iterable[Mount],
        heartbeat_timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        spec = ContainerSpec(
            run_id,
            "keeper",
            image,
            COMMAND,
            tuple(mounts),
            user=user,
            resources=RESOURCES,
            runtime=runtime,
            sockets=False,
        )
        self._container = engine.start(spec)
        self._received = bytearray()
        self._stderr = b""
        self._timeout = heartbeat_timeout  # for any sign of life
        self.alive = True
        self.abilities: frozenset[str] = frozenset()

    def configure(self, **rules: Any) -> None:
        """Sends the rules, which must come first, and learns the `abilities`. The first release has none."""
        self.abilities = frozenset(self.ask("configure", **rules).get("abilities", ()))
        if "pulse" not in self.abilities:
            self._timeout = SILENCE_LIMIT

    def ask(
        self,
        action: str,
        body: Body | None = None,
        sink: IO[bytes] | None = None,
        cap: int = 0,
        **details: Any,
    ) -> dict[str, Any]:
        """Sends a request and returns the answer's message.

        `body` writes the request's data. The answer's data goes to `sink`, and may be `cap` bytes at most.
        """
        try:
            message = json.dumps({"action": action, **details}).encode()
            request = FRAME.pack(MESSAGE, len(message)) + message
            if body:
                self._container.send(request)
                request = b""
                with io.BufferedWriter(_Upload(self._container.send), MIB) as upload:
                    body(upload)
            self._container.send(request + FRAME.pack(DATA, 0))
            answer = self._read_answer(sink, cap)
        except BaseException:
            self.remove()
            raise
        if "error" in answer:
            self.remove()
            raise InfrastructureError(f"The workspace failed: {one_line(answer['error'], 500)}", RESUME)
        return answer

    def remove(self) -> None:
        self.alive = False
        # If the engine is down, so is the container. If it is only unreachable, the keeper exits on EOF.
        with suppress(InfrastructureError):
            self._container.remove()

    def _read_answer(self, sink: IO[bytes] | None, cap: int) -> dict[str, Any]:
        while True:
            kind, size = FRAME.unpack(self._read(FRAME.size))
            if size > FRAME_LIMIT:
                raise InfrastructureError("The workspace's keeper gave an over-long answer.", RESUME)
            data = self._read(size)
            if kind == MESSAGE:
                return dict(json.loads(data))
            cap -= size
            if sink is None or cap < 0:
                raise AnswerTooLargeError
            sink.write(data)

    def _read(self, size: int) -> bytes:
        pulses = 0
        while len(self._received) < size:
            piece = self._container.read(self._timeout) if pulses < SILENCE_LIMIT else None
            if piece is None or isinstance(piece, Exit):
                waited = self._timeout if pulses < SILENCE_LIMIT else SILENCE_LIMIT
                cause = self._cause(piece, waited)
                raise InfrastructureError(f"The workspace's keeper stopped: {cause}.", RESUME)
            if piece.stream == "stdout":
                self._received += piece.data
            else:
                pulses += piece.data.count(PULSE)
                self._stderr = (self._stderr + piece.data.replace(PULSE, b""))[-KEPT_STDERR:]
        data = bytes(self._received[:size])
        del self._received[:size]
        return data

    def _cause(self, end: Exit | None, waited: float) -> str:
        if end is None:
            return f"it gave no answer in {format_duration(waited)}"
        last_line = one_line(self._stderr.decode(errors="replace").strip().rpartition("\n")[2])
        return "it ran out of memory" if end.out_of_memory else last_line or f"exit code {end.code}"


class _Upload(io.RawIOBase):
    def __init__(self, send: Callable[[bytes], None]) -> None:
        self._send = send

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if data:
            self._send(FRAME.pack(DATA, len(data)) + bytes(data))
        return len(data)
