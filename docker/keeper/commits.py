"""Copies the agent's own commits out of its object store, and decides whether they may go on the branch."""

import os
import shutil
from pathlib import Path

import files
import git
from agent_git import DOT_GIT
from git import HISTORY, SUBMODULE, Change, GitError
from rules import Rules

# A few small trees can describe billions of paths.
LISTING_LIMIT = 64 << 20


def fetch(tip: str, limit: int) -> list[Change] | None:
    """Copies the commits up to `tip` and returns what each changes, or None if they cannot be read."""
    try:
        _copy(tip, limit)
        # A copy that failed halfway can leave commits whose files never arrived.
        git.run("rev-list", "--quiet", "--objects", f"{tip}^{{commit}}", "^HEAD", "--")
        revisions = (tip, "^HEAD", "--")
        with git.piped("log", "--format=", "--no-mailmap", "--root", "-m", *git.RAW, *revisions) as log:
            listing = log.output.read(LISTING_LIMIT + 1)
            if len(listing) > LISTING_LIMIT:
                raise GitError("too many paths")
        return git.changes(listing)
    except GitError as error:
        if git.is_disk_full(error):
            raise
        return None


def _copy(tip: str, limit: int) -> None:
    """Copies the new objects through a pack. Git hashes and checks each again, which rejects forged ones."""
    borrowed = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": str(DOT_GIT / "objects")}
    with (
        git.piped("unpack-objects", "-q", "--strict", f"--max-input-size={limit}") as store,
        git.piped("pack-objects", "--revs", "--stdout", "-q", "--window=0", **borrowed) as pack,
    ):
        pack.input.write(f"{tip}\n^{git.head()}\n".encode())
        pack.input.close()
        shutil.copyfileobj(pack.output, store.input)


def fetch_lfs() -> None:
    """Copies the agent's LFS objects. A version that only its earlier commits hold is nowhere else."""
    store = DOT_GIT / "lfs" / "objects"
    for parent, _, names in os.walk(store) if files.is_folder(store) else ():
        for name in names:
            source, target = Path(parent, name), HISTORY / "lfs" / "objects" / name[:2] / name[2:4] / name
            is_new = files.is_regular(source) and not target.exists()
            if is_new and files.sha256(files.pieces(source)) == name:
                target.parent.mkdir(parents=True, exist_ok=True)
                Path(shutil.copyfile(source, HISTORY / "lfs" / "incoming")).replace(target)


def objection(changes: list[Change], rules: Rules) -> str | None:
    """Why the commits that made these changes cannot be kept as they are, if they cannot."""
    rules.mark_caches([change.path for change in changes if change.old is None], committed=True)
    for path, old, new in changes:
        if rules.is_private(path) or (old is None and rules.is_dependency(path)):
            return f"they touch {path}, which stays out of commits"
        if old is None and files.is_too_deep(path):
            return "they hold a path that is too deep"
        if new and new.mode == SUBMODULE:
            return f"they point to a commit inside {path}"
    blobs = "".join({f"{new.id}\n" for _, _, new in changes if new}).encode()
    sizes = git.run("cat-file", "--batch-check=%(objectsize)", stdin=blobs).split()
    return "they are too large" if sum(map(int, sizes)) > rules.limit // 2 else None
