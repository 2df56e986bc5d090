"""Merges a lane's commit with the run's branch, among git's objects alone.

The merge runs in an empty repository that only borrows the user's objects. So it has no working tree, no
hook, and no settings that could define a merge driver or a filter for the agent's attributes to call.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.workspace.git import IDENTITY, Author, Git, GitError, author_variables, nul_joined
from ralph_sandbox.workspace.repo import REGULAR_MODES, Repo
from ralph_sandbox.workspace.rules import Globs

OLDEST_GIT = (2, 38)  # for `merge-tree --write-tree`
_NO_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": "0",
    "GIT_CONFIG_PARAMETERS": "",
}
_MARKER = re.compile(rb"^(?:<{7,}|>{7,}) [0-9a-f]{40}", re.MULTILINE)  # as this merge labels the two sides

_Sides = dict[int, tuple[str, str]]  # the mode and blob of the ancestor (1), ours (2) and theirs (3)


@dataclass(frozen=True)
class LaneMerge:
    commit: str  # its files have conflict markers if there are `conflicts`
    conflicts: tuple[str, ...]


def require_recent_git(repo: Repo) -> None:
    version = repo.git.line("version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        raise UsageError(f"--parallel needs git 2.38 or later, and this is {version}.", "Upgrade git.")


def unsettled(repo: Repo, commit: str, paths: tuple[str, ...]) -> tuple[str, ...]:
    """Those of the paths that still hold a conflict's markers."""
    return tuple(path for path in paths if _MARKER.search(repo.read(commit, path) or b""))


def merge_lane(
    repo: Repo,
    onto: str,
    commit: str,
    message: str,
    replaced: Mapping[str, bytes],
    notes: Globs,
    author: Author | None,
) -> LaneMerge:
    """Makes the merge commit. The `replaced` files get that content, and `notes` keep both sides' lines."""
    with _aside(repo, len(onto)) as git:
        options = ("-c", "merge.directoryRenames=false")  # it could move a new file into a protected folder
        done = git.attempt(*options, "merge-tree", "--write-tree", "--no-messages", "-z", onto, commit)
        if done.returncode > 1 or not done.stdout:
            raise GitError("merge-tree", done.stderr)
        tree, *rows = filter(None, os.fsdecode(done.stdout).split("\0"))
        clashes: dict[str, _Sides] = {}
        for row in rows:
            entry, _, path = row.partition("\t")
            mode, blob, side = entry.split()
            clashes.setdefault(path, {})[int(side)] = mode, blob
        files = {
            path: _both(git, sides)
            for path, sides in clashes.items()
            if path in notes and all(mode in REGULAR_MODES for mode, _ in sides.values())
        }
        files |= replaced
        git.run("read-tree", tree)
        # Git keeps a file that one side deleted and the other changed. A deletion that has landed stands.
        deleted = [path for path, sides in clashes.items() if sides.keys() == {1, 3} and path not in files]
        if deleted:
            entries = (f"0 {'0' * len(onto)}\t{path}" for path in deleted)
            git.run("update-index", "-z", "--index-info", stdin=nul_joined(entries))
        for path, data in files.items():
            blob = git.line("hash-object", "-w", "--stdin", stdin=data)
            mode = git.line("ls-tree", onto, "--", f":(literal){path}")[:6]
            entry = f"{mode if mode in REGULAR_MODES else '100644'},{blob},{path}"
            git.run("update-index", "--add", "--replace", "--cacheinfo", entry)
        git = git.using(**IDENTITY | author_variables(author))
        text = f"{message}\n".encode(errors="replace")
        merged = git.line("commit-tree", git.line("write-tree"), "-p", onto, "-p", commit, stdin=text)
    return LaneMerge(merged, tuple(sorted(clashes.keys() - files.keys())))


@contextmanager
def _aside(repo: Repo, id_length: int) -> Iterator[Git]:
    with tempfile.TemporaryDirectory(prefix="ralph-queue-") as name:
        folder = Path(name)
        git = Git(folder, _NO_SETTINGS)
        git.run(
            "init", "-q", "--bare", "--template=", f"--object-format={'sha256' if id_length > 40 else 'sha1'}"
        )
        if (repo.common_dir / "shallow").exists():
            shutil.copy(repo.common_dir / "shallow", folder)
        yield git.using(GIT_DIR=name, GIT_OBJECT_DIRECTORY=str(repo.common_dir / "objects"))


def _both(git: Git, sides: _Sides) -> bytes:
    """A file of notes with the lines of both sides."""
    base, ours, theirs = (git.run("cat-file", "blob", sides[n][1]) if n in sides else b"" for n in (1, 2, 3))
    if theirs.startswith(base) or not (ours and theirs):
        # Git's own union would fold together the lines that two entries share, such as `---`.
        added = theirs.removeprefix(base) if ours else theirs
        return ours + b"\n" * bool(ours and not ours.endswith(b"\n")) + added
    return merge_text(base, ours, theirs, union=True) or ours + theirs


def merge_text(base: bytes, ours: bytes, theirs: bytes, union: bool) -> bytes | None:
    """Merges one file. With `union`, a clash keeps the lines of both; without, it gives None."""
    with tempfile.TemporaryDirectory(prefix="ralph-queue-") as name:
        for side, data in (("ours", ours), ("base", base), ("theirs", theirs)):
            Path(name, side).write_bytes(data)
        options = ["--stdout", *["--union"] * union]
        done = Git(Path(name), _NO_SETTINGS).attempt("merge-file", *options, "ours", "base", "theirs")
    return None if done.returncode else done.stdout
