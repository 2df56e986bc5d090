"""Reads, removes and writes files in a workspace or a clean checkout, between two jobs."""

import io
import json
import tarfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ralph_sandbox.core.units import MIB
from ralph_sandbox.engines.protocol import Container, ContainerSpec, Engine, Exit, Mount, Output
from ralph_sandbox.sandbox.job import WORKSPACE, isolated_python
from ralph_sandbox.sandbox.sandbox import SandboxSpec
from ralph_sandbox.workspace.rules import DEPENDENCY_FOLDERS, Globs

FILE_BYTES, ALL_BYTES = 20 * MIB, 50 * MIB  # that one call reads
MAX_FILES = 1000
SILENCE_SECONDS = 120
CLOCK_TICK = 0.02  # seconds by which a file's time can lag behind the clock

_NO_PATH, _ANY_PATH = "(?!)", ""  # regular expressions
_SCRIPT = Path(__file__).with_name("file_script.py")


@dataclass(frozen=True)
class TreeFiles:
    """Each call has a container of its own, which runs none of the agent's code."""

    engine: Engine
    sandbox_spec: SandboxSpec

    def read(
        self,
        tree: Sequence[Mount],
        globs: Sequence[str],
        began: float,
        stopping: Callable[[], object],
        max_files: int = MAX_FILES,
    ) -> Iterator[tuple[str, bytes | None]]:
        """Yields the name and content of each regular file written since the monotonic time `began`.

        A file over the caps has no content. Raises `tarfile.TarError` if the files cannot be read.
        """
        with self._container(tree, writable=False) as container:
            output = io.BufferedReader(_ContainerOutput(container, stopping))
            output.read(1)
            caps = {
                "age": time.monotonic() - began + CLOCK_TICK,
                "bytes": ALL_BYTES,
                "file_bytes": FILE_BYTES,
            }
            container.send(_line({"action": "send", **_search(globs), **caps}))
            room = ALL_BYTES  # the agent's image runs the script, so the caps are held here too
            with tarfile.open(fileobj=output, mode="r|") as archive:
                for count, member in enumerate(archive):
                    if count == max_files:
                        yield f"{member.name} and all after it", None
                        return
                    fits = member.isreg() and member.size <= min(room, FILE_BYTES)
                    content = archive.extractfile(member) if fits else None
                    room -= member.size * fits
                    yield member.name, content.read() if content else None

    def remove(self, tree: Sequence[Mount], globs: Sequence[str], mark: str) -> None:
        """Removes the files that match, and have the mark near their start, as far as that is possible."""
        self._change(tree, {**_search(globs), "folders": False, "mark": mark}, b"")

    def lay_over(self, tree: Sequence[Mount], archive: bytes, cleared: Globs | None = None) -> bool:
        """Removes all that is `cleared`, then writes the archive's files over whatever is in their way."""
        # With nothing to clear, no folder is searched.
        wanted, skipped = (cleared.expression, _NO_PATH) if cleared else (_NO_PATH, _ANY_PATH)
        return self._change(
            tree, {"wanted": wanted, "skipped": skipped, "folders": True, "mark": ""}, archive
        )

    def _change(self, tree: Sequence[Mount], request: Mapping[str, object], archive: bytes) -> bool:
        with self._container(tree, writable=True) as container:
            container.send(_line({"action": "change", **request, "archive": bool(archive)}))
            for start in range(0, len(archive), MIB):
                container.send(archive[start : start + MIB])
            while isinstance(piece := container.read(SILENCE_SECONDS), Output):
                pass
            return piece == Exit(0)

    @contextmanager
    def _container(self, tree: Sequence[Mount], writable: bool) -> Iterator[Container]:
        sandbox = self.sandbox_spec
        command = isolated_python(_SCRIPT.read_text(encoding="utf-8"))
        own = (mount for mount in tree if mount.target.startswith(WORKSPACE))
        mounts = tuple(replace(mount, writable=mount.writable and writable) for mount in own)
        spec = ContainerSpec(sandbox.run_id, "files", sandbox.image, command, mounts, sockets=False)
        container = self.engine.start(replace(spec, user=sandbox.user, runtime=sandbox.runtime))
        try:
            yield container
        finally:
            container.remove()


def archive_of(files: Mapping[str, tuple[bytes, bool]]) -> bytes:
    """A tar archive for `lay_over`, from each path's content and whether it is executable."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for path, (content, executable) in sorted(files.items()):
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(content), 0o755 if executable else 0o644
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def _line(request: Mapping[str, object]) -> bytes:
    return json.dumps(request).encode() + b"\n"


def _search(globs: Sequence[str]) -> dict[str, str]:
    # A dependency folder takes long to search, so only a glob that names it leads there.
    skipped = [name for name in DEPENDENCY_FOLDERS if not any(name in glob for glob in globs)]
    return {"wanted": Globs(globs).expression, "skipped": Globs([".git", *skipped]).expression}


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
