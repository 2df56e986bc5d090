"""One disposable container that runs one job.

It starts empty-handed and waits, so it can be started ahead of its turn. The job, with every variable and
file, arrives on its standard input. The entry script announces the end, behind a marker that the job never
sees, once it has killed all else. For a success that spares the wait for the engine to tear the container
down. Any other end waits for the engine, which may know of a memory limit that the script could not see.
"""

import json
import secrets
import time
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from ralph_sandbox.core.passed import Spellings, mask
from ralph_sandbox.core.resources import Resources
from ralph_sandbox.core.text import one_line
from ralph_sandbox.core.units import MIB, format_size
from ralph_sandbox.engines.protocol import SANDBOX_USER, Container, ContainerSpec, Engine, Exit, Mount, Output
from ralph_sandbox.gateway.protocol import SILENT, SOCKET_DIR
from ralph_sandbox.sandbox import environment
from ralph_sandbox.sandbox.gateway import socket_volume
from ralph_sandbox.sandbox.heartbeat import DEFAULT_TIMEOUT, HeartbeatSender, SilenceError
from ralph_sandbox.sandbox.job import (
    CACHE_DIR,
    HOME,
    MODEL_PORT,
    MODEL_SOCKET_PATH,
    PROXY_PORT,
    PROXY_SOCKET_PATH,
    WORKSPACE,
    Job,
    Service,
)
from ralph_sandbox.sandbox.line_buffer import LineBuffer, LineTooLongError

# -E and -S keep the image's and the agent's Python settings and packages out of the entry script.
ENTRY = ("/usr/bin/python3", "-E", "-S", "-B", "/opt/ralph/sandbox/entry.py")
KILLED = 137
# gVisor runs on threads that count against the process limit, and gives up when it is refused one.
GVISOR_CRASH = 2
CAUSE_WIDTH = 500

Stream = Literal["stdout", "stderr"]


@dataclass(frozen=True)
class OutputLimits:
    """For one job. Far above real work: the longest honest line is a tool result that holds an image."""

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
    services: tuple[Service, ...] = ()
    output: OutputLimits = OutputLimits()
    folder: str = ""  # where jobs and services start, from the top of the workspace
    heartbeat_timeout: float = DEFAULT_TIMEOUT
    secrets: Spellings = field(default_factory=dict, repr=False)  # masked in all that a job prints


@dataclass(frozen=True)
class Line:
    """Without its line feed, and not yet sanitised."""

    stream: Stream
    text: str


@dataclass(frozen=True)
class JobEnded:
    """No process of the job is left. With a `cause`, it was cut short or never began, and `code` is not 0."""

    code: int
    cause: str | None = None


def container_spec(
    engine: Engine,
    sandbox_spec: SandboxSpec,
    role: str,
    command: tuple[str, ...],
    mounts: Iterable[Mount],
    cache: str | None,
) -> ContainerSpec:
    own_mounts = (
        Mount(None, HOME, writable=True),
        Mount(cache, CACHE_DIR, writable=True),
        Mount(socket_volume(engine, sandbox_spec.run_id), SOCKET_DIR),
    )
    return ContainerSpec(
        run_id=sandbox_spec.run_id,
        role=role,
        image=sandbox_spec.image,
        command=command,
        mounts=(*own_mounts, *mounts, *sandbox_spec.mounts),
        env={"RALPH_HEARTBEAT_TIMEOUT": str(sandbox_spec.heartbeat_timeout)},
        user=sandbox_spec.user,
        resources=sandbox_spec.resources,
        runtime=sandbox_spec.runtime,
        own_init=True,
    )


def start_heartbeat(container: Container, sandbox_spec: SandboxSpec) -> HeartbeatSender:
    """Each beat is a space, which an entry script that knows of no heartbeat takes for part of its JSON."""
    return HeartbeatSender(lambda: container.send(b" "), sandbox_spec.heartbeat_timeout)


def job_order(plan: SandboxSpec, job: Job, cache: str | None) -> dict[str, Any]:
    """The job as the entry script takes it."""
    service_env = {name: value for service in plan.services for name, value in service.env.items()}
    cwd = f"{WORKSPACE}/{plan.folder}".rstrip("/")
    return {
        "argv": job.argv,
        "stdin": job.stdin,
        "cwd": cwd,
        "env": {
            **environment.default_variables(plan.user),
            **plan.env,
            **service_env,
            **environment.PROXY_VARIABLES,
            **job.env,
        },
        "path": environment.INSTALL_PATH,
        "folders": (*environment.FOLDERS, cwd),  # an agent may have removed the project's folder
        "files": {**environment.DOTFILES, **plan.files, **job.files},
        "relays": [(PROXY_PORT, PROXY_SOCKET_PATH), (MODEL_PORT, MODEL_SOCKET_PATH)],
        "services": [{**vars(service), "env": dict(service.env)} for service in plan.services],
        "scratch": ("/tmp", HOME) if cache else ("/tmp", HOME, CACHE_DIR),
        "causes": _causes(plan),
    }


