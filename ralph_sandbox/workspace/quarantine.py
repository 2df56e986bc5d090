"""Holds new objects aside until all of them are written and accepted, as `git receive-pack` does."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ralph_sandbox.workspace.git import Git
from ralph_sandbox.workspace.repo import Repo


@contextmanager
def quarantine(repo: Repo, name: str = "") -> Iterator[Git]:
    """Yields a git whose new objects join the repository only if the block ends without an exception.

    What a killed process leaves behind is removed by the next use of `name`, or by `git gc`.
    """
    objects = repo.common_dir / "objects"
    folder = objects / f"tmp_objdir-ralph-{name or os.urandom(4).hex()}"
    shutil.rmtree(folder, ignore_errors=True)
    try:
        (folder / "info").mkdir(parents=True)
        (folder / "info" / "alternates").write_text("..\n")
        yield repo.git.using(GIT_OBJECT_DIRECTORY=str(folder))
        # Git finds a pack by its index, which therefore goes last.
        for path in sorted(folder.glob("*/*"), key=lambda path: path.suffix == ".idx"):
            if path.parent.name != "info":
                _move(path, objects / path.parent.name / path.name)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _move(path: Path, target: Path) -> None:
    with suppress(FileExistsError):
        target.parent.mkdir()
        shutil.copymode(path.parent, target.parent)  # as git made it, heeding core.sharedRepository
    if not target.exists():
        path.rename(target)
