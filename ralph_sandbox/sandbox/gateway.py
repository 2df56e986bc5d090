"""The run's gateway container, driven over its standard input and output.

It uses the host's network for outgoing connections, and listens only on unix sockets in one of the run's
volumes. Sandboxes mount that volume, so they can start before the gateway does.
"""

import queue
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from types import MappingProxyType

from ralph_sandbox.core.errors import RESUME, InfrastructureError, UsageError
from ralph_sandbox.core.events import REFRESH_HINT
from ralph_sandbox.core.resources import Resources
from ralph_sandbox.core.text import one_line
from ralph_sandbox.core.units import MIB, format_duration
from ralph_sandbox.engines.protocol import Container, ContainerSpec, Engine, Exit, Mount
from ralph_sandbox.gateway import protocol as gw
from ralph_sandbox.sandbox.heartbeat import DEFAULT_TIMEOUT, HeartbeatSender, SilenceError
from ralph_sandbox.sandbox.inspection import InspectionSpec
from ralph_sandbox.sandbox.line_buffer import LineBuffer

# A core dump would hold the key. Set here, since a ulimit given to Podman replaces all of its own.
COMMAND = ("sh", "-c", "ulimit -c 0 && exec python3 -S -m ralph_sandbox.gateway")
RESOURCES = Resources(memory=2048 * MIB, cpus=2, processes=256, tmp=16 * MIB)
SOCKETS = "gateway"  # the purpose of the volume that holds the gateway's sockets
ANSWER_TIMEOUT = 120
MAX_REPORT_BYTES = MIB
KEPT_STDERR_BYTES = 4096


class Gateway:
    """One gateway container, started once. After a failure the controller makes a new `Gateway`.

    `on_report` runs in a reader thread. If it raises, the gateway stops, so nothing goes unrecorded.
    """

    _container: Container  # set by `start`

    def __init__(
        self,
        engine: Engine,
        run_id: str,
        image: str,
        configure: gw.Configure,
        on_report: Callable[[gw.Report], None],
        hosts: Mapping[str, str] = MappingProxyType({}),
        heartbeat_timeout: float = DEFAULT_TIMEOUT,
        inspection: InspectionSpec | None = None,
    ) -> None:
        self._engine = engine
        self._spec = ContainerSpec(
            run_id, "gateway", image, COMMAND, resources=RESOURCES, network="host", hosts=hosts
        )
        self._configure = configure
        self._inspection = inspection
        self._on_report = on_report
        self._timeout = heartbeat_timeout
        self._failure: InfrastructureError | None = InfrastructureError("The gateway is not running.", RESUME)
        self._heartbeat: HeartbeatSender | None = None
        self._reader: threading.Thread | None = None
        self._lines = LineBuffer(MAX_REPORT_BYTES)
        self._answers: queue.SimpleQueue[gw.Report | None] = queue.SimpleQueue()
        self._asking = threading.Lock()
        self._known_commands: list[str] = []
        self._usages_recorded = 0

    @property
    def alive(self) -> bool:
        return self._failure is None

    @property
    def follows_controller(self) -> bool:
        """Whether it waits for usage to be recorded, and exits when heartbeats stop. Older images do not."""
        return self._heartbeat is not None

    def start(self) -> None:
        """Starts the container, and returns once it listens on its sockets."""
        sockets = Mount(self._engine.ensure_volume(self._spec.run_id, SOCKETS), gw.SOCKET_DIR, writable=True)
        self._container = self._engine.start(replace(self._spec, mounts=(sockets,)))
        self._failure = None
        self._reader = threading.Thread(target=self._listen, name="gateway-reports", daemon=True)
        self._reader.start()
        self._ask(self._configure, gw.Ready)
        if self._inspection and not self.tell(self._inspection.command):
            self.stop()
            raise UsageError("This run's gateway is too old for read-only hosts and logins.", REFRESH_HINT)
        beat = gw.Heartbeat(self._timeout)
        if self.tell(gw.Recorded(0)) and self.tell(beat):
            self._heartbeat = HeartbeatSender(lambda: self.tell(beat), self._timeout)

    def open(self, placeholder: str | None, max_context: int | None = None) -> None:
        """Lets a sandbox's traffic through. Model calls must carry `placeholder`; None refuses them all."""
        self._ask(gw.Open(placeholder, max_context), gw.Opened)

    def close(self) -> None:
        """Stops that traffic. Returns, or raises, only after `on_report` has had every report about it."""
        self._ask(gw.Close(), gw.Closed)

    def tell(self, command: gw.Command) -> bool:
        """Sends a command that has no answer. Returns False if the gateway's image is too old to know it."""
        if known := type(command).__name__ in self._known_commands:
            self._container.send(gw.encode(command))
        return known

    def stop(self) -> None:
        """Kills and removes the container, if it was started. Safe to repeat."""
        reader, self._reader = self._reader, None
        if reader is None:
            return
        if self._heartbeat:
            self._heartbeat.stop()
        try:
            self._container.kill()
            reader.join(ANSWER_TIMEOUT)
        finally:
            self._container.remove()

    def _ask(self, command: gw.Command, expected: type[gw.Report]) -> None:
        with self._asking:
            if self._failure is None:
                self._container.send(gw.encode(command))
            try:
                # An answer of another kind belongs to a question that Ctrl-C interrupted.
                while self._failure is None:
                    if isinstance(self._answers.get(timeout=ANSWER_TIMEOUT), expected):
                        return
            except queue.Empty:
                self.stop()
                self._failure = _stopped(f"it gave no answer in {ANSWER_TIMEOUT} s")
        raise self._failure

    def _listen(self) -> None:
        try:
            ending = self._deliver()
        except Exception as error:
            ending = _stopped(getattr(error, "cause", None) or f"{type(error).__name__}: {error}")
        self._failure = ending or _stopped(f"it gave no sign of life for {format_duration(self._timeout)}")
        self._answers.put(None)
        with suppress(InfrastructureError):
            self._container.kill()
            if ending is None:
                self._deliver()  # the engine answers again, and may still have the last reports

    def _deliver(self) -> InfrastructureError | None:
        """Passes reports on until the container exits, and returns why it did. None if it stops answering."""
        stderr = b""
        while not isinstance(piece := self._container.read(self._timeout), Exit):
            if piece is None and self._heartbeat:
                return None
            if piece and piece.stream == "stderr":
                stderr = (stderr + piece.data)[-KEPT_STDERR_BYTES:]
            elif piece:
                for line in self._lines.feed(piece.data):
                    self._route(line)
        if piece.code == gw.SILENT:
            return SilenceError(self._timeout)
        if piece.out_of_memory:
            return _stopped("it ran out of memory")
        last_line = one_line(stderr.decode(errors="replace").strip().rpartition("\n")[2])
        return _stopped(f"exit code {piece.code}" + (f" ({last_line})" if last_line else ""))

    def _route(self, line: bytes) -> None:
        message = gw.decode(line)
        if isinstance(message, gw.Ready):
            self._known_commands = message.commands
        if isinstance(message, gw.Ready | gw.Opened | gw.Closed):
            self._answers.put(message)
        elif isinstance(message, gw.CertificateWanted) and self._inspection:
            self.tell(self._inspection.certificate(message.host))
        elif not isinstance(message, gw.Command | gw.Alive):
            self._on_report(message)
        if isinstance(message, gw.Usage):
            self._usages_recorded += 1
            self.tell(gw.Recorded(self._usages_recorded))


def _stopped(cause: str) -> InfrastructureError:
    return InfrastructureError(f"The gateway stopped: {one_line(cause).rstrip('.')}.", RESUME)
