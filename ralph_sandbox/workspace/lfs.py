"""Copies Git LFS objects between the keeper and the host's LFS store. No LFS server is contacted."""

import hashlib
import re
import tempfile
from pathlib import Path

from ralph_sandbox.workspace.env_secrets import PassedSecrets
from ralph_sandbox.workspace.keeper import Keeper
from ralph_sandbox.workspace.repo import Repo

POINTER_LIMIT = 1024  # from the LFS specification
_POINTER = re.compile(
    rb"^version https://git-lfs\S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\nsize \d+$", re.M
)


def store(repo: Repo) -> Path | None:
    """The repository's LFS folder, or None if it has never used LFS."""
    folder = repo.common_dir / repo.config.get("lfs.storage", "lfs")
    return folder if folder.is_dir() else None


def object_path(oid: str) -> str:
    return f"objects/{oid[:2]}/{oid[2:4]}/{oid}"


def pointers(repo: Repo, *revisions: str) -> set[str]:
    """The LFS objects that the files of these commits point to."""
    small = repo.git.run(
        "rev-list", "--objects", "--no-object-names", f"--filter=blob:limit={POINTER_LIMIT}", *revisions
    )
    kinds = repo.git.run("cat-file", "--batch-check=%(objecttype) %(objectname)", stdin=small)
    blobs = b"".join(line[5:] for line in kinds.splitlines(keepends=True) if line.startswith(b"blob "))
    return {oid.decode() for oid in _POINTER.findall(repo.git.run("cat-file", "--batch", stdin=blobs))}


def download(repo: Repo, keeper: Keeper, old: str, new: str, limit: int, passed: PassedSecrets) -> list[str]:
    """Stores the objects that `new` adds, `limit` bytes at most. Returns the ids of those not stored.

    Those are the ones that cannot be found, and the ones that hold a `pass_env` secret.
    """
    folder = store(repo)
    if folder is None:
        return []
    missing = []
    for oid in pointers(repo, new, f"^{old}"):
        target = folder / object_path(oid)
        if target.exists():
            continue
        with tempfile.TemporaryDirectory(dir=folder) as spare, (Path(spare) / oid).open("w+b") as copy:
            keeper.ask("send_lfs", sink=copy, cap=limit, path=object_path(oid))
            limit -= copy.tell()
            copy.seek(0)
            holds_secret = passed.found_in(copy)
            copy.seek(0)
            if not holds_secret and hashlib.file_digest(copy, "sha256").hexdigest() == oid:
                target.parent.mkdir(parents=True, exist_ok=True)
                (Path(spare) / oid).replace(target)
            else:
                missing.append(oid)
    return missing
