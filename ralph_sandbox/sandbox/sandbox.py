"""One disposable container that runs one job.

The container starts with no job, so it can be started before it is needed. The job, with every variable and
file, arrives on its standard input. When the job ends, the entry script kills every other process and prints
the exit code after a random marker that the job never sees. A success is accepted at once, without waiting
for the container to exit. A failure waits, because only the engine may know that memory ran out.
"""

import json
import secrets
import time
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from ralph_sandbox.core.env_secrets import Spellings, mask
from ralph_sandbox.core.resources import Resources
from ralph_sandbox.core.text import one_line
from ralph_sandbox.core.units import MIB, format_size
from ralph_sandbox.engines.protocol import (
    KILLED,
    NETWORK_OPEN,
    SANDBOX_USER,
    ContainerSpec,
    Engine,
    Exit,
    Mount,
    NetworkOpenError,
    Output,
)
from ralph_sandbox.gateway.protocol import SILENT, SOCKET_DIR
from ralph_sandbox.sandbox import environment
from ralph_sandbox.sandbox.gateway import SOCKETS
from ralph_sandbox.sandbox.heartbeat import DEFAULT_TIMEOUT, HeartbeatSender, SilenceError
from ralph_sandbox.sandbox.job import CACHE_DIR, HOME, RELAYS, WORKSPACE, Job, LocalService
from ralph_sandbox.sandbox.line_buffer import LineBuffer, LineTooLongError

# -E and -S keep the image's and the agent's Python settings and packages out of the entry script.
# It runs the scripts of `isolated_python` too, which expect UTF-8 whatever the locale.
ENTRY = ("/usr/bin/python3", "-E", "-S", "-B", "-X", "utf8", "/opt/ralph/sandbox/entry.py")
# gVisor runs on threads that count against the process limit, and gives up when it is refused one.
GVISOR_CRASH = 2
CAUSE_WIDTH = 500

Stream = Literal["stdout", "stderr"]


@dataclass(frozen=True)
class OutputLimits:
    """Limits on one job's output. Far above real work, whose longest line is a tool result with an image."""

    line_bytes: int = 32 * MIB
    total_bytes: int = 256 * MIB
    lines: int = 1_000_000


@dataclass(frozen=True)
class SandboxSpec:
    run_id: str
    image: str
    user: str = SANDBOX_USER
    resources: Resources = field(default_factory=Resources)
    runtime: str | None = None
    mounts: tuple[Mount, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)  # sent with the job: may hold secrets
    files: Mapping[str, str] = field(default_factory=dict, repr=False)  # path under HOME: text
    services: tuple[LocalService, ...] = ()
    output: OutputLimits = OutputLimits()
    folder: str = ""  # where jobs and services start, from the top of the workspace
    heartbeat_timeout: float = DEFAULT_TIMEOUT
    secrets: Spellings = field(default_factory=dict, repr=False)  # masked in all that a job prints
    has_gateway: bool = True  # without its sockets, a sandbox has no way out at all
    authority: str = ""  # PEM: the CA with which the gateway answers for inspected hosts


@dataclass(frozen=True)
class Line:
    """One line of a job's output, without its line feed. It may hold control characters."""

    stream: Stream
    text: str


@dataclass(frozen=True)
class JobEnded:
    """The job and all its processes have ended. `cause` says why it was killed or could not start."""

    code: int
    cause: str | None = None