def _causes(sandbox_spec: SandboxSpec) -> dict[str, str]:
    limits = sandbox_spec.resources
    return {
        "memory": f"out of memory (the limit is {format_size(limits.memory)})",
        "processes": f"process limit reached ({limits.processes} processes and threads)",
        **{
            folder: f"full {folder} (it holds {format_size(limits.tmp)})"
            for folder in ("/tmp", HOME, CACHE_DIR)
        },
    }


class Sandbox:
    def __init__(
        self,
        engine: Engine,
        sandbox_spec: SandboxSpec,
        role: str,
        mounts: Iterable[Mount] = (),
        cache: str | None = None,
    ) -> None:
        """`cache` names the volume for package caches; without one they start empty, in memory."""
        self._spec = sandbox_spec
        self._marker = f"ralph-ended-{secrets.token_hex(8)}:"
        limit = sandbox_spec.output.line_bytes
        self._buffers: dict[Stream, LineBuffer] = {"stdout": LineBuffer(limit), "stderr": LineBuffer(limit)}
        self._lines: deque[Line] = deque()
        self._bytes_seen = 0
        self._lines_seen = 0
        self._announced: dict[Stream, JobEnded] = {}
        self._ended: JobEnded | None = None
        self._cache = cache
        # What the entry script says it can do, before the job begins. The first release's says nothing.
        self.abilities: list[str] = []
        self._container = engine.start(container_spec(engine, sandbox_spec, role, ENTRY, mounts, cache))
        self._heartbeat = start_heartbeat(self._container, sandbox_spec)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def begin(self, job: Job) -> None:
        order = {**job_order(self._spec, job, self._cache), "marker": self._marker}
        self._container.send(json.dumps(order).encode() + b"\n")

    def read(self, timeout: float) -> Line | JobEnded | None:
        """The next line, then the `JobEnded` for ever after; None on a timeout."""
        deadline = time.monotonic() + timeout
        while not self._lines and not self._ended:
            piece = self._container.read(max(0, deadline - time.monotonic()))
            if isinstance(piece, Output):
                self._take(piece)
            elif isinstance(piece, Exit):
                self._finish(piece)
            if time.monotonic() >= deadline:
                break
        return self._lines.popleft() if self._lines else self._ended

    def remove(self) -> None:
        """Returns once nothing of it runs. Safe to repeat."""
        self._heartbeat.stop()
        self._container.remove()

    def _take(self, output: Output) -> None:
        limits = self._spec.output
        try:
            lines = self._buffers[output.stream].feed(output.data)
        except LineTooLongError:
            self._cut(f"over-long line of output (the limit is {format_size(limits.line_bytes)})")
            return
        self._bytes_seen += len(output.data)
        self._lines_seen += len(lines)
        if self._bytes_seen > limits.total_bytes:
            self._cut(f"too much output (the limit is {format_size(limits.total_bytes)})")
        elif self._lines_seen > limits.lines:
            self._cut(f"too much output (the limit is {limits.lines:,} lines)")
        else:
            for line in lines:
                self._add(output.stream, line)

    def _add(self, stream: Stream, data: bytes) -> None:
        # The entry script's last words can land in the middle of one of the job's lines.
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

    def _cut(self, cause: str) -> None:
        self._container.kill()
        self._ended = JobEnded(KILLED, cause)

    def _finish(self, end: Exit) -> None:
        for stream, buffer in self._buffers.items():
            if partial := buffer.flush():
                self._add(stream, partial)
        announced = next(iter(self._announced.values()), None)
        self._heartbeat.stop()
        if end.code == SILENT and not announced:
            raise SilenceError(self._spec.heartbeat_timeout)
        if end.out_of_memory:
            self._ended = JobEnded(end.code or KILLED, _causes(self._spec)["memory"])
        else:
            self._ended = announced or JobEnded(end.code or KILLED, self._death(end.code))

    def _death(self, code: int) -> str:
        """Why the entry script had no last word."""
        if code == GVISOR_CRASH and self._spec.runtime:
            return f"{_causes(self._spec)['processes']}, or the runtime {self._spec.runtime} crashed"
        return "the sandbox was killed" if code == KILLED else f"the sandbox itself failed (exit code {code})"
