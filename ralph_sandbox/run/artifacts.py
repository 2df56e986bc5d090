"""Copies the files that a stage of checks wrote, such as screenshots, into the run's directory.

The agent's code chose their names and content. So each becomes a plain file that is not executable, under a
name that cannot leave its folder, and the caps are held here as well as in the container.
"""

import io
import json
import os
import re
import shutil
import tarfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.text import list_paths
from ralph_sandbox.core.units import MIB, format_size
from ralph_sandbox.engines.protocol import Container, ContainerSpec, Engine, Mount, Output
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.sandbox.job import WORKSPACE
from ralph_sandbox.sandbox.sandbox import SandboxSpec
from ralph_sandbox.workspace.rules import DEPENDENCY_FOLDERS, Globs

FILE_BYTES, STAGE_BYTES, RUN_BYTES = 20 * MIB, 50 * MIB, 500 * MIB
STAGE_FILES = 1000
SILENCE_SECONDS = 120
CLOCK_TICK = 0.02  # seconds by which a file's time can lag behind the clock

_SENDER = Path(__file__).with_name("artifact_sender.py")
_UNSAFE = re.compile(r"[^\w .,+=@()\[\]-]|^[.-]")  # a leading dot too: no .git, .envrc or .. is made


class Artifacts:
    def __init__(self, engine: Engine, spec: RunSpec, sandbox_spec: SandboxSpec, recorder: Recorder) -> None:
        self._engine, self._spec, self._sandbox, self._recorder = engine, spec, sandbox_spec, recorder
        self._globs = spec.config.settings.artifacts

    def copy(self, tree: Sequence[Mount], name: str, began: float, stopping: Callable[[], object]) -> str:
        """Copies what was written since the monotonic time `began`. Returns its folder, or "" if none was."""
        if not self._globs:
            return ""
        run = self._recorder.run
        folder = run.artifacts / name
        container = self._start(tree)
        try:
            output = io.BufferedReader(_ContainerOutput(container, stopping))
            output.read(1)
            container.send(self._request(time.monotonic() - began + CLOCK_TICK))
            with tarfile.open(fileobj=output, mode="r|") as archive:
                self._unpack(archive, folder)
            self._make_room(folder)
        except (tarfile.TarError, OSError) as error:
            if not stopping():
                self._recorder.warn(
                    f"Some artifacts could not be copied: {getattr(error, 'strerror', error)}."
                )
        finally:
            container.remove()
        if folder.exists():
            return folder.relative_to(run.path).as_posix()
        if not folder.parent.exists():
            self._recorder.warn(f"{ev.NO_ARTIFACTS} {', '.join(self._globs)}.")
        return ""

    def _start(self, tree: Sequence[Mount]) -> Container:
        sandbox = self._sandbox
        command = ("/usr/bin/python3", "-I", "-S", "-X", "utf8", "-c", _SENDER.read_text(encoding="utf-8"))
        mounts = tuple(replace(mount, writable=False) for mount in tree if mount.target.startswith(WORKSPACE))
        spec = ContainerSpec(sandbox.run_id, "artifacts", sandbox.image, command, mounts, sockets=False)
        return self._engine.start(replace(spec, user=sandbox.user, runtime=sandbox.runtime))

    def _request(self, age: float) -> bytes:
        # A dependency folder takes long to search, so only a glob that names it leads there.
        skipped = [name for name in DEPENDENCY_FOLDERS if not any(name in glob for glob in self._globs)]
        globs = {"wanted": Globs(self._globs).expression, "skipped": Globs([".git", *skipped]).expression}
        return (
            json.dumps({**globs, "age": age, "bytes": STAGE_BYTES, "file_bytes": FILE_BYTES}).encode() + b"\n"
        )

    def _unpack(self, archive: tarfile.TarFile, folder: Path) -> None:
        room, left_out = STAGE_BYTES, []
        for count, member in enumerate(archive):
            if count == STAGE_FILES:
                left_out.append(f"{member.name} and all after it")
                break
            content = archive.extractfile(member) if member.isreg() else None
            if content is None or member.size > min(room, FILE_BYTES):
                left_out.append(member.name)
                continue
            room -= member.size
            _write_new(folder, self._masked(os.fsencode(member.name)), self._masked(content.read()))
        if left_out:
            sizes = f"{format_size(FILE_BYTES)} each, {format_size(STAGE_BYTES)} together"
            caps = f"{sizes}, {STAGE_FILES:,} files"
            self._recorder.warn(f"Artifacts over the caps ({caps}) were not copied: {list_paths(left_out)}.")

    def _masked(self, data: bytes) -> bytes:
        for value, name in self._spec.secrets.items():
            data = data.replace(os.fsencode(value), f"[${name}]".encode())
        return data

    def _make_room(self, latest: Path) -> None:
        """Deletes the oldest stages' artifacts while the run's take more than their cap."""
        size = 0
        for folder in sorted(latest.parent.glob("*"), reverse=True):
            size += sum(path.stat().st_size for path in folder.rglob("*"))
            if size > RUN_BYTES:
                shutil.rmtree(folder)
                self._recorder.warn(
                    f"The oldest artifacts were deleted, to keep {format_size(RUN_BYTES)} at most."
                )


def _write_new(folder: Path, name: bytes, data: bytes) -> None:
    parts = [_UNSAFE.sub("_", part) for part in name.decode(errors="replace").split("/") if part]
    path = folder.joinpath(*parts)
    path.parent.mkdir(parents=True, exist_ok=True)
    while path.exists():  # two names can have one safe form
        path = path.with_name(f"_{path.name}")
    path.write_bytes(data)


class _ContainerOutput(io.RawIOBase):
    """A container's standard output as a file. It ends early if the run is `stopping`."""

    def __init__(self, container: Container, stopping: Callable[[], object]) -> None:
        self._container, self._stopping, self._rest = container, stopping, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._rest:
            piece = None if self._stopping() else self._container.read(SILENCE_SECONDS)
            if not isinstance(piece, Output):
                return 0
            self._rest = piece.data if piece.stream == "stdout" else b""
        data, self._rest = self._rest[: len(buffer)], self._rest[len(buffer) :]
        buffer[: len(data)] = data
        return len(data)
