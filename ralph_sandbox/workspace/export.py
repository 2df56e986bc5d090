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
# In the git directory: the ids of what was exported. Such a file is uncommitted, but is nobody's edit.
RECORD = "ralph-sandbox-exported"


@dataclass(frozen=True)
class Exported:
    written: tuple[str, ...]
    skipped: dict[str, str]  # path: reason; the file is on the run's branch


def export(repo: Repo, base: str, commit: str, globs: Sequence[str]) -> Exported:
    """Writes regular files only, deletes nothing, follows no link and stages nothing."""
    wanted = Globs(globs)
    entries = [e for e in repo.entries(base, commit) if e.path in wanted and e.mode != ABSENT_MODE]
    head = repo.head()
    tracked = local.committed(repo, head) if head else {}
    disk = local.on_disk(repo, [entry.path for entry in entries], tracked)
    contents = repo.blobs([entry.id for entry in entries[:FILES_LIMIT]], FILE_LIMIT, TOTAL_LIMIT)
    record = repo.common_dir / RECORD
    ours = set(record.read_text().split()) if record.exists() else set()
    written, skipped = [], {}
    for entry in entries:
        mine, clean = (versions.get(entry.path, ("", ""))[1] for versions in (disk, tracked))
        reason = _objection(repo, entry, mine, {clean, *ours})
        if reason or entry.id not in contents:
            skipped[entry.path] = reason or "it is too large"
            continue
        try:
            with record.open("a") as file:
                file.write(f"{entry.id}\n")
            if mine != entry.id:
                _write(repo, entry.path, contents[entry.id])
        except OSError as error:
            raise InfrastructureError(
                f"Could not write {entry.path!r}: {error.strerror}.", "It is on the run's branch."
            ) from error
        written.append(entry.path)
    return Exported(tuple(written), skipped)


def _objection(repo: Repo, entry: TreeChange, mine: str, unedited: set[str]) -> str | None:
    path = repo.root / entry.path
    if entry.mode not in REGULAR_MODES:
        return "it is not a regular file"
    if any(part.startswith(".") for part in entry.path.split("/")[1:]):
        return "a dot file may be one that a tool obeys"
    if local.obstacle(repo.root, entry.path) or path.is_symlink() or (path.exists() and not path.is_file()):
        return "something else is in its place"
    if mine == entry.id:
        return None
    if mine != ("" if entry.old_mode == ABSENT_MODE else entry.old_id):
        return "your copy is not the one that the run began with"
    return "your copy has uncommitted edits" if mine and mine not in unedited else None


def _write(repo: Repo, name: str, data: bytes) -> None:
    path = repo.root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    spare = path.with_name(f".ralph-{os.urandom(4).hex()}")
    try:
        spare.write_bytes(data)
        spare.replace(path)
    finally:
        spare.unlink(missing_ok=True)
