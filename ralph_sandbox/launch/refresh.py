"""Commits the files that `resume --refresh` takes in to the run's branch, where the agent will find them."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.state import State
from ralph_sandbox.core.text import list_paths
from ralph_sandbox.findings.changes import latest_commit
from ralph_sandbox.launch.inputs import merged_commit
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.tasks.edits import carry_over
from ralph_sandbox.tasks.files import is_prose
from ralph_sandbox.tasks.lists import parse_list
from ralph_sandbox.workspace import branch, local
from ralph_sandbox.workspace.git import IDENTITY, author_variables
from ralph_sandbox.workspace.repo import FILE_LIMIT, Repo


@dataclass(frozen=True)
class RefreshResult:
    user_files: dict[str, str] = field(default_factory=dict)  # as in `Resumed`
    warnings: tuple[str, ...] = ()


def commit_edits(spec: RunSpec, state: State, edited: Iterable[str]) -> RefreshResult:
    """Commits the user's edits, merged with the agent's changes. Ignored and hidden files stay out."""
    repo, rules, list_path = spec.repo, spec.rules, spec.task.tasks_path
    if not (state.seed and state.branch and repo.has(state.commit)):
        return RefreshResult()
    tip = latest_commit(repo, state)
    run_files = local.committed(repo, tip)
    paths = [
        path
        for path in edited
        if not path.startswith("/")
        and path not in rules.hidden_paths
        and (path == list_path or path in run_files or not (repo.ignores(path) or path in rules.secret_paths))
    ]
    user_files = local.on_disk(repo, paths, run_files)
    wanted, warnings = dict(user_files), []
    # In place, the files on disk hold the agent's changes already.
    for path in () if state.terms.in_place else paths:
        if path not in run_files or run_files[path] == user_files.get(path):
            continue
        before, run_text = _as_last_given(repo, state, path), _blob(repo, run_files[path][1])
        user_text = _blob(repo, user_files[path][1]) if path in user_files else None
        data, notes = _combined(repo, path, before, user_text, run_text, is_list=path == list_path)
        warnings += [f"{note} The run's version: git show {tip[:12]}:{path}" for note in notes]
        if data is not None and data != user_text:
            wanted[path] = user_files[path][0], repo.git.line("hash-object", "-w", "--stdin", stdin=data)
    if changed := [path for path in paths if wanted.get(path) != run_files.get(path)]:
        _commit(spec, state, tip, changed, wanted)
    return RefreshResult({path: " ".join(version) for path, version in user_files.items()}, tuple(warnings))


def _combined(
    repo: Repo, path: str, before: bytes, user_text: bytes | None, run_text: bytes, is_list: bool
) -> tuple[bytes | None, tuple[str, ...]]:
    """Merges the user's and the run's versions of a file. Returns it, with a warning for each conflict."""
    notes: tuple[str, ...] = ()
    if is_list and user_text is not None:
        user_text, notes = carry_over(path, before, user_text, run_text)
        if not (_parses(path, before) and _parses(path, run_text)):
            return user_text, notes
        # With the run's marks on all three versions, a mark beside an edit is no conflict.
        before, run_text = (carry_over(path, before, text, run_text)[0] for text in (before, run_text))
    if run_text == before:
        return user_text, notes
    if user_text is not None:
        merged = _merge_lines(repo, user_text, before, run_text)
        if merged is not None and (not is_list or _parses(path, merged)):
            return merged, notes
        both = _merge_lines(repo, user_text, before, run_text, "--union") if is_list else None
        if both is not None and is_prose(path) and _parses(path, both):
            return both, (*notes, f"You and the agent changed one part of {path}; it has the lines of both.")
    return user_text, (*notes, f"Your edit to {path} clashes with the agent's changes, and replaces them.")


def _merge_lines(repo: Repo, user_text: bytes, before: bytes, run_text: bytes, *options: str) -> bytes | None:
    """A three-way merge by git. None on a conflict, or for a binary file."""
    with tempfile.TemporaryDirectory(prefix="ralph-refresh-") as folder:
        files = {Path(folder, str(number)): data for number, data in enumerate((user_text, before, run_text))}
        for file, data in files.items():
            file.write_bytes(data)
        done = repo.git.attempt("merge-file", "--stdout", *options, *map(str, files))
    return None if done.returncode else done.stdout


def _parses(path: str, data: bytes) -> bool:
    try:
        parse_list(path, data)
    except UsageError:
        return False
    return True


def _as_last_given(repo: Repo, state: State, path: str) -> bytes:
    """The version that the user's edits began from."""
    assert state.seed
    if merged := merged_commit(repo, state):
        return repo.read(merged, path) or b""
    if path in state.user_files:
        return _blob(repo, state.user_files[path].split()[1])
    return repo.read(state.seed.origin_base or state.seed.base, path) or b""


def _blob(repo: Repo, name: str) -> bytes:
    return repo.blobs([name], FILE_LIMIT, FILE_LIMIT).get(name, b"")


def _commit(spec: RunSpec, state: State, tip: str, paths: list[str], versions: local.Versions) -> None:
    repo = spec.repo
    assert state.branch
    if branch.is_checked_out(repo, state.branch):
        raise UsageError(
            f"{state.branch} is checked out, so your edits to {list_paths(paths)} "
            "cannot be committed for you.",
            "Commit them there yourself, or switch to another branch. Then refresh again.",
        )
    with repo.git.with_spare_index() as git:
        git.run("read-tree", tip)
        local.stage(git, paths, versions)
        tree = git.line("write-tree")
    subject = f"Take in the edits to {list_paths(paths)}"
    git = repo.git.using(**IDENTITY | author_variables(spec.author))
    commit = git.line("commit-tree", "--no-gpg-sign", "-p", tip, "-m", subject, tree)
    ref, old = f"refs/heads/{state.branch}", repo.tip(state.branch) and tip
    repo.git.run("update-ref", "--no-deref", "-m", "ralph-sandbox", ref, commit, old or "")
