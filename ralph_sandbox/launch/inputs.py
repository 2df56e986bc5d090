"""The user's files that a run is made from, and which of them were edited after it began."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ralph_sandbox.config import claude_rules, locations
from ralph_sandbox.config.load import Config
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.state import State
from ralph_sandbox.engines.imaging.dockerfile import read_dockerfile
from ralph_sandbox.run.order import Brief
from ralph_sandbox.tasks import files
from ralph_sandbox.workspace.repo import FILE_LIMIT, Repo

Inputs = Mapping[str, str]  # each file's path: the hash of its content


def read_inputs(repo: Repo, config: Config, brief: Brief) -> Inputs:
    """Files that do not exist are listed too, since making one is a change. The prompt is stored whole."""
    return {str(path): _hash(_read(path)) for path in _paths(repo.root, config, brief)}


def from_first_commit(repo: Repo, state: State) -> Inputs:
    """For a run of the first release, which stored no hashes: the files that its first commit holds."""
    if state.seed is None or not repo.has(state.seed.base):
        return {}
    names = [state.terms.tasks_path] if state.terms.tasks_path else []
    if not repo.ignores(locations.REPO_FILE):
        names.append(locations.REPO_FILE)
    return {str(repo.root / name): _hash(repo.read(state.seed.base, name)) for name in names}


def edited(repo: Repo, inputs: Inputs, brief: Brief, state: State) -> list[Path]:
    found = [Path(path) for path, before in inputs.items() if _hash(_read(Path(path))) != before]
    if brief.tasks_path and (path := repo.root / brief.tasks_path) in found and _is_the_runs_own(path, state):
        found.remove(path)
    if brief.prompt_file and _prompt_was_edited(Path(brief.prompt_file), brief.prompt):
        found.append(Path(brief.prompt_file))
    return found


def _paths(root: Path, config: Config, brief: Brief) -> Iterator[Path]:
    folder = root / config.folder
    yield from (step / locations.REPO_FILE for step in locations.up_to_root(folder, root))
    yield from (home / name for home in (root, folder) for name in claude_rules.FILES)
    yield locations.user_file()
    yield from (Path(entry.file) for entry in config.chosen.entries if entry.file)
    if brief.tasks_path:
        yield root / brief.tasks_path
    if name := config.settings.image.dockerfile:
        dockerfile = Path(name)
        yield dockerfile
        yield from (dockerfile.parent / copied for copied in read_dockerfile(dockerfile).files)


def _is_the_runs_own(task_list: Path, state: State) -> bool:
    """Whether the list on disk came from the run: it works in place, or the user has merged its branch."""
    repo = Repo(Path(state.repo))
    if state.terms.in_place or not state.seed:
        return state.terms.in_place
    tip = (state.branch and repo.tip(state.branch)) or state.commit
    commits = (tip, repo.merge_base(repo.head(), tip)) if repo.has(tip) else ()
    name = task_list.relative_to(repo.root).as_posix()
    own = (commit for commit in commits if commit and repo.contains(commit, state.user_commit))
    return _hash(_read(task_list)) in (_hash(repo.read(commit, name)) for commit in own)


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
    """Git may check a file out with other line ends than it stores."""
    return "" if data is None else hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()
