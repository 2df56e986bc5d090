"""Follows a run's repository to a new place.

A completed run records the new place only when it is resumed with more work.
"""

from pathlib import Path
from typing import Any

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.events import Seeded
from ralph_sandbox.core.state import State
from ralph_sandbox.store.journal import Reader
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.store.runs import Store
from ralph_sandbox.workspace.repo import Repo


def find_run(store: Store, run_id: str | None, place: Path) -> RunDir:
    """As `Store.find`, but a repository's latest run may date from before it was moved."""
    try:
        return store.find(run_id, place)
    except UsageError:
        if run_id is None and (repo := _repo_at(place)):
            for run in reversed(store.runs()):
                if _has_moved_to(run, repo):
                    return run
        raise


def current_repo(state: State, place: Path | None) -> Repo:
    """The run's repository. If that is gone, the one at `place`, provided it has the last checkpoint."""
    repo = _repo_at(place) if place and not Path(state.repo, ".git").exists() else None
    if repo and state.seed:
        if repo.has(state.commit):
            return repo
        # It may be only another clone. Resuming there would tie the run to the wrong repository.
        raise UsageError(
            f"The repository is no longer at {state.repo}, and {repo.root} lacks the run's last checkpoint.",
            f"Move it back, or name its place: ralph-sandbox resume {state.run_id} --repo NEW-PLACE",
        )
    Repo(Path(state.repo)).require_present(state.run_id)
    return Repo.open(Path(state.repo))


def with_new_root(stored: Any, old: str, new: str) -> Any:
    """A run's stored settings, with each path inside the repository starting at its new root."""
    match stored:
        case dict():
            return {
                with_new_root(key, old, new): with_new_root(value, old, new) for key, value in stored.items()
            }
        case list():
            return [with_new_root(item, old, new) for item in stored]
        case str() if f"{stored}/".startswith(f"{old}/"):
            return new + stored.removeprefix(old)
    return stored


def _has_moved_to(run: RunDir, repo: Repo) -> bool:
    started = run.started()
    if started is None or Path(run.moved_to() or started.repo, ".git").exists():
        return False
    seed = next((event for event in Reader(run.journal).read() if isinstance(event, Seeded)), None)
    # A name that the user chose may be another repository's too, so it must also hold the run's start.
    tip = seed and repo.tip(seed.branch)
    return bool(seed and tip and (run.id in seed.branch or repo.contains(tip, seed.base)))


def _repo_at(place: Path) -> Repo | None:
    try:
        return Repo.open(place)
    except UsageError:
        return None
