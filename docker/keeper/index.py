"""Moves versions of files between the workspace and the keeper's index."""

import os
import stat
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import files
import git
from caches import repair_gitignores
from git import REGULAR, SUBMODULE, TREE, Change, Version
from rules import Rules


@dataclass
class Status:
    changed: list[str] = field(default_factory=list)  # tracked
    new: list[str] = field(default_factory=list)
    nested: list[str] = field(default_factory=list)  # untracked repositories
    ignored: list[str] = field(default_factory=list)  # an ignored folder stands for all that it holds
    repaired: list[str] = field(default_factory=list)  # the .gitignore files that lost a virtualenv's `*`


def status(rules: Rules) -> Status:
    found = _status(rules)
    repaired: list[str] = []
    while not rules.in_place and (more := repair_gitignores(rules.caches, found.changed + found.ignored)):
        found, repaired = _status(rules), repaired + more
    found.repaired = repaired
    return found


def _status(rules: Rules) -> Status:
    # Neither this nor `update-index` starts a git inside a submodule, as `git add` would.
    command = ("status", "--porcelain=v2", "-z", "--no-renames", "-uall", "--ignore-submodules=dirty")
    rules.set_worktrees(_worktrees(rules.worktrees))
    rules.review_caches()
    done = git.attempt(*command, "--ignored=matching")
    if b"Permission denied" in done.stderr:
        files.unlock_folders(TREE, stat.S_IRUSR | stat.S_IXUSR)
        done = git.attempt(*command, "--ignored=matching")
    found, untracked = Status(), []
    for row in git.fields(git.checked(done)):
        *details, path = row.split(" ", 1 if row[0] in "?!" else 8)
        if row[0] == "!":
            found.ignored.append(path)
        elif rules.is_private(path):
            continue
        elif row[0] == "?":
            untracked += [] if files.is_too_deep(path) else [path]
        elif details[3] != SUBMODULE or details[5] != SUBMODULE:
            found.changed.append(path)
    # A new virtualenv ignores itself.
    rules.mark_caches([*untracked, *(path for path in found.ignored if not files.is_too_deep(path))])
    untracked = [path for path in untracked if not rules.is_dependency(path)]
    folders = {path[: end + 1] for path in untracked for end, sign in enumerate(path) if sign == "/"}
    rules.set_worktrees(rules.worktrees | _worktrees(folders))
    found.nested = sorted(rules.worktrees)
    for path in untracked:
        if not path.startswith(tuple(rules.worktrees)):
            (found.nested if path.endswith("/") else found.new).append(path)
    return found


def _worktrees(folders: set[str]) -> set[str]:
    """The linked worktrees among these folders. Git sees only new files once the .git they name is gone."""
    return {folder for folder in folders if files.read(TREE / folder / ".git", 7) == "gitdir:"}


def stage(paths: set[str], room: int) -> dict[str, str]:
    """Stages these files, smallest first, up to `room` bytes. Returns those left out, with the reason."""
    sizes, left_out = {}, {}
    for path in paths:
        found = files.lstat(TREE / path)
        if found and (stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)):
            sizes[path] = found.st_size
            if not found.st_mode & stat.S_IRUSR:
                files.unlock(TREE / path, stat.S_IRUSR)
    unstage(paths - sizes.keys())
    for path in sorted(sizes, key=sizes.__getitem__):
        room -= sizes[path]
        if room < 0:
            left_out[path] = "too large"
    return left_out | dict.fromkeys(_add(sorted(sizes.keys() - left_out)), "refused by git")


def _add(paths: list[str]) -> list[str]:
    """Stages the files, and returns those that git refuses. One fails the whole command, so this bisects."""
    if not paths:
        return []
    done = git.attempt("update-index", "--add", "--replace", "-z", "--stdin", stdin=git.joined(paths))
    if done.returncode == 0:
        complaints = os.fsdecode(done.stderr)
        return [path for path in paths if complaints and f"Ignoring path {path}\n" in complaints]
    if git.is_disk_full(done.stderr) or done.returncode < 0:
        git.checked(done)
    half = len(paths) // 2
    return _add(paths[:half]) + _add(paths[half:]) if half else paths


def unstage(paths: set[str]) -> None:
    if paths:
        git.run("update-index", "--force-remove", "-z", "--stdin", stdin=git.joined(paths))


def staged() -> list[Change]:
    return git.changes(git.run("diff-index", "--cached", *git.RAW, "HEAD", "--"))


def record(versions: dict[str, Version | None]) -> None:
    """Puts these versions in the index, without touching the files."""
    unstage({path for path, version in versions.items() if version is None})
    if rows := [f"{version.mode} {version.id}\t{path}" for path, version in versions.items() if version]:
        git.run("update-index", "-z", "--index-info", stdin=git.joined(rows))


def apply(versions: dict[str, Version | None], rules: Rules) -> None:
    """Puts these versions in the index and, private paths aside, in the workspace."""
    present = {path: version for path, version in versions.items() if version}
    record(versions)
    for path in versions.keys() - present:
        if not rules.is_private(path):
            files.delete(TREE / path)
    if present:
        visible = [path for path in present if not rules.is_private(path)]
        skip_worktree(sorted(present.keys() - visible))
        for path in visible:
            files.unlock_parents(TREE / path)
        git.run("checkout-index", "-f", "-u", "-z", "--stdin", stdin=git.joined(visible))


def skip_worktree(paths: list[str], **env: str) -> None:
    """Marks these paths so that neither the keeper's git nor the agent's sees them as changed or deleted."""
    if paths:
        git.run("update-index", "--skip-worktree", "-z", "--stdin", stdin=git.joined(paths), **env)


def merge(changes: list[Change], rules: Rules, overrule: bool) -> list[str]:
    """Merges `changes` into the index and files. Returns the conflicts, where ours win unless `overrule`."""
    rows = (row.split("\t", 1) for row in git.fields(git.run("ls-files", "-z", "--stage")))
    ours = {path: Version(*details.split()[:2]) for details, path in rows}
    versions, clashes = {}, []
    for path, old, new in changes:
        mine = ours.get(path)
        if mine == old:
            versions[path] = new
        elif mine != new:
            merged = _merged(mine, old, new)
            if merged or overrule:
                versions[path] = merged or new
            if not merged:
                clashes.append(path)
    apply(versions, rules)
    return clashes


def _merged(*sides: Version | None) -> Version | None:
    versions = [side for side in sides if side and side.mode in REGULAR]
    if len(versions) < len(sides):
        return None
    with tempfile.TemporaryDirectory() as folder:
        names = [f"{folder}/{number}" for number in range(len(versions))]
        for name, version in zip(names, versions, strict=True):
            Path(name).write_bytes(git.run("cat-file", "blob", version.id))
        done = git.attempt("merge-file", "-p", *names)
    if done.returncode:
        return None
    return Version(versions[0].mode, git.line("hash-object", "-w", "--stdin", stdin=done.stdout))
