"""Puts the files that `spec` or `plan` wrote into the user's working tree, for review."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.workspace import local
from ralph_sandbox.workspace.repo import ABSENT_MODE, FILE_LIMIT, REGULAR_MODES, Repo, TreeChange
from ralph_sandbox.workspace.rules import Globs

FILES_LIMIT = 1000
TOTAL_LIMIT = 8 * FILE_LIMIT
# A file in the git directory that lists the blobs exported so far. They are not the user's edits.
RECORD = "ralph-sandbox-exported"


@dataclass(frozen=True)
class Exported:
    written: tuple[str, ...]
    skipped: dict[str, str]  # path: reason; the file is on the run's branch


def export(repo: Repo, base: str, commit: str, globs: Sequence[str]) -> Exported:
    """Writes the changed regular files that `globs` match. It never deletes, stages or follows a link."""
    wanted = Globs(globs)
    entries = [e for e in repo.entries(base, commit) if e.path in wanted and e.mode != ABSENT_MODE]
    head = repo.head()
    tracked = local.committed(repo, head) if head else {}
    disk = local.on_disk(repo, [entry.path for entry in entries], tracked)
    contents = repo.blobs([entry.id for entry in entries[:FILES_LIMIT]], FILE_LIMIT, TOTAL_LIMIT)
    record = repo.common_dir / RECORD
    exported = set(record.read_text().split()) if record.exists() else set()
    written, skipped = [], {}
    for entry in entries:
        users, clean = (versions.get(entry.path, ("", ""))[1] for versions in (disk, tracked))
        reason = _reason_to_skip(repo, entry, users, {clean, *exported})
        if reason or entry.id not in contents:
            skipped[entry.path] = reason or "it is too large"
            continue
        try:
            with record.open("a") as file:
                file.write(f"{entry.id}\n")
            if users != entry.id:
                _write(repo, entry.path, contents[entry.id])
        except OSError as error:
            raise InfrastructureError(
                f"Could not write {entry.path!r}: {error.strerror}.", "It is on the run's branch."
            ) from error
        written.append(entry.path)
    return Exported(tuple(written), skipped)


def _reason_to_skip(repo: Repo, entry: TreeChange, users: str, unedited: set[str]) -> str | None:
    path = repo.root / entry.path
    if entry.mode not in REGULAR_MODES:
        return "it is not a regular file"
    if any(part.startswith(".") for part in entry.path.split("/")[1:]):
        return "a dot file may be one that a tool obeys"
    if local.obstacle(repo.root, entry.path) or path.is_symlink() or (path.exists() and not path.is_file()):
        return "something else is in its place"
    if users == entry.id:
        return None
    if users != ("" if entry.old_mode == ABSENT_MODE else entry.old_id):
        return "your copy is not the one that the run began with"
    return "your copy has uncommitted edits" if users and users not in unedited else None


def _write(repo: Repo, name: str, data: bytes) -> None:
    path = repo.root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".ralph-{os.urandom(4).hex()}")
    try:
        temporary.write_bytes(data)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