class SandboxContainer:
    """A started sandbox container and its heartbeat: the part that `Sandbox` and `Terminal` share."""

    def __init__(
        self,
        engine: Engine,
        spec: SandboxSpec,
        role: str,
        mounts: Iterable[Mount],
        cache: str | None,
        command: tuple[str, ...],
    ) -> None:
        self._spec = spec
        self._cache = cache
        self._counts_processes = engine.cluster() is not None  # a pod has no limit of the kernel's
        own_mounts = [Mount(None, HOME, writable=True), Mount(cache, CACHE_DIR, writable=True)]
        if spec.has_gateway:
            own_mounts.append(Mount(engine.ensure_volume(spec.run_id, SOCKETS), SOCKET_DIR))
        container_spec = ContainerSpec(
            run_id=spec.run_id,
            role=role,
            image=spec.image,
            command=command,
            mounts=(*own_mounts, *mounts, *spec.mounts),
            env={"RALPH_HEARTBEAT_TIMEOUT": str(spec.heartbeat_timeout)},
            user=spec.user,
            resources=spec.resources,
            runtime=spec.runtime,
            own_init=True,
        )
        self._container = engine.start(container_spec)
        # Each beat is a space, which an older entry script ignores as white space in its JSON.
        self._heartbeat = HeartbeatSender(lambda: self._container.send(b" "), spec.heartbeat_timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def remove(self) -> None:
        """Kills and removes the container. Safe to repeat."""
        self._heartbeat.stop()
        self._container.remove()

    def _send(self, message: dict[str, Any]) -> None:
        self._container.send(json.dumps(message).encode() + b"\n")

    def _raise_if_refused(self, end: Exit) -> None:
        """Raises if the entry script ended for a cause that has nothing to do with the job."""
        if end.code == SILENT:
            raise SilenceError(self._spec.heartbeat_timeout)
        if end.code == NETWORK_OPEN:
            raise NetworkOpenError("the run's canary or the cluster's API")

    def _request(self, job: Job) -> dict[str, Any]:
        """The message that asks the entry script to run `job`. Older images read these keys too."""
        spec = self._spec
        service_env = {name: value for service in spec.services for name, value in service.env.items()}
        cwd = f"{WORKSPACE}/{spec.folder}".rstrip("/")
        defaults = environment.default_variables(spec.user)
        return {
            "argv": job.argv,
            "stdin": job.stdin,
            "cwd": cwd,
            "env": {**defaults, **spec.env, **service_env, **environment.PROXY_VARIABLES, **job.env},
            "path": environment.INSTALL_PATH,
            "folders": (*environment.FOLDERS, cwd),  # an agent may have removed the project's folder
            "files": {**environment.DOTFILES, **spec.files, **job.files},
            "relays": RELAYS,
            "authority": spec.authority,
            "services": [{**vars(service), "env": dict(service.env)} for service in spec.services],
            "scratch": ("/tmp", HOME) if self._cache else ("/tmp", HOME, CACHE_DIR),
            "causes": _causes(spec),
            **({"max_processes": spec.resources.processes} if self._counts_processes else {}),
        }


def _causes(sandbox_spec: SandboxSpec) -> dict[str, str]:
    """The message to show for each limit that a job can reach."""
    limits = sandbox_spec.resources
    return {
        "memory": f"out of memory (the limit is {format_size(limits.memory)})",
        "processes": f"process limit reached ({limits.processes} processes and threads)",
        **{
            folder: f"full {folder} (it holds {format_size(limits.tmp)})"
            for folder in ("/tmp", HOME, CACHE_DIR)
        },
    }


class Sandbox(SandboxContainer):
    def __init__(
        self,
        engine: Engine,
        sandbox_spec: SandboxSpec,
        role: str,
        mounts: Iterable[Mount] = (),
        cache: str | None = None,
    ) -> None:
        """`cache` names the volume for package caches; without one they start empty, in memory."""
        super().__init__(engine, sandbox_spec, role, mounts, cache, ENTRY)
        self._marker = f"ralph-ended-{secrets.token_hex(8)}:"
        limit = sandbox_spec.output.line_bytes
        self._buffers: dict[Stream, LineBuffer] = {"stdout": LineBuffer(limit), "stderr": LineBuffer(limit)}
        self._lines: deque[Line] = deque()
        self._bytes_seen = 0
        self._lines_seen = 0
        self._announced: dict[Stream, JobEnded] = {}
        self._ended: JobEnded | None = None
        # The features that the entry script announces before the job begins. The oldest announces none.
        self.abilities: list[str] = []

    def begin(self, job: Job) -> None:
        self._send({**self._request(job), "marker": self._marker})

    def read(self, timeout: float) -> Line | JobEnded | None:
        """Returns the next line, or None on a timeout. After the last line, always returns the `JobEnded`."""
        deadline = time.monotonic() + timeout
        while not self._lines and not self._ended:
            piece = self._container.read(max(0, deadline - time.monotonic()))
            if isinstance(piece, Output):
                self._add_output(piece)
            elif isinstance(piece, Exit):
                self._finish(piece)
            if time.monotonic() >= deadline:
                break
        return self._lines.popleft() if self._lines else self._ended

    def _add_output(self, output: Output) -> None:
        limits = self._spec.output
        try:
            lines = self._buffers[output.stream].feed(output.data)
        except LineTooLongError:
            self._kill(f"over-long line of output (the limit is {format_size(limits.line_bytes)})")
            return
        self._bytes_seen += len(output.data)
        self._lines_seen += len(lines)
        if self._bytes_seen > limits.total_bytes:
            self._kill(f"too much output (the limit is {format_size(limits.total_bytes)})")
        elif self._lines_seen > limits.lines:
            self._kill(f"too much output (the limit is {limits.lines:,} lines)")
        else:
            for line in lines:
                self._add_line(output.stream, line)

    def _add_line(self, stream: Stream, data: bytes) -> None:
        # The entry script's marked line can start in the middle of one of the job's lines.
        line = mask(data.decode(errors="replace"), self._spec.secrets)
        text, marked, words = line.partition(self._marker)
        code, _, cause = words.partition(" ")
        if code == "can":
            self.abilities = cause.split()
        elif code.isdecimal():
            self._announced[stream] = JobEnded(int(code), one_line(cause, CAUSE_WIDTH) or None)
            if list(self._announced.values()) == [JobEnded(0)] * len(self._buffers):
                self._ended = JobEnded(0)
        if text or not marked:
            self._lines.append(Line(stream, text))

    def _kill(self, cause: str) -> None:
        self._container.kill()
        self._ended = JobEnded(KILLED, cause)

    def _finish(self, end: Exit) -> None:
        for stream, buffer in self._buffers.items():
            if partial := buffer.flush():
                self._add_line(stream, partial)
        announced = next(iter(self._announced.values()), None)
        self._heartbeat.stop()
        if not announced:
            self._raise_if_refused(end)
        if end.out_of_memory:
            self._ended = JobEnded(end.code or KILLED, _causes(self._spec)["memory"])
        else:
            self._ended = announced or JobEnded(end.code or KILLED, self._explain_exit(end.code))

    def _explain_exit(self, code: int) -> str:
        """Explains a container that exited before its entry script reported the end of the job."""
        if code == GVISOR_CRASH and self._spec.runtime:
            return f"{_causes(self._spec)['processes']}, or the runtime {self._spec.runtime} crashed"
        return "the sandbox was killed" if code == KILLED else f"the sandbox itself failed (exit code {code})"
