"""The run store: makes, lists and finds runs.

Beside `runs/`, its root holds `dependencies/` (the dependency cache), `temporary/` (the journal of a `check`
or `shell` while it lasts), `web/` (the addresses of `watch --web`), `batches/` and `clones/` (for `batch`),
`trust/` and `registries/`.
"""

import os
import time
from pathlib import Path

from platformdirs import user_state_path

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.store.run_dir import RunDir


class Store:
    def __init__(self, root: Path | None = None) -> None:
        self.root = root or _default_root()

    def run(self, run_id: str) -> RunDir:
        return RunDir(self.root / "runs" / run_id)

    def create(self) -> RunDir:
        run_id = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"
        run = self.run(run_id)
        try:
            run.path.mkdir(mode=0o700, parents=True)
        except OSError as error:
            cause = f"The run store {self.root} cannot be written: {error.strerror}."
            raise UsageError(cause, "Set RALPH_STATE_DIR to a directory that can.") from error
        return run

    def runs(self, repo: Path | None = None) -> list[RunDir]:
        """The runs, oldest first: all of them, or those of the repository that holds the directory `repo`."""
        root = repo and str(_repo_root(repo))
        starts = ((run.started(), run) for run in self.directories())
        found = [
            (start.at, run) for start, run in starts if start and root in (None, run.moved_to() or start.repo)
        ]
        return [run for _, run in sorted(found, key=lambda pair: pair[0])]

    def find(self, run_id: str | None, repo: Path) -> RunDir:
        """The one run that `run_id` names (see `RunDir.matches`), or for None the repository's latest."""
        listing = "`ralph-sandbox status --all` lists every run."
        if run_id is None:
            if runs := self.runs(repo):
                return runs[-1]
            raise UsageError(f"There is no run for {repo.resolve()}.", f"Give a run's id: {listing}")
        matches = [run for run in self.directories() if run.matches(run_id) and run.journal.exists()]
        matches = matches or [run for run in self.runs(repo) if run.has_named_branch(run_id)][-1:]
        if len(matches) == 1:
            return matches[0]
        cause = f"{len(matches)} runs match {run_id!r}." if matches else f"There is no run {run_id!r}."
        raise UsageError(cause, listing)

    def directories(self) -> list[RunDir]:
        """Those with no journal too."""
        return [RunDir(path) for path in (self.root / "runs").glob("*")]


def _repo_root(directory: Path) -> Path:
    start = directory.resolve()
    return next((folder for folder in (start, *start.parents) if (folder / ".git").exists()), start)


def _default_root() -> Path:
    if moved := os.environ.get("RALPH_STATE_DIR"):
        return Path(moved).expanduser().resolve()
    return user_state_path("ralph-sandbox")
