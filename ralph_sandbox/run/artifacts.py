"""Copies the files that a stage of checks wrote, such as screenshots, into the run's directory.

The agent's code chose their names and content. So each becomes a plain file that is not executable, under a
name that cannot leave its folder. `ralph-sandbox check` keeps none.
"""

import os
import re
import shutil
import tarfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.text import list_paths
from ralph_sandbox.core.units import MIB, format_size
from ralph_sandbox.engines.protocol import Mount
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.run.tree_files import ALL_BYTES, FILE_BYTES, MAX_FILES, TreeFiles

RUN_BYTES = 500 * MIB
_UNSAFE = re.compile(r"[^\w .,+=@()\[\]-]|^[.-]")  # a leading dot too: no .git, .envrc or .. is made


@dataclass(frozen=True)
class Artifacts:
    files: TreeFiles
    spec: RunSpec
    recorder: Recorder

    def copy(self, tree: Sequence[Mount], name: str, began: float, stopping: Callable[[], object]) -> str:
        """Copies what was written since the monotonic time `began`. Returns its folder, or "" if none was."""
        globs, run = self.spec.config.settings.artifacts, self.recorder.run
        if not globs:
            return ""
        folder = run.artifacts / name
        try:
            self._store(self.files.read(tree, globs, began, stopping), folder)
            self._make_room(folder)
        except (tarfile.TarError, OSError) as error:
            if not stopping():
                cause = getattr(error, "strerror", error)
                self.recorder.warn(f"Some artifacts could not be copied: {cause}.")
        if folder.exists():
            return folder.relative_to(run.artifacts.parent).as_posix()
        if not folder.parent.exists():
            self.recorder.warn(f"{ev.NO_ARTIFACTS} {', '.join(globs)}.")
        return ""

    def _store(self, found: Iterable[tuple[str, bytes | None]], folder: Path) -> None:
        left_out = []
        for name, content in found:
            if content is None:
                left_out.append(name)
            else:
                _write_new(folder, self._masked(os.fsencode(name)), self._masked(content))
        if left_out:
            caps = f"{format_size(FILE_BYTES)} each, {format_size(ALL_BYTES)} together, {MAX_FILES:,} files"
            self.recorder.warn(f"Artifacts over the caps ({caps}) were not copied: {list_paths(left_out)}.")

    def _masked(self, data: bytes) -> bytes:
        for value, name in self.spec.secrets.items():
            data = data.replace(os.fsencode(value), f"[${name}]".encode())
        return data

    def _make_room(self, latest: Path) -> None:
        """Deletes the oldest stages' artifacts while the run's take more than their cap."""
        size = 0
        for folder in sorted(latest.parent.glob("*"), reverse=True):
            size += sum(path.stat().st_size for path in folder.rglob("*"))
            if size > RUN_BYTES:
                shutil.rmtree(folder)
                self.recorder.warn(
                    f"The oldest artifacts were deleted, to keep {format_size(RUN_BYTES)} at most."
                )


def _write_new(folder: Path, name: bytes, data: bytes) -> None:
    parts = [_UNSAFE.sub("_", part) for part in name.decode(errors="replace").split("/") if part]
    path = folder.joinpath(*parts)
    path.parent.mkdir(parents=True, exist_ok=True)
    while path.exists():  # two names can have one safe form
        path = path.with_name(f"_{path.name}")
    path.write_bytes(data)
