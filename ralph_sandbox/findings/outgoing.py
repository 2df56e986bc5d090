"""What a push would publish that must not leave by accident: likely secrets, and uncommitted files.

The attention list has a budget. This has none, and reads every object of the run's that the remote lacks.
"""

import os
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import IO

from ralph_sandbox.core.state import State
from ralph_sandbox.core.units import MIB
from ralph_sandbox.findings.files import as_text
from ralph_sandbox.findings.launchers import runs_in_ci
from ralph_sandbox.findings.leaks import SECRET_FILES
from ralph_sandbox.findings.secrets import LONGEST_KEY, find_secrets
from ralph_sandbox.findings.showing import safe_line
from ralph_sandbox.findings.uncommitted import in_snapshots, refreshed_files, revisions
from ralph_sandbox.workspace.repo import Repo

MAX_LOOKUPS = 200  # of secrets in the user's own commit. Any further ones count as new.
_BY_A_RUN = r"--committer=<ralph-sandbox@localhost>\|<ralph@sandbox.invalid>"  # a checkpoint, or the agent


@dataclass(frozen=True)
class Unpublished:
    secrets: list[str]  # where each is, and what it looks like
    uncommitted: list[str]
    workflows: list[str]
    users_commits: int  # from before the run, and not on the remote either


def outgoing(repo: Repo, state: State, commit: str, on_remote: Sequence[str]) -> Unpublished:
    """`on_remote` are commits that the remote has. The user's earlier commits are not searched."""
    assert state.seed
    users = state.seed.origin_head if state.seed.origin_base else state.seed.head
    if users and repo.git.line(
        "rev-list", "-1", "--basic-regexp", _BY_A_RUN, "--stdin", stdin=revisions(users, on_remote)
    ):
        # The user began on another run's work, which is no more theirs for being checked out.
        users = repo.git.optional("merge-base", users, *on_remote) if on_remote else None
    known = [*on_remote, *([users] if users else [])]
    rows = os.fsdecode(
        repo.git.run("rev-list", "--objects", "--stdin", stdin=revisions(commit, known))
    ).splitlines()
    paths = {name: path for name, _, path in (row.partition(" ") for row in rows)}
    refreshed = [path for path in refreshed_files(repo, state) if state.user_files[path].split()[1] in paths]
    return Unpublished(
        secrets=list(dict.fromkeys(_secrets(repo, paths, users))),
        uncommitted=sorted({*in_snapshots(repo, commit, known), *refreshed}),
        workflows=sorted(filter(runs_in_ci, set(paths.values()))),
        users_commits=count_unpushed(repo, users, on_remote),
    )


def count_unpushed(repo: Repo, commit: str | None, on_remote: Sequence[str]) -> int:
    return (
        int(repo.git.line("rev-list", "--count", "--stdin", stdin=revisions(commit, on_remote)))
        if commit
        else 0
    )


def _secrets(repo: Repo, paths: dict[str, str], users: str | None) -> Iterator[str]:
    @cache
    def is_users_own(value: str) -> bool:
        if users is None or is_users_own.cache_info().currsize >= MAX_LOOKUPS:
            return False
        line = max(value.splitlines(), key=len).encode()  # by standard input: others can read a command line
        return repo.git.attempt("grep", "-q", "-F", "-f", "-", users, "--", stdin=line).returncode == 0

    with repo.git.stream(
        "cat-file", "--batch", stdin="".join(f"{name}\n" for name in paths).encode()
    ) as objects:
        for name, path in paths.items():
            _, kind, size = objects.readline().split()
            place = safe_line(path) if kind != b"commit" else f"the message of commit {name[:7]}"
            for text in _pieces(objects, int(size)):
                new = (each for each in find_secrets(text) if not is_users_own(text[each.start : each.end]))
                yield from (f"{place} ({secret.label})" for secret in new)
            named_so = kind == b"blob" and SECRET_FILES.search(posixpath.basename(path).casefold())
            if named_so and not (users and repo.read(users, path) is not None):
                yield f"{place} (by its name)"


def _pieces(objects: IO[bytes], size: int) -> Iterator[str]:
    """One object's text. The pieces overlap, so that no secret lies only across two of them."""
    overlap = b""
    for start in range(0, size, MIB):
        data = overlap + objects.read(min(MIB, size - start))
        yield as_text(data)
        overlap = data[-LONGEST_KEY:]
    objects.readline()
