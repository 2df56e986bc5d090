"""Hashes the user's files that a run is made from, to find those that are edited after it began."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ralph_sandbox.config import claude_rules, locations
from ralph_sandbox.config.run_config import Config
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.state import State
from ralph_sandbox.findings.changes import latest_commit
from ralph_sandbox.images.dockerfile import read_dockerfile
from ralph_sandbox.tasks import files
from ralph_sandbox.tasks.model import TaskSpec
from ralph_sandbox.workspace.repo import FILE_LIMIT, Repo

Inputs = Mapping[str, str]  # each file's path: the hash of its content


def read_inputs(repo: Repo, config: Config, task: TaskSpec) -> Inputs:
    """Hashes each input file. Missing ones are listed too, since creating one is an edit."""
    return {str(path): _hash(_read(path)) for path in _paths(repo.root, config, task)}


def from_first_commit(repo: Repo, state: State) -> Inputs:
    """The hashes for a run of the first release, which stored none: those in its first commit."""
    if state.seed is None or not repo.has(state.seed.base):
        return {}
    names = [state.terms.tasks_path] if state.terms.tasks_path else []
    if not repo.ignores(locations.REPO_FILE):
        names.append(locations.REPO_FILE)
    return {str(repo.root / name): _hash(repo.read(state.seed.base, name)) for name in names}


def edited(repo: Repo, inputs: Inputs, task: TaskSpec, state: State) -> list[Path]:
    known = {Path(path): {before} for path, before in inputs.items()}
    if task.tasks_path and state.terms.in_place:
        known.pop(repo.root / task.tasks_path, None)  # the run reads that very file
    elif task.tasks_path and repo.root / task.tasks_path in known and repo.has(state.commit):
        # Checking the run's branch out, or merging it, changes the list on disk but is no edit.
        path, tip = repo.root / task.tasks_path, latest_commit(repo, state)
        if merged := merged_commit(repo, state):
            known[path] = {_hash(repo.read(merged, task.tasks_path))}
        known[path].add(_hash(repo.read(tip, task.tasks_path)))
    found = [path for path, hashes in known.items() if _hash(_read(path)) not in hashes]
    if task.prompt_file and _prompt_was_edited(Path(task.prompt_file), task.prompt):
        found.append(Path(task.prompt_file))
    return found


def merged_commit(repo: Repo, state: State) -> str | None:
    """The run's newest commit that the user has merged since the start or the last refresh, if any."""
    merged = repo.merge_base(repo.head(), latest_commit(repo, state))
    is_later = (
        merged and state.seed and merged != state.seed.base and repo.contains(merged, state.user_commit)
    )
    return merged if is_later else None


def _paths(root: Path, config: Config, task: TaskSpec) -> Iterator[Path]:
    for step in locations.up_to_root(root / config.folder, root):
        yield from (step / name for name in (locations.REPO_FILE, *claude_rules.FILES))
    yield locations.user_file()
    yield from (Path(file) for entry in config.chosen.entries for file in entry.files)
    if task.tasks_path:
        yield root / task.tasks_path
    if name := config.settings.image.dockerfile:
        dockerfile = Path(name)
        yield dockerfile
        yield from (dockerfile.parent / copied for copied in read_dockerfile(dockerfile).files)


def _prompt_was_edited(path: Path, prompt: str) -> bool:
    try:
        return files.prompt_text(files.read(path, path.name), path.name) != prompt
    except UsageError:
        return False


def _read(path: Path) -> bytes | None:
    with suppress(OSError):
        if path.is_file():  # opening a pipe would wait for ever
            with path.open("rb") as file:
                return file.read(FILE_LIMIT)
    return None


def _hash(data: bytes | None) -> str:
    """A hash that ignores line endings, since git may convert them on checkout."""
    return "" if data is None else hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()
