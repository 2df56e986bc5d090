"""Resolves `--from` to a commit: a git ref, or the tip of another run's branch."""

from collections.abc import Iterator
from dataclasses import replace

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.state import State
from ralph_sandbox.core.text import list_paths, one_line
from ralph_sandbox.findings.changes import branch_span
from ralph_sandbox.findings.uncommitted import in_snapshots
from ralph_sandbox.run.spec import RunSpec, Start
from ralph_sandbox.store.runs import Store
from ralph_sandbox.tasks import files
from ralph_sandbox.tasks.layouts import current_tag
from ralph_sandbox.tasks.lists import MAX_LIST_BYTES, parse_list
from ralph_sandbox.tasks.load import Warnings, list_warnings
from ralph_sandbox.tasks.model import TaskSpec
from ralph_sandbox.workspace import local
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.snapshot import find_uncommitted, uncommitted_paths


def find_start(repo: Repo, name: str) -> Start:
    commit = repo.git.optional("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}")
    runs = [run for run in Store().runs(repo.root) if run.matches(name)]
    starts = [at_work_of(run.state()) for run in runs[:2]]
    if commit and all(start.commit != commit for start in starts):
        fork = repo.merge_base(repo.head(), commit)
        origin = None if fork == commit else fork
        starts.append(Start(commit, f"{one_line(name)} ({commit[:7]})", origin, origin))
    if len(starts) > 1:
        raise UsageError(
            f"--from {name} could mean {' or '.join(s.name for s in starts)}.", "Give more of it."
        )
    if not starts:
        raise UsageError(
            f"--from {name} is neither a commit nor a run of {repo.root}.",
            "`git branch --all` lists the branches, and `ralph-sandbox status --all` the runs.",
        )
    return starts[0]


def at_work_of(state: State) -> Start:
    """The tip of a run's branch."""
    commit, seed = branch_span(state).end, state.seed
    assert seed
    origin = (seed.origin_base, seed.origin_head) if seed.origin_base else (seed.base, seed.head)
    return Start(commit, f"the work of run {state.run_id} ({commit[:7]})", *origin)


def with_list_of(repo: Repo, start: Start, task: TaskSpec, warnings: Warnings) -> tuple[TaskSpec, Warnings]:
    """Take the count of open tasks, and the warnings about the list, from the start commit's version of it.

    The task list is a part of the work, so that version counts, and not the one on disk.
    """
    path = task.tasks_path
    data = repo.read(start.commit, path, MAX_LIST_BYTES) if path else None
    if path is None or data is None:
        return task, warnings
    tag = current_tag(repo.root, path)
    committed = parse_list(path, data, tag)
    on_disk = parse_list(path, files.read(repo.root / path, path), tag)
    if committed == on_disk:
        return task, warnings
    outdated = set(list_warnings(path, on_disk))
    kept = (warning for warning in warnings if warning not in outdated)
    task = replace(task, open_tasks=len(committed.open) if committed else 0)
    return task, (*list_warnings(path, committed, start.name), *kept)


def uncommitted_at_start(spec: RunSpec) -> list[str]:
    """The user's uncommitted files that the run's branch will hold from its start."""
    repo, start = spec.repo, spec.start
    earlier = in_snapshots(repo, start.commit, [start.origin_head]) if start and start.origin_base else []
    return sorted({*earlier, *uncommitted_paths(repo, spec.rules, start.commit if start else None)})


def uncommitted_warnings(spec: RunSpec) -> Iterator[str]:
    """A warning about the user's uncommitted files that the start does not hold."""
    repo, start = spec.repo, spec.start
    assert start
    found = find_uncommitted(repo, spec.rules)
    paths = {*found.changed, *found.removed}
    known = [local.committed(repo, commit) for commit in (start.commit, start.origin_base) if commit]
    disk = local.on_disk(repo, paths, local.staged(repo.git))
    prompt, list_path = spec.task.prompt_file, spec.task.tasks_path
    used = {path for path in paths if str(repo.root / path) in (prompt, *spec.inputs)}
    if list_path in known[0]:
        used.discard(list_path)
    if left := [path for path in paths - used if all(disk.get(path) != tree.get(path) for tree in known)]:
        yield f"This starts at {start.name}, without your own version of {list_paths(left)}."
