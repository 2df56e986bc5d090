"""Undoes what a check did to the workspace, even if the keeper was replaced while it ran."""

import json

import account
import checkout
import files
import git
import index
from git import PRIVATE, TREE
from rules import Rules

# Exists from before a check starts until its changes are undone. It lists the paths that differed already.
BEFORE_CHECK = PRIVATE / "before-check.json"
ROUNDS = 10  # each round can reveal files that an ignore rule or a nested repository was hiding


def record_differences(rules: Rules) -> None:
    changed, new = _differences(rules)
    git.replace(BEFORE_CHECK, json.dumps([*changed, *new, *checkout.edited_submodules()]))


def discard(rules: Rules) -> None:
    spared = set(json.loads(BEFORE_CHECK.read_text()))
    folders = tuple(path for path in spared if path.endswith("/"))
    for _ in range(ROUNDS):
        changed, new = (
            {path for path in paths if path not in spared and not path.startswith(folders)}
            for paths in _differences(rules)
        )
        if rules.in_place:
            # Any edit may be the user's own. Only a protected file is put back, and its edit is kept.
            changed, new = {path for path in changed if rules.is_protected(path)}, set()
            for path in changed:
                files.move_aside(TREE / path)
        # Undo .gitignore files first. Until then, a file that was ignored can look like the check's.
        rule_files = {path for path in changed | new if path.rpartition("/")[2] == ".gitignore"}
        _undo(changed & (rule_files or changed), new & (rule_files or new))
        if not (changed or new):
            break
    for path in set(checkout.edited_submodules()) - spared:
        checkout.reset_submodule(rules, path)
    BEFORE_CHECK.unlink()


def _differences(rules: Rules) -> tuple[list[str], list[str]]:
    """The tracked files that differ from the index, and all that is new."""
    status = index.status(rules)
    found = account.take(rules, status)
    return status.changed, [*found.left_out, *(path for path in found.refused if rules.is_hidden_file(path))]


def _undo(changed: set[str], new: set[str]) -> None:
    for path in new:
        # Without its .git, a repository is a folder of files, which the next round judges one by one.
        inner = path.endswith("/") and files.lstat(TREE / path / ".git")
        files.delete(TREE / path / ".git" if inner else TREE / path, folder_too=True)
    for path in changed:
        files.unlock_parents(TREE / path)
    if changed:
        git.run("checkout-index", "-f", "-u", "-z", "--stdin", stdin=git.joined(changed))
