"""Writes a commit's files, its submodules and the included files into an empty workspace."""

import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Any

import agent_git
import files
import git
import index
from git import PRIVATE, TREE
from rules import INCLUDED, Rules

SUBMODULES = PRIVATE / "submodules.json"

Submodules = dict[str, str | None]  # path: commit, or None where the host has no copy


def check_out(rules: Rules, commit: str, index_file: Path, prefix: str = "") -> None:
    env = _git_env(index_file, prefix)
    git.run("read-tree", "--reset", "-u", commit, **env)
    if rules.hidden is None:
        return
    is_hidden = rules.is_hidden if prefix else rules.is_hidden_file  # all of a submodule is the user's
    hidden = [path for path in git.fields(git.run("ls-files", "-z", **env)) if is_hidden(prefix + path)]
    index.skip_worktree(hidden, **env)
    for path in hidden:
        files.delete(TREE / prefix / path)


def copy_included() -> None:
    for parent, folders, names in os.walk(INCLUDED):
        for source in (Path(parent, name) for name in (*folders, *names)):
            if not files.is_folder(source):
                target = TREE / source.relative_to(INCLUDED)
                files.make_room(target)
                shutil.copy2(source, target, follow_symlinks=False)


def recorded_submodules() -> Submodules:
    return dict(json.loads(files.read(SUBMODULES) or "{}"))


def check_out_submodules(rules: Rules, submodules: Submodules, indexes: Path) -> None:
    for path, commit in submodules.items():
        if commit and files.is_folder(TREE / path):
            check_out(rules, commit, _index_of(path, indexes), f"{path}/")
            agent_git.create_for_submodule(rules, TREE / path, commit, _index_of(path, indexes))


def update_submodules(rules: Rules, wanted: Submodules) -> None:
    """Checks out the submodules whose commit has changed, except those that the agent has edited."""
    recorded, edited = recorded_submodules(), edited_submodules()
    due = {path: commit for path, commit in wanted.items() if path not in edited}
    check_out_submodules(rules, dict(item for item in due.items() if item not in recorded.items()), PRIVATE)
    git.replace(SUBMODULES, json.dumps(dict(sorted((recorded | due).items()))))


def reset_submodule(rules: Rules, path: str) -> None:
    """Undoes the edits in a submodule. Ignored files stay."""
    if (commit := recorded_submodules()[path]) is None:
        files.empty(TREE / path)
        return
    check_out_submodules(rules, {path: commit}, PRIVATE)
    env = _git_env(_index_of(path, PRIVATE), path)
    for name in git.fields(git.run("ls-files", "-z", "--others", "--exclude-standard", **env)):
        files.delete(TREE / path / name, folder_too=True)


def edited_submodules() -> list[str]:
    return [path for path, commit in recorded_submodules().items() if _is_edited(path, commit)]


def _is_edited(path: str, commit: str | None) -> bool:
    if not files.is_folder(TREE / path):
        return False
    if commit is None:
        return any((TREE / path).iterdir())
    env = _git_env(_index_of(path, PRIVATE), path)
    return bool(git.run("ls-files", "--modified", "--others", "--exclude-standard", **env))


def _git_env(index_file: Path, folder: str) -> dict[str, Any]:
    return {"GIT_INDEX_FILE": str(index_file), "GIT_WORK_TREE": str(TREE / folder)}


def _index_of(path: str, folder: Path) -> Path:
    return folder / f"index-{hashlib.sha256(os.fsencode(path)).hexdigest()}"
