"""The run's gateway container, driven over its standard input and output.

It shares the host's network, for dialling out, and listens only on unix sockets in a volume of the run's
own. Sandboxes mount that volume, so they can start before the gateway does.
"""

import queue
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import MappingProxyType

from ralph_sandbox.core.errors import RESUME, InfrastructureError
from ralph_sandbox.core.resources import Resources
from ralph_sandbox.core.text import one_line
from ralph_sandbox.core.units import MIB, format_duration
from ralph_sandbox.engines.protocol import Container, ContainerSpec, Engine, Exit, Mount
from ralph_sandbox.gateway.protocol import (
    SILENT,
    SOCKET_DIR,
    Alive,
    Close,
    Closed,
    Command,
    Configure,
    Heartbeat,
    Open,
    Opened,
    Ready,
    Recorded,
    Report,
    Usage,
    decode,
    encode,
)
from ralph_sandbox.sandbox import heartbeat
from ralph_sandbox.sandbox.line_buffer import LineBuffer

# A core dump would hold the key. Set here, since a ulimit given to Podman replaces all of its own.
COMMAND = ("sh", "-c", "ulimit -c 0 && exec python3 -S -m ralph_sandbox.gateway")
RESOURCES = Resources(memory=2048 * MIB, cpus=2, processes=256, tmp=16 * MIB)
SOCKETS = "gateway"  # the purpose of the volume that holds them
ANSWER_TIMEOUT = 120
MAX_REPORT_BYTES = MIB
KEPT_STDERR_BYTES = 4096


def socket_volume(engine: Engine, run_id: str) -> str:
    return engine.ensure_volume(run_id, SOCKETS)


class Gateway:
    """`on_report` runs in a reader thread. If it raises, the gateway stops, so nothing goes unrecorded."""

    def __init__(
        self,
        engine: Engine,
        run_id: str,
        image: str,
        configure: Configure,
        on_report: Callable[[Report], None],
        hosts: Mapping[str, str] = MappingProxyType({}),
        heartbeat_timeout: float = heartbeat.DEFAULT_TIMEOUT,
    ) -> None:
        self._engine = engine
        self._run_id = run_id
        self._image = image
        self._configure = configure
        self._on_report = on_report
        self._hosts = hosts
        self._heartbeat_timeout = heartbeat_timeout
        self._link: _Link | None = None

    @property
    def alive(self) -> bool:
        return self._link is not None and self._link.failure is None

    @property
    def follows_controller(self) -> bool:
        """Whether it waits for its usage to be recorded, and ends on silence. An older image does neither."""
        return self._running().heartbeat is not None

    def start(self) -> None:
        """Returns once its sockets are served. Replaces the container of an earlier start."""
        self.stop()
        spec = ContainerSpec(
            run_id=self._run_id,
            role="gateway",
            image=self._image,
            command=COMMAND,
            mounts=(Mount(socket_volume(self._engine, self._run_id), SOCKET_DIR, writable=True),),
            resources=RESOURCES,
            network="host",
            hosts=self._hosts,
        )
        self._link = _Link(self._engine.start(spec), self._on_report, self._heartbeat_timeout)
        self._ask(self._configure)
        self._link.start_heartbeat()

    def open(self, placeholder: str | None, max_context: int | None = None) -> None:
        self._ask(Open(placeholder, max_context))

    def close(self) -> None:
        """Returns, or raises, only after every report of the turn was delivered."""
        self._ask(Close())

    def tell(self, command: Command) -> bool:
        """Sends a command that has no answer. False if the gateway's image is too old to know it."""
        return self._running().tell(command)

    def stop(self) -> None:
        """Safe to repeat."""
        link, self._link = self._link, None
        if link:
            link.cut()

    def _ask(self, command: Command) -> None:
        self._running().ask(command)

    def _running(self) -> "_Link":
        if self._link is None:
            raise InfrastructureError("The gateway is not running.", RESUME)
        return self._link


class _Link:
    """The conversation with one container."""

    def __init__(self, container: Container, on_report: Callable[[Report], None], timeout: float) -> None:
        self.failure: InfrastructureError | None = None
        self.heartbeat: heartbeat.HeartbeatSender | None = None
        self._timeout = timeout
        self._recorded = 0
        self._lines = LineBuffer(MAX_REPORT_BYTES)
        self._container = container
        self._on_report = on_report
        self._answers: queue.SimpleQueue[Report | None] = queue.SimpleQueue()
        self._asking = threading.Lock()
        self._known_commands: list[str] = []
        self._reader = threading.Thread(target=self._listen, name="gateway-reports", daemon=True)
        self._reader.start()

    def ask(self, command: Command) -> None:
        expected = {Configure: Ready, Open: Opened, Close: Closed}[type(command)]
        with self._asking:
            if self.failure is None:
                self._container.send(encode(command))
            try:
                # An answer of another kind belongs to a question that Ctrl-C interrupted.
                while self.failure is None:
                    if isinstance(self._answers.get(timeout=ANSWER_TIMEOUT), expected):
                        return
            except queue.Empty:
                self.cut()
                self.failure = _stopped(f"it gave no answer in {ANSWER_TIMEOUT} s")
        raise self.failure

    def tell(self, command: Command) -> bool:
        if known := type(command).__name__ in self._known_commands:
            self._container.send(encode(command))
        return known

    def start_heartbeat(self) -> None:
        beat = Heartbeat(self._timeout)
        if self.tell(Recorded(0)) and self.tell(beat):
            self.heartbeat = heartbeat.HeartbeatSender(lambda: self.tell(beat), self._timeout)

    def cut(self) -> None:
        if self.heartbeat:
            self.heartbeat.stop()
        try:
            self._container.kill()
            self._reader.join(ANSWER_TIMEOUT)
        finally:
            self._container.remove()

    def _listen(self) -> None:
        try:
            ending = self._deliver()
        except Exception as error:
            ending = _stopped(getattr(error, "cause", None) or f"{type(error).__name__}: {error}")
        self.failure = ending or _stopped(f"it gave no sign of life for {format_duration(self._timeout)}")
        self._answers.put(None)
        with suppress(InfrastructureError):
            self._container.kill()
            if ending is None:
                self._deliver()  # the engine answers again, and may still have the last reports

    def _deliver(self) -> InfrastructureError | None:
        """Passes reports on until the container exits, and says how it did. None if it falls silent."""
        stderr = b""
        while not isinstance(piece := self._container.read(self._timeout), Exit):
            if piece is None and self.heartbeat:
                return None
            if piece and piece.stream == "stderr":
                stderr = (stderr + piece.data)[-KEPT_STDERR_BYTES:]
            elif piece:
                for line in self._lines.feed(piece.data):
                    self._route(line)
        if piece.code == SILENT:
            return heartbeat.SilenceError(self._timeout)
        if piece.out_of_memory:
            return _stopped("it ran out of memory")
        last_line = one_line(stderr.decode(errors="replace").strip().rpartition("\n")[2])
        return _stopped(f"exit code {piece.code}" + (f" ({last_line})" if last_line else ""))

    def _route(self, line: bytes) -> None:
        message = decode(line)
        if isinstance(message, Ready):
            self._known_commands = message.commands
        if isinstance(message, Ready | Opened | Closed):
            self._answers.put(message)
        elif not isinstance(message, Command | Alive):
            self._on_report(message)
        if isinstance(message, Usage):
            self._recorded += 1
            self.tell(Recorded(self._recorded))


def _stopped(cause: str) -> InfrastructureError:
    return InfrastructureError(f"The gateway stopped: {one_line(cause).rstrip('.')}.", RESUME)
