"""A sandbox whose job is connected to the user, for `shell`. docker/sandbox/terminal.py is the other end.

Messages are JSON lines, with bytes in base64. Input is sent only as fast as the job takes it, so the
container's input never backs up, and its end, which is the lifeline, is always seen at once.
"""

import base64
import json
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from ralph_sandbox.core.text import one_line
from ralph_sandbox.core.units import MIB
from ralph_sandbox.engines.protocol import Engine, Exit, Mount, Output
from ralph_sandbox.gateway.protocol import SILENT
from ralph_sandbox.sandbox.heartbeat import SilenceError
from ralph_sandbox.sandbox.job import Job
from ralph_sandbox.sandbox.line_buffer import LineBuffer
from ralph_sandbox.sandbox.sandbox import (
    CAUSE_WIDTH,
    ENTRY,
    KILLED,
    JobEnded,
    SandboxSpec,
    container_spec,
    job_order,
    start_heartbeat,
)

COMMAND = (*ENTRY[:-1], "/opt/ralph/sandbox/terminal.py")
PIECES_IN_FLIGHT = 16
TICK = 0.1

Size = tuple[int, int]  # columns, rows


class Terminal:
    def __init__(
        self, engine: Engine, sandbox_spec: SandboxSpec, mounts: Iterable[Mount], cache: str
    ) -> None:
        self._sandbox_spec, self._cache = sandbox_spec, cache
        self._container = engine.start(container_spec(engine, sandbox_spec, "shell", COMMAND, mounts, cache))
        self._heartbeat = start_heartbeat(self._container, sandbox_spec)
        self._room = threading.Semaphore(PIECES_IN_FLIGHT)

    def begin(self, job: Job, size: Size | None) -> None:
        """With a `size` the job gets a pseudo-terminal, and otherwise three pipes."""
        self._send({**job_order(self._sandbox_spec, job, self._cache), "size": size})

    def type(self, data: bytes) -> None:
        """Waits while the job is behind with its input. Empty `data` ends that input."""
        self._room.acquire()
        self._send({"input": base64.b64encode(data).decode()})

    def resize(self, size: Size) -> None:
        self._send({"size": size})

    def outputs(self) -> Iterator[Output | JobEnded | None]:
        """What the job prints, then its `JobEnded`. A None comes at each tick of silence."""
        lines, complaint = LineBuffer(MIB), ""
        while not isinstance(piece := self._container.read(TICK), Exit):
            if piece is None:
                yield None
            elif piece.stream == "stderr":
                complaint = piece.data.decode(errors="replace").strip().rpartition("\n")[2]
            else:
                for message in map(json.loads, lines.feed(piece.data)):
                    if "code" in message:
                        yield JobEnded(message["code"], one_line(message["cause"], CAUSE_WIDTH) or None)
                        return
                    if "stream" in message:
                        yield Output(message["stream"], base64.b64decode(message["data"]))
                    else:
                        self._room.release()
        if piece.code == SILENT:
            raise SilenceError(self._sandbox_spec.heartbeat_timeout)
        yield JobEnded(piece.code or KILLED, one_line(complaint) or "the sandbox was killed")

    def remove(self) -> None:
        self._heartbeat.stop()
        self._container.remove()

    def _send(self, message: dict[str, Any]) -> None:
        self._container.send(json.dumps(message).encode() + b"\n")
