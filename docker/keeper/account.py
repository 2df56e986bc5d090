"""Accounts for every file: walks the disk for what the index lacks, without relying on `git status`.

A worktree that the agent makes in /tmp is not seen. It ends with its sandbox, and only the commits on its
branch are kept.
"""

import filecmp
from contextlib import suppress
from dataclasses import dataclass, field

import checkout
import files
import git
import ignored
from git import TREE
from index import Status
from rules import INCLUDED, Rules

NESTED = "repositories of their own"
TOO_DEEP = f"over {files.MAX_DEPTH} folders or {files.MAX_FOLDER_BYTES} bytes deep"


@dataclass
class Account:
    """The paths that are neither tracked, ignored nor dependencies. Folders end in a slash."""

    left_out: dict[str, str] = field(default_factory=dict)  # path: why a checkpoint would leave it out
    refused: list[str] = field(default_factory=list)  # written at the path of a hidden or included file


def take(rules: Rules, status: Status) -> Account:
    # A tag of S marks a withheld file, which should not be on the disk.
    tracked = {row[2:] for row in git.fields(git.run("ls-files", "-z", "-t")) if row[0] != "S"}
    deep = [path for path in tracked if files.is_too_deep(path)]
    skipped = {".git", ".git/", *status.ignored, *status.nested}
    skipped |= {f"{path}/" for path in checkout.recorded_submodules()}
    skipped -= set(rules.withheld)  # only our own rule ignores these

    def is_settled(path: str) -> bool:
        return path in tracked or path in skipped or rules.is_dependency(path)

    found = Account()
    for path in files.walk("", is_settled, lambda folder: any(path.startswith(folder) for path in deep)):
        if rules.is_private(path.rstrip("/")):
            if not (rules.in_place or _is_as_given(path)):
                found.refused.append(path)
        elif path.rstrip("/").rpartition("/")[2] == ".git":
            found.left_out[path] = NESTED
        elif files.is_too_deep(path):
            found.left_out[path] = TOO_DEEP
        else:
            found.left_out[path] = "unreadable" if path.endswith("/") else "refused by git"
    # The agent may have untracked an ignored file since `status` was read.
    for path in ignored.among(list(found.left_out)):
        found.left_out.pop(path, None)
    found.left_out |= dict.fromkeys(status.nested, NESTED)
    return found


def _is_as_given(path: str) -> bool:
    """Whether an included file still has the content that the user gave it."""
    given, now = INCLUDED / path, TREE / path
    with suppress(OSError):
        if given.is_symlink() or now.is_symlink():
            return given.readlink() == now.readlink()
        return filecmp.cmp(given, now)
    return False
