"""Finds the user's uncommitted files that a run's branch holds, and that a push would publish."""

from collections.abc import Iterable

from ralph_sandbox.core.state import State
from ralph_sandbox.workspace import local
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.snapshot import SUBJECT


def uncommitted_files(repo: Repo, state: State) -> list[str]:
    """Those of the run's start, of the runs that it began `--from`, and of a refresh."""
    seed, paths = state.seed, refreshed_files(repo, state)
    if seed and (seed.base != seed.head or seed.origin_base):
        paths += in_snapshots(repo, seed.base, [seed.origin_head if seed.origin_base else seed.head])
    return sorted(set(paths))


def refreshed_files(repo: Repo, state: State) -> list[str]:
    """The files that `resume --refresh` took in, and that the user has not committed as they were."""
    if not (state.user_files and repo.has(state.commit)):
        return []
    head = repo.head()
    committed = local.committed(repo, head) if head else {}
    return [path for path, own in state.user_files.items() if " ".join(committed.get(path, ())) != own]


def in_snapshots(repo: Repo, commit: str, known: Iterable[str | None]) -> list[str]:
    """The paths in the snapshots of uncommitted files that `commit` adds to the `known` commits."""
    search = ("rev-list", "--fixed-strings", f"--grep={SUBJECT}", "--stdin")
    listing = ("diff-tree", "--stdin", "--root", "-r", "-z", "--no-renames", "--no-commit-id", "--name-only")
    return repo.git.fields(*listing, stdin=repo.git.run(*search, stdin=revisions(commit, known)))


def revisions(commit: str, known: Iterable[str | None]) -> bytes:
    """The input of `rev-list --stdin` for what `commit` adds to the `known` commits."""
    return "".join(f"{line}\n" for line in (commit, *(f"^{each}" for each in known if each))).encode()
