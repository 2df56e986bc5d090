"""Which commits hold a run's changes, or one iteration's, and whether they are still there."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from ralph_sandbox.core.errors import RalphError, UsageError
from ralph_sandbox.core.state import State
from ralph_sandbox.store.runs import Store
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.snapshot import UncommittedVersions, snapshot_versions


@dataclass(frozen=True)
class Span:
    repo: Repo
    start: str
    end: str


def span(state: State, number: int | None = None) -> Span:
    """The commits of the whole run, or of one iteration. Raises RalphError if they cannot be read."""
    start, end = _commits(state, number)
    return _existing_span(state, _repo(state), start, end)


def branch_span(state: State) -> Span:
    """The commits of the whole run, and any that were added to its branch later."""
    start, _ = _commits(state, None)
    repo = _repo(state)
    return _existing_span(state, repo, start, latest_commit(repo, state))


def iterations_by_path(repo: Repo, state: State, paths: Collection[str]) -> dict[str, tuple[int, ...]]:
    """The iterations that changed each of these files, leaving out those that were undone."""
    standing = (each for each in state.iterations if each.files and each.commit and not each.undone)
    spans = tuple((each.number, each.start_commit, str(each.commit)) for each in standing)
    return _iterations_by_path(repo, spans, tuple(sorted(paths))) if paths else {}


@lru_cache(maxsize=1)  # live views call this repeatedly, and a commit never changes
def _iterations_by_path(
    repo: Repo, spans: tuple[tuple[int, str, str], ...], paths: tuple[str, ...]
) -> dict[str, tuple[int, ...]]:
    pairs = "".join(f"{end} {start}\n" for _, start, end in spans).encode()
    listing = ("diff-tree", "--stdin", "-r", "-z", "--no-renames", "--name-status", "--", *paths)
    fields = iter(repo.git.fields(*listing, stdin=pairs))
    number_of = {end: number for number, _, end in spans}
    found: dict[str, tuple[int, ...]] = {}
    number = 0
    for field in fields:  # a commit's id, then a status and a path for each of its files
        if field in number_of:
            number = number_of[field]
        else:
            path = next(fields)
            found[path] = (*found.get(path, ()), number)
    return found


def latest_commit(repo: Repo, state: State) -> str:
    """The tip of the run's branch, or its last checkpoint if the branch is gone or is another run's now."""
    return (state.branch and not _later_owner(state) and repo.tip(state.branch)) or state.commit


def require_own_branch(state: State) -> None:
    if owner := _later_owner(state):
        raise UsageError(
            f"The branch {state.branch} now belongs to a later run, {owner}.",
            f"To go on from this run's work: ralph-sandbox run --from {state.run_id}",
        )


def _later_owner(state: State) -> str | None:
    """A later run that was given the same name for its branch, after the user deleted this run's."""
    if not state.branch or state.branch != state.terms.branch:
        return None
    starts = (run.started() for run in Store().runs(Path(state.repo)))
    later = (start for start in starts if start and start.at > state.started_at)
    return next((start.run_id for start in later if start.terms.branch == state.branch), None)


def as_merged(repo: Repo, state: State) -> State:
    """The run's state with its base moved back to include the `--from` work, if HEAD lacks that work."""
    seed, head = state.seed, repo.head()
    if not (seed and seed.origin_base and seed.head) or (head and repo.contains(head, seed.head)):
        return state
    return replace(state, seed=replace(seed, base=seed.origin_base, head=seed.origin_head))


def user_file_versions(repo: Repo, state: State) -> UncommittedVersions:
    """The user's files that the run committed: from a refresh, or the task list added under `--from`."""
    seed = state.seed
    added = snapshot_versions(repo, seed.base, seed.head) if seed and seed.origin_base else {}
    versions = {path: version.partition(" ") for path, version in state.user_files.items()}
    return added | {path: (mode, blob) for path, (mode, _, blob) in versions.items()}


def _repo(state: State) -> Repo:
    if not Path(state.repo, ".git").exists():
        raise RalphError(f"The repository {state.repo} is gone.", "If it has moved, move it back.")
    return Repo(Path(state.repo))


def _existing_span(state: State, repo: Repo, start: str, end: str) -> Span:
    if not (repo.has(start) and repo.has(end)):
        cause = f"The commits of run {state.run_id} are no longer in {state.repo}."
        raise RalphError(cause, f"Fetch {state.branch} from a clone that has it.")
    return Span(repo, start, end)


def _commits(state: State, number: int | None) -> tuple[str, str]:
    if state.seed is None:
        raise UsageError(f"Run {state.run_id} has no workspace yet, so it has changed nothing.")
    if number is None:
        return state.seed.base, state.commit
    if not 1 <= number <= len(state.iterations):
        known = f"Choose from 1 to {len(state.iterations)}." if state.iterations else "None has begun."
        raise UsageError(f"Run {state.run_id} has no iteration {number}.", known)
    iteration = state.iterations[number - 1]
    if iteration.commit is None:
        raise UsageError(f"Iteration {number} has no checkpoint yet.", "It gets one when it ends.")
    return iteration.start_commit, iteration.commit
