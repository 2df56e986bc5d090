"""Builds the spec of a resumed run: the stored one, with new flags or the user's edited files."""

import io
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from ralph_sandbox.config.load import reload_config
from ralph_sandbox.config.run_config import Config
from ralph_sandbox.config.sources import Keywords
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.events import REFRESH_HINT
from ralph_sandbox.core.interaction import Confirm
from ralph_sandbox.core.state import State
from ralph_sandbox.core.text import list_paths
from ralph_sandbox.findings.changes import require_own_branch
from ralph_sandbox.forge.issues import INSTRUCTIONS
from ralph_sandbox.launch import inputs
from ralph_sandbox.launch.build_spec import (
    Flags,
    read_task,
    validated,
    with_pull_request_checked,
)
from ralph_sandbox.launch.evidence import with_evidence
from ralph_sandbox.launch.moved import current_repo, with_new_root
from ralph_sandbox.launch.task_choice import with_lanes_checked
from ralph_sandbox.run.spec import RunSpec, Start
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.tasks.model import TaskSpec
from ralph_sandbox.workspace.repo import Repo


@dataclass(frozen=True)
class ResumeRequest:
    """What the user asks of `resume`."""

    flags: Flags
    prompt: str | None = None
    stdin: BinaryIO | None = None
    refresh: bool = False
    place: Path | None = None  # where to look for the repository, if it has moved

    def __bool__(self) -> bool:
        return bool(self.flags) or self.prompt is not None or self.refresh


@dataclass(frozen=True)
class ResumePlan:
    spec: RunSpec
    new_prompt: bool
    edited: tuple[str, ...]  # the user's files that have changed; absolute if outside the repo


def stored_spec(run: RunDir, state: State, flags: Flags, place: Path | None = None) -> RunSpec:
    """The run's stored spec with `flags` applied, and no credential. The repo's files are not read."""
    try:
        frozen = json.loads(run.spec_file.read_bytes())
    except (OSError, ValueError) as error:
        cause = f"The settings of run {run.id} cannot be read from {run.spec_file}."
        raise UsageError(cause, f"Start a new run at its work: ralph-sandbox run --from {run.id}") from error
    repo = current_repo(state, place)
    frozen = with_new_root(frozen, state.repo, str(repo.root))
    changes = {**state.raised, **flags}
    return RunSpec(
        repo,
        Config.restore(frozen["config"], Keywords(changes) if isinstance(flags, Keywords) else changes),
        TaskSpec.restore(frozen["brief"]),
        start=Start(**frozen["start"]) if frozen.get("start") else None,
        inputs=frozen.get("inputs") or inputs.from_first_commit(repo, state),
        holdout=_stored_holdout(run) if state.terms.holdout and "holdout" not in flags else b"",
        review_prompt=frozen.get("review_prompt", ""),
    )


def _stored_holdout(run: RunDir) -> bytes:
    try:
        return run.holdout.read_bytes()
    except OSError as error:
        cause = f"The holdout of run {run.id} cannot be read from {run.holdout}."
        raise UsageError(cause, "Give it again with --holdout.") from error


def plan_resume(run: RunDir, state: State, request: ResumeRequest, ask: Confirm) -> ResumePlan:
    require_own_branch(state)
    before = spec = stored_spec(run, state, request.flags, request.place)
    repo = spec.repo
    edited = inputs.edited(repo, spec.inputs, spec.task, state)
    if request.refresh:
        spec = _refreshed(spec, request.flags, ask)
        if spec.task.tasks_path not in (None, before.task.tasks_path):
            edited.append(repo.root / str(spec.task.tasks_path))
    if request.prompt is not None:
        new, _ = read_task(repo, spec.config, request.prompt, Path.cwd(), request.stdin, None)
        task = replace(spec.task, prompt=new.prompt, promise=new.promise, prompt_file=new.prompt_file)
        task = replace(task, issue=new.issue or task.issue)
        spec = replace(spec, task=_promised_by(task, new.promise_source))
        edited = [path for path in edited if str(path) != before.task.prompt_file]
    promise = spec.config.settings.completion_promise
    if spec.task.mode == "build" and promise and promise != spec.task.promise:
        spec = replace(spec, task=_promised_by(replace(spec.task, promise=promise), "your settings"))
    names = _names(repo, edited)
    if not request.refresh:
        spec = replace(spec, warnings=_warnings(names))
    elif gone := _names(repo, [path for path in edited if not path.exists()]):
        spec = replace(spec, warnings=(f"{list_paths(gone)} is gone, so the run goes on without it.",))
    new_prompt = request.prompt is not None or spec.task.prompt != before.task.prompt
    # --refresh leaves the holdout as it is: only its own flag replaces what the claim must pass.
    spec = with_evidence(spec, {*request.flags, *(["review_prompt", "verify"] * request.refresh)})
    if spec.config.settings.parallel != before.config.settings.parallel or "parallel" in request.flags:
        spec = with_lanes_checked(spec)
    spec = with_pull_request_checked(spec, is_new=False)
    spec = validated(spec)
    if not request.refresh:
        _require_same_services(spec, state)
    return ResumePlan(spec, new_prompt, names)


