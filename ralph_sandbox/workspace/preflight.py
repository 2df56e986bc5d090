"""Checks that a workspace can be made from the repository and the rules, before anything slow starts."""

import os
import shlex
from pathlib import PurePosixPath

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.workspace.branch import PREFIX
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.rules import Globs, PathRules

_USE_A_CLONE = "Leave out --in-place: the private clone has no such limit."


def check(repo: Repo, rules: PathRules) -> None:
    for glob in (*rules.hidden, *rules.include, *rules.protect, *rules.only, *rules.scope, *rules.artifacts):
        Globs([glob])  # raises if it is malformed
        if glob.startswith(f"{repo.root}/"):
            relative = glob.removeprefix(f"{repo.root}/")
            raise UsageError(
                f"Globs start at the repository's root, so {glob} matches nothing.", f"Write {relative}."
            )
    for path in rules.always:
        _check_task_list(repo, rules, path)
    if not os.access(repo.common_dir / "objects", os.W_OK):
        raise UsageError(
            f"{repo.common_dir} cannot be written, so the work could not come back.",
            "Run this as the repository's owner, or in a clone of your own.",
        )
    if repo.tip(PREFIX):
        raise UsageError(
            f"A branch named {PREFIX} leaves git no room for the run's branch, {PREFIX}/<run-id>.",
            f"Rename it: git branch -m {PREFIX} {PREFIX}-old",
        )
    if rules.in_place:
        _check_in_place(repo)


def ownership_warnings(repo: Repo) -> tuple[str, ...]:
    """Warns if root runs in another user's repository. It is allowed, as CI jobs often do just that."""
    owner = (repo.common_dir / "objects").stat()
    if os.geteuid() != 0 or owner.st_uid == 0:
        return ()
    fix = f"sudo chown -R --from=0 {owner.st_uid}:{owner.st_gid} {shlex.quote(str(repo.common_dir))}"
    cause = "This runs as root in another user's repository, and what it adds can make their commits fail."
    return (f"{cause} Afterwards: {fix}",)


def _check_task_list(repo: Repo, rules: PathRules, path: str) -> None:
    name = PurePosixPath(path)
    if name.is_absolute() or {"..", ".git"} & set(name.parts):
        raise UsageError(f"{path} is outside the working tree of {repo.root}.", "Move it there.")
    if path in rules.hidden_paths:
        cause = f"{path} is hidden by the policy, yet the agent must edit it."
        raise UsageError(cause, "Move it, or unhide it.")
    for folder in name.parents[:-1]:
        if (repo.root / folder).is_symlink() or (repo.root / folder / ".git").exists():
            raise UsageError(
                f"{path} cannot be committed, because {folder} is a link or a repository of its own.",
                "Move it to a plain folder.",
            )


def _check_in_place(repo: Repo) -> None:
    real = repo.root / ".git"
    if real.is_symlink() or not real.is_dir():
        cause = "--in-place does not work in a linked worktree, or with .git elsewhere."
        raise UsageError(cause, _USE_A_CLONE)
    head = repo.head()
    if (repo.root / ".gitmodules").exists() or (head and repo.submodules(head)):
        raise UsageError("--in-place does not work in a repository with submodules.", _USE_A_CLONE)
    other_case = repo.root / ".GIT"
    if other_case.exists() and other_case.samefile(real):
        raise UsageError(
            "This file system ignores letter case, so --in-place cannot keep the real .git out of reach.",
            _USE_A_CLONE,
        )
