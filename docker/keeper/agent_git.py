"""Reads the refs in the agent's .git as plain text, never with git, and remakes it after a checkpoint."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import files
import passed
from git import GIT_DIR, HISTORY, TREE, literal
from rules import Rules

DOT_GIT = TREE / ".git"
USER_REFS = GIT_DIR / "landmarks"  # the user's tags and main branches, as the lines of a packed-refs file
_ID = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"
_BRANCH = re.compile(r"ref: refs/heads/((?:\w[\w+@-]*[./]){0,8}\w[\w+@-]{0,100})(?<!\.lock)\n?")
_UNFINISHED = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


@dataclass
class Refs:
    branch: str | None
    current: str | None
    branches: dict[str, str]  # without those of the user's that the agent has not moved
    stashes: list[str]
    unfinished: str | None


def read_refs() -> Refs:
    files.unlock(DOT_GIT)
    given = _packed_branches(USER_REFS)
    branches = {
        name: commit
        for name, commit in _packed_branches(DOT_GIT / "packed-refs").items()
        if given.get(name) != commit
    }
    heads = DOT_GIT / "refs" / "heads"
    for parent, _, names in os.walk(heads) if files.is_folder(heads) else ():
        for name in names:
            if commit := _commit(files.read(Path(parent, name), 100)):
                branches[str(Path(parent, name).relative_to(heads))] = commit
    head = files.read(DOT_GIT / "HEAD", 1000)
    name = head.removeprefix("ref: refs/heads/").strip()
    return Refs(
        branch=name if _BRANCH.fullmatch(head) and len(name.encode()) < 200 else None,
        current=_commit(head) or branches.get(name) or given.get(name),
        branches=branches,
        stashes=re.findall(rf"^{_ID} ({_ID}) ", files.read(DOT_GIT / "logs/refs/stash"), re.M),
        unfinished=next((kind for mark, kind in _UNFINISHED.items() if files.lstat(DOT_GIT / mark)), None),
    )


def _packed_branches(path: Path) -> dict[str, str]:
    rows = re.findall(rf"^({_ID}) refs/heads/(.+)$", files.read(path), re.M)
    return {name: commit for commit, name in rows}


def _commit(text: str) -> str | None:
    return text.strip() if re.fullmatch(_ID, text.strip()) else None


def rebuild(rules: Rules, commit: str, branch: str, index: Path) -> None:
    """Replaces the agent's .git by a clean one with `branch` at `commit`.

    The agent's other branches, and its tags, settings, hooks, locks and any unfinished rebase, are gone.
    """
    state = {
        "HEAD": f"ref: refs/heads/{branch}\n",
        f"refs/heads/{branch}": f"{commit}\n",
        "packed-refs": files.read(USER_REFS, 1 << 26),
        "shallow": files.read(GIT_DIR / "shallow", 1 << 26),
        # Ignore the set-up's files that hold a secret, or every `git add -A` of the agent's would add them.
        "info/exclude": rules.excludes() + "".join(f"{literal(p)}\n" for p in passed.written_by_setup()),
    }
    _create(rules, DOT_GIT, commit, index, state)


def create_for_submodule(rules: Rules, folder: Path, commit: str, index: Path) -> None:
    _create(rules, folder / ".git", commit, index, {"HEAD": f"{commit}\n", "shallow": f"{commit}\n"})


def _create(rules: Rules, folder: Path, commit: str, index: Path, state: dict[str, str]) -> None:
    files.empty(folder)
    for name in ("refs/heads", "refs/tags", "objects/pack", "hooks"):
        (folder / name).mkdir(parents=True)
    common = {
        "config": rules.config(len(commit) == 64),
        "info/exclude": rules.excludes(),
        "objects/info/alternates": f"{HISTORY}/objects\n",
    }
    for name, text in (common | state).items():
        if text:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(os.fsencode(text))
    # Keep its modification time: git compares it with the files' to find entries that may be stale.
    shutil.copy2(index, folder / "index")