def _require_same_services(spec: RunSpec, state: State) -> None:
    """A forgotten variable must not send the code, and the key, somewhere else."""
    for service in spec.services:
        if (before := state.terms.services.get(service.api, service.description)) != service.description:
            raise UsageError(
                f"The run called {before}. Your variables now name {service.description}.",
                "Set them as they were. To move the run, add --refresh.",
            )


def unused_edits(run: RunDir) -> tuple[str, ...]:
    """The warning about edited files, for a `resume` that starts no controller."""
    state = run.state()
    try:
        spec = stored_spec(run, state, {})
    except UsageError:  # nothing here depends on the settings, so their loss is no reason to fail
        return ()
    return _warnings(_names(spec.repo, inputs.edited(spec.repo, spec.inputs, spec.task, state)))


def _promised_by(task: TaskSpec, source: str) -> TaskSpec:
    """Records where the promise came from, unless the list alone ends this run and none is needed."""
    return replace(task, promise_source=task.promise_source and source)


def _names(repo: Repo, paths: list[Path]) -> tuple[str, ...]:
    return tuple(str(path.relative_to(repo.root) if repo.root in path.parents else path) for path in paths)


def _warnings(edited: tuple[str, ...]) -> tuple[str, ...]:
    return (
        (f"The run does not use your later edits to {list_paths(edited)}. {REFRESH_HINT}",) if edited else ()
    )


def _refreshed(spec: RunSpec, flags: Flags, ask: Confirm) -> RunSpec:
    config = reload_config(spec.config, spec.repo.root, flags, ask)
    task = _read_again(spec, config) if spec.task.mode == "build" else spec.task
    return replace(spec, config=config, task=task, inputs=inputs.read_inputs(spec.repo, config, task))


def _read_again(spec: RunSpec, config: Config) -> TaskSpec:
    """Reads the run's prompt and list again, or those that the settings name if they have changed."""
    repo, old, settings = spec.repo, spec.task, config.settings
    same_list = old.tasks_path and str(repo.root / old.tasks_path)
    tasks = settings.tasks if settings.tasks != spec.config.settings.tasks else same_list
    typed = old.source.partition(" with ")[0]
    if old.issue and not old.prompt_file:  # it is not fetched again: its author may have edited it since
        new, _ = read_task(repo, config, INSTRUCTIONS, repo.root, None, tasks)
        new = replace(new, prompt=old.prompt, title=old.title, source=old.source)
    elif typed in ("the command line", "standard input") and not old.prompt_file:
        new, _ = read_task(repo, config, "-", repo.root, io.BytesIO(old.prompt.encode()), tasks)
        new = replace(new, source=new.source.replace("standard input", typed, 1))
    else:
        task = old.prompt_file if settings.prompt == spec.config.settings.prompt else None
        if task and not Path(task).exists():
            raise UsageError(f"The run's prompt, {task}, is gone.", "Put it back, or leave out --refresh.")
        new, _ = read_task(repo, config, task, repo.root, None, tasks)
    # The default cap on iterations comes from this number, and those already used still count.
    return replace(new, issue=old.issue, only=old.only, open_tasks=max(old.open_tasks, new.open_tasks))
