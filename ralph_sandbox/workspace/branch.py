"""Imports checkpoints into the user's repository: verifies their objects, then moves the run's branch."""

import re
from itertools import count
from pathlib import Path
from typing import IO

from ralph_sandbox.core.errors import InfrastructureError, UsageError
from ralph_sandbox.core.state import State
from ralph_sandbox.core.text import one_line
from ralph_sandbox.workspace.env_secrets import PassedSecrets
from ralph_sandbox.workspace.git import GitError
from ralph_sandbox.workspace.quarantine import quarantine
from ralph_sandbox.workspace.repo import Repo

PREFIX = "ralph"
# Fewer objects than this are stored loose, as by `git fetch`: many small packs would slow git down.
UNPACK_LIMIT = 100
_FSCK_COMPLAINT = re.compile(r"error: object [0-9a-f]+: |fsck error")


class RefusedCommitError(Exception):
    """A checkpoint was refused because of what it holds, and not because of a fault of this machine."""


class MoveLog:
    """Logs our own moves of the branch, to tell them from the user's. A commit's author can be forged."""

    def __init__(self, repo: Repo, path: Path) -> None:
        self._repo = repo
        self._path = path

    def record(self, old: str, new: str) -> None:
        """Call this before the branch moves."""
        with self._path.open("a") as file:
            file.write(f"\n{new} {old}")

    def user_commit(self, tip: str, recorded: str) -> str | None:
        """The commit at which the user left the branch. None if only we moved it from `recorded` to `tip`."""
        text = self._path.read_text() if self._path.exists() else ""
        before = dict(re.findall(r"^(\w+) (\w{40,})$", text, re.M))
        while tip != recorded and tip in before and self._repo.contains(tip, recorded):
            tip = before.pop(tip)
        return None if tip == recorded else tip


def import_pack(
    repo: Repo,
    pack: IO[bytes],
    commit: str,
    parent: str,
    passed: PassedSecrets | None = None,
    run_id: str = "",
) -> None:
    """Stores the objects of `commit`, or else raises and stores none of them.

    They must pass git's checks and hold no passed secret, and `commit` must descend from `parent`.
    """
    pack.seek(8)
    objects = int.from_bytes(pack.read(4), "big")
    pack.seek(0)
    command = ("unpack-objects", "-q") if objects < UNPACK_LIMIT else ("index-pack", "--stdin")
    with quarantine(repo, run_id) as git:
        try:
            git.run(*command, "--strict", stdin=pack)
        except GitError as error:
            if _FSCK_COMPLAINT.search(error.detail):
                raise RefusedCommitError(error.detail) from None
            raise
        is_id = re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", commit)
        if not is_id or git.optional("merge-base", "--is-ancestor", parent, commit) is None:
            raise RefusedCommitError("it does not build on the checkpoint before it")
        if passed and passed.secrets:
            ids = git.run("rev-list", "--objects", "--no-object-names", commit, f"^{parent}")
            with git.stream("cat-file", "--batch", stdin=ids) as contents:
                if name := passed.found_in(contents):
                    cause = f"it holds the value of {name}, which the run was given as a secret"
                    raise RefusedCommitError(cause)


def advance(repo: Repo, run_id: str, branch: str, old: str, new: str) -> str:
    """Moves `branch` from `old` to `new`, and returns its name.

    If the user has moved the branch or checked it out, a new numbered branch is made and returned instead.
    """
    others = (f"{PREFIX}/{run_id}-{number}" for number in count(2))
    while True:
        tip, in_use = _inspect(repo, branch)
        if tip == new:
            return branch
        if tip in ("", old) and not in_use:
            ref = f"refs/heads/{branch}"
            try:
                repo.git.run("update-ref", "--no-deref", "-m", "ralph-sandbox", ref, new, tip)
                return branch
            except GitError as error:
                # If the tip differs now, the user got there first.
                if _inspect(repo, branch)[0] == tip:
                    raise InfrastructureError(error.cause, "Put that right, then resume the run.") from None
        branch, old = next(others), ""


def require_unused(repo: Repo, name: str) -> None:
    """Raises unless `name` can be a new branch, here and on the remotes as they were last fetched."""
    if (
        name in ("HEAD", "@")
        or name[0] == "-"
        or repo.git.optional("check-ref-format", f"refs/heads/{name}") is None
    ):
        raise UsageError(
            f"{one_line(name)!r} is not a name that git takes for a branch.", "Choose another --branch."
        )
    refs = repo.git.line("for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes").splitlines()
    wanted = f"{name.casefold()}/"  # a file system may ignore case, and a branch cannot be a folder too
    for ref in refs:
        taken = re.sub(r"^refs/(?:heads|remotes/[^/]+)/", "", ref).casefold() + "/"
        if wanted.startswith(taken) or taken.startswith(wanted):
            raise UsageError(
                f"--branch {name} needs to be a new branch, and {ref.split('/', 2)[2]} is in its way.",
                "Choose another name, or put {id} in it. To start at a branch's work, use --from.",
            )


def is_only_copy(state: State) -> bool:
    """Whether the run's volumes may hold work that the user's repository never got, or has lost."""
    if state.holds_work or state.seed is None or state.commit == state.seed.head:
        return state.holds_work
    return not (Path(state.repo, ".git").exists() and Repo(Path(state.repo)).has(state.commit))


def is_checked_out(repo: Repo, branch: str) -> bool:
    return _inspect(repo, branch)[1]


def _inspect(repo: Repo, branch: str) -> tuple[str, bool]:
    """The branch's commit, if any, and whether a worktree has it checked out or is rebasing it."""
    ref = f"refs/heads/{branch}"
    row = repo.git.line("for-each-ref", "--format=%(objectname) %(worktreepath)", ref)
    tip, _, worktree = row.partition(" ")
    rebasing = (
        path.read_text(errors="replace").strip()
        for pattern in ("rebase-*/head-name", "worktrees/*/rebase-*/head-name")
        for path in repo.common_dir.glob(pattern)
    )
    return tip, bool(worktree) or ref in rebasing
