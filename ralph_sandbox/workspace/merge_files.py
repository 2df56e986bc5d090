"""Moves the user's files, index and branch to a merge's result: all three, or none.

Git does each step under its own locks. The branch moves last, and a failed step is undone. If the machine
stops half-way, the next merge finds the files that are already right, and does the rest.
"""

import fcntl
import os
import signal
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ralph_sandbox.core.errors import InfrastructureError, RalphError
from ralph_sandbox.core.text import list_paths
from ralph_sandbox.workspace import local
from ralph_sandbox.workspace.git import GitError, nul_joined
from ralph_sandbox.workspace.local import Versions
from ralph_sandbox.workspace.repo import REGULAR_MODES, SUBMODULE_MODE, Repo
from ralph_sandbox.workspace.snapshot import UncommittedVersions

# A file that is in the git directory while files are being written. It holds the id of their tree.
_MARK = "RALPH_MERGE"


@dataclass(frozen=True)
class Comparison:
    paths: set[str]  # those to change
    staged: Versions
    disk: Versions
    wanted: Versions


@dataclass(frozen=True)
class TreeUpdate:
    repo: Repo
    ours: str | None  # the user's HEAD when the merge was planned
    tree: str  # the merge's result
    taken_in: UncommittedVersions

    def compare(self) -> Comparison:
        """Finds the paths to change, without changing them. Raises if an edit of the user's would be lost."""
        repo, taken_in = self.repo, self.taken_in
        ours = local.committed(repo, self.ours) if self.ours else {}
        wanted, staged = local.committed(repo, self.tree), local.staged(repo.git)
        for path in repo.git.fields("diff-files", "--name-only", "-z", "--diff-filter=A"):
            staged.pop(path, None)  # `git add -N` stages no content
        paths = {path for path, _ in ours.items() ^ wanted.items()}
        disk = local.on_disk(repo, paths | taken_in.keys(), staged)
        interrupted = self._was_interrupted()
        # If the run undid an uncommitted edit that it started with, the merge undoes it on disk too.
        paths.update(
            path
            for path, version in taken_in.items()
            if disk.get(path) == version
            or (interrupted and staged.get(path) == version and self._left_by_git(path, disk, wanted))
        )
        edited = set()
        for path in paths:
            safe = [ours.get(path), wanted.get(path), taken_in.get(path, ours.get(path))]
            if disk.get(path) not in safe and path in wanted and wanted[path] == taken_in.get(path):
                # The user has gone on with a file that the run never changed. It stays as it is on disk.
                disk[path] = wanted[path]
            if disk.get(path) not in safe and interrupted and self._left_by_git(path, disk, wanted):
                safe.append(disk.get(path))
            if disk.get(path) not in safe or staged.get(path) not in safe:
                edited.add(path)
            if path in wanted and wanted[path][0] != SUBMODULE_MODE:
                edited.update(set(_in_the_way(repo.root, path)) - paths)
        if edited:
            cause = f"The merge would overwrite uncommitted edits to {list_paths(edited)}"
            next_step = "Commit them or move them aside, then merge again."
            raise RalphError(f"{cause}, so nothing was changed.", next_step)
        return Comparison(paths, staged, disk, wanted)

    def apply(self, commit: str) -> None:
        """Checks out `tree` and moves HEAD to `commit`, which has it. Unrelated edits stay as they are."""
        git = self.repo.git
        with merge_lock(self.repo):
            # Everything is checked again, as the user may have taken a while to say yes.
            self._require_idle_git()
            found, interrupted = self.compare(), self._was_interrupted()
            present = [path for path in found.paths if local.is_file(self.repo.root, path)]
            mark = self._git_path(_MARK)
            mark.write_text(self.tree)
            try:
                self._check_out(found.paths, found.disk, found.wanted)
                git.run("update-ref", "-m", "ralph-sandbox merge", "HEAD", commit, self.ours or "")
            except GitError as error:
                if self.repo.head() != commit:
                    self._undo(found, present, error)
                    if not interrupted:
                        mark.unlink()
                    raise InfrastructureError(
                        f"Nothing was merged: {error.cause}", "Put that right, then merge again."
                    ) from error
            mark.unlink()
            git.attempt("update-index", "-q", "--refresh", "--force-write-index")  # folds a sparse index

    def _require_idle_git(self) -> None:
        if (lock := self._git_path("index.lock")).exists():
            raise InfrastructureError(
                f"{lock} exists, so nothing was changed.",
                "Wait for other git commands to end, or remove it if none is running. Then merge again.",
            )
        if self.repo.head() != self.ours:
            raise RalphError("HEAD has moved meanwhile, so nothing was merged.", "Run this again.")
        # Fails if another git command holds the branch's lock.
        self.repo.git.run("update-ref", "--stdin", stdin=f"verify HEAD {self.ours or ''}\n".encode())

    def _check_out(self, paths: Collection[str], disk: Versions, wanted: Versions) -> None:
        """Turns `disk` into `wanted` at these paths alone, by the two-way merge that a fast-forward uses."""
        trees = []
        for versions in (disk, wanted):
            with self.repo.git.with_spare_index() as spare:
                local.stage(spare, paths, versions)
                trees.append(spare.line("write-tree"))
        self._stage(paths, disk)
        self._change_index("update-index", "-q", "--refresh")
        self._change_index("read-tree", "-m", "-u", *trees)

    def _stage(self, paths: Collection[str], versions: Versions) -> None:
        """Sets these index entries in one step. Those already right keep their flags, such as sparse ones."""
        staged, absent = local.staged(self.repo.git), ("0", "0" * len(self.tree))
        differing = sorted((p for p in paths if staged.get(p) != versions.get(p)), key=versions.__contains__)
        if rows := [f"{' '.join(versions.get(path, absent))}\t{path}" for path in differing]:
            self._change_index("update-index", "-z", "--index-info", stdin=nul_joined(rows))

    def _change_index(self, *args: str, stdin: bytes = b"") -> None:
        # In a sparse index, `update-index` would add a second entry for a path in a folded folder.
        done = self.repo.git.attempt("-c", "index.sparse=false", *args, stdin=stdin)
        if done.returncode == -signal.SIGKILL:
            self._git_path("index.lock").unlink(missing_ok=True)  # it could not remove its own
        if done.returncode:
            raise GitError(args[0], done.stderr or f"it ended with status {done.returncode}".encode())

    def _undo(self, found: Comparison, present: list[str], cause: GitError) -> None:
        """Puts the files and the index back as `found` has them. `present` lists the files that existed."""
        try:
            moved = [path for path in found.paths if found.disk.get(path) != found.wanted.get(path)]
            disk = local.on_disk(self.repo, moved, local.staged(self.repo.git))
            changed = (path for path in moved if disk.get(path) != found.disk.get(path))
            if written := [path for path in changed if self._left_by_git(path, disk, found.wanted)]:
                self._check_out(written, disk, found.disk)
            # Git takes a file off the disk when it is staged outside a sparse checkout.
            with self.repo.git.with_spare_index() as spare:
                local.stage(spare, [p for p in present if not local.is_file(self.repo.root, p)], found.disk)
                spare.run("checkout-index", "--all")
            self._stage(found.paths, found.staged)
        except GitError as error:
            raise InfrastructureError(
                f"The merge stopped part-way and could not be undone: {cause.cause}",
                "Put that right, then merge again to finish it.",
            ) from error

    def _was_interrupted(self) -> bool:
        mark = self._git_path(_MARK)
        return mark.exists() and mark.read_text() == self.tree

    def _left_by_git(self, path: str, disk: Versions, wanted: Versions) -> bool:
        """Whether the file is missing, or wholly or partly the new one, as a stopped checkout leaves it."""
        if disk.get(path) in (None, wanted.get(path)):
            return True
        if path not in wanted or not {disk[path][0], wanted[path][0]} <= set(REGULAR_MODES):
            return False
        part, whole = (self.repo.git.run("cat-file", "blob", side[path][1]) for side in (disk, wanted))
        return whole.startswith(part)

    def _git_path(self, name: str) -> Path:
        return self.repo.root / self.repo.git.line("rev-parse", "--git-path", name)


@contextmanager
def merge_lock(repo: Repo) -> Iterator[None]:
    """Locks out other merges, waiting for one that is still finishing. A kill leaves no stale lock."""
    descriptor = os.open(repo.common_dir, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems cannot lock a folder
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _in_the_way(root: Path, path: str) -> Iterator[str]:
    """The files that stand where `path` is to be written. Git would silently remove ignored ones."""
    if obstacle := local.obstacle(root, path):
        yield obstacle
    elif not (root / path).is_symlink():
        inside = (file for file in (root / path).rglob("*") if file.is_symlink() or not file.is_dir())
        yield from (file.relative_to(root).as_posix() for file in inside)
