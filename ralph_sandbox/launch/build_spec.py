"""Builds a `RunSpec` from the user's input. Mistakes are found here, before anything slow starts."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from ralph_sandbox.agents.registry import BUILT_IN
from ralph_sandbox.config import locations
from ralph_sandbox.config.load import load_config
from ralph_sandbox.config.run_config import Config
from ralph_sandbox.config.services import ModelService
from ralph_sandbox.config.settings import SETTINGS
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.interaction import Confirm
from ralph_sandbox.forge.gh import is_github
from ralph_sandbox.forge.issues import INSTRUCTIONS, IssueUrl, read_issue
from ralph_sandbox.launch import starts
from ralph_sandbox.launch.evidence import with_evidence
from ralph_sandbox.launch.inputs import read_inputs
from ralph_sandbox.launch.model_access import find_access
from ralph_sandbox.launch.model_choice import model_warnings
from ralph_sandbox.launch.task_choice import with_lanes_checked, with_picked_tasks
from ralph_sandbox.run import container_specs
from ralph_sandbox.run.spec import RunSpec, Start
from ralph_sandbox.tasks.drafts import plan_task, spec_task
from ralph_sandbox.tasks.files import prompt_text
from ralph_sandbox.tasks.layouts import NoTaskError
from ralph_sandbox.tasks.load import Warnings, load_task
from ralph_sandbox.tasks.model import TaskSpec
from ralph_sandbox.user_claude.own_files.notices import own_notices
from ralph_sandbox.views.notify import check_targets
from ralph_sandbox.workspace import preflight
from ralph_sandbox.workspace.branch import require_unused
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.rules import MANIFESTS, Globs, PathRules

Flags = Mapping[str, object]

_NO_TASK = TaskSpec("", "", "", "")
_SAMPLE_ID = "20000101-000000-000000"
_IN_PLACE = (
    "--in-place is the weaker mode: the agent sees ignored files, and what it writes is on this machine at "
    "once. Run nothing in this folder until you have reviewed it."
)
_UNBROKERED = (
    "The agent {name} bypasses the gateway's broker: a key that it is given enters the sandbox, and its "
    "spend is neither metered nor capped."
)


def run_spec(
    directory: Path, task: str | None, flags: Flags, ask: Confirm | None = None, stdin: BinaryIO | None = None
) -> RunSpec:
    """The spec for `run`, typed in `directory`."""
    repo = Repo.open(directory)
    config = load_config(locations.project_folder(directory), flags, ask)
    return with_folder_notice(build_spec(repo, config, task, Path.cwd(), stdin), directory)


def build_spec(
    repo: Repo,
    config: Config,
    task: str | None,
    cwd: Path,
    stdin: BinaryIO | None = None,
    service: ModelService | None = None,
) -> RunSpec:
    """Reads the task and validates the spec. `service` replaces the user's own key and address."""
    found, warnings = read_task(repo, config, task, cwd, stdin, config.settings.tasks)
    spec = validated(with_lanes_checked(with_picked_tasks(_new_spec(repo, config, found, warnings))), service)
    if config.settings.branch:
        require_unused(repo, spec.branch(_SAMPLE_ID))
    return with_pull_request_checked(spec, is_new=True)


def with_pull_request_checked(spec: RunSpec, is_new: bool) -> RunSpec:
    if spec.config.settings.pr:
        from ralph_sandbox.launch.publish import check_before_start  # here, to keep 80 ms out of other starts

        return spec.with_warnings(*check_before_start(spec, is_new))
    return spec


def rehearsal_spec(
    directory: Path, task: str | None, flags: Flags, ask: Confirm, stdin: BinaryIO | None
) -> RunSpec:
    """The spec for `check` and `shell`, which need neither a key nor a task."""
    repo = Repo.open(directory)
    config = on_a_copy(load_config(locations.project_folder(directory), flags, ask))
    config.require_logins()
    try:
        found, _ = read_task(repo, config, task, Path.cwd(), stdin, config.settings.tasks)
    except NoTaskError:
        found = _NO_TASK
    spec = _new_spec(repo, config, found)
    preflight.check(repo, spec.rules)
    return with_folder_notice(spec, directory)


def on_a_copy(config: Config) -> Config:
    return replace(config, settings=config.settings.model_copy(update={"in_place": False}))


def planning_spec(directory: Path, goal: str | None, flags: Flags, ask: Confirm) -> RunSpec:
    repo = Repo.open(directory)
    config = load_config(locations.project_folder(directory), flags, ask)
    task = plan_task(repo.root, goal, config.folder)
    return validated(RunSpec(repo, config, task, inputs=read_inputs(repo, config, task)))


def interview_spec(directory: Path, idea: str, flags: Flags, ask: Confirm) -> RunSpec:
    repo = Repo.open(directory)
    # A round that only asks a question changes nothing, and is no stall.
    config = load_config(locations.project_folder(directory), {"max_stalls": 0, **flags}, ask)
    task = spec_task(idea, config.folder)
    return validated(RunSpec(repo, config, task, inputs=read_inputs(repo, config, task)))


def read_task(
    repo: Repo, config: Config, task: str | None, cwd: Path, stdin: BinaryIO | None, tasks: str | None
) -> tuple[TaskSpec, Warnings]:
    settings = config.settings
    promise, has_checks = settings.completion_promise, bool(settings.verify)
    url = IssueUrl.parse(task or "")
    issue = read_issue(url) if url and is_github(url.host) else None
    found, warnings = load_task(
        repo.root,
        cwd,
        INSTRUCTIONS if issue else task,  # the issue's own text is never searched for settings
        tasks,
        promise,
        stdin,
        settings.prompt,
        has_checks=has_checks,
        folder=config.folder,
    )
    if issue:
        prompt, source = prompt_text(issue.prompt, str(url)), issue.source
        return replace(found, prompt=prompt, title=issue.title, source=source, issue=str(url)), (
            *issue.warnings,
            *warnings,
        )
    if url:
        warnings += (
            f"gh does not know {url.host} as GitHub, so the agent gets only the URL, and not the issue. "
            f"If it is GitHub Enterprise, type `gh auth login --hostname {url.host}`.",
        )
    if found.prompt_file and (path := Path(found.prompt_file).resolve()).is_relative_to(repo.root):
        name = path.relative_to(repo.root).as_posix()
        if name in PathRules(hidden=config.policy.withheld(settings.include)).hidden_paths:
            raise UsageError(
                f"{name} is hidden by the policy, yet as the prompt it would go to the model.",
                "Name another prompt, or give this one on standard input.",
            )
    return found, warnings


def validated(spec: RunSpec, service: ModelService | None = None) -> RunSpec:
    """Adds the model services and the warnings of every start. Raises for whatever would stop the run."""
    spec.config.require_logins()
    services: tuple[ModelService, ...] = (service,) if service else ()
    if not service:
        found = find_access(spec.config, spec.repo.root / spec.config.folder)
        spec = replace(spec, config=found.config, warnings=(*found.warnings, *spec.warnings))
        services = found.services
    warnings = (*_warnings(spec), *spec.warnings, *preflight.ownership_warnings(spec.repo))
    preflight.check(spec.repo, spec.rules)
    _ = spec.author  # raises if git cannot say who `me` is
    check_targets(spec.config.settings.notify)
    spec = replace(spec, services=services, warnings=warnings)
    return spec.with_warnings(*model_warnings(spec))


def with_folder_notice(spec: RunSpec, directory: Path) -> RunSpec:
    """Adds a warning if `directory` looks like a project of its own, but the run works in a parent."""
    works_in = spec.repo.root / spec.config.folder
    for folder in locations.up_to_root(directory.resolve(), works_in)[:-1]:
        manifests = Globs(MANIFESTS)
        if manifest := min((path.name for path in folder.iterdir() if path.name in manifests), default=""):
            notice = (
                f"{locations.from_root(folder)} has a {manifest} but no ralph.toml, so this works in "
                f"{spec.config.folder or 'the top folder'}. To make it a project of its own, type "
                "`ralph-sandbox init` in it."
            )
            return spec.with_warnings(notice)
    return spec


def _new_spec(repo: Repo, config: Config, task: TaskSpec, warnings: Warnings = ()) -> RunSpec:
    start = _start(repo, config)
    if start:
        task, warnings = starts.with_list_of(repo, start, task, warnings)
    inputs = read_inputs(repo, config, task)
    spec = RunSpec(repo, config, task, (), warnings, start, inputs)
    spec = with_evidence(spec, SETTINGS)
    return spec.with_warnings(*starts.uncommitted_warnings(spec)) if start else spec


def _start(repo: Repo, config: Config) -> Start | None:
    name = config.settings.from_
    if name and config.settings.in_place:
        raise UsageError(
            "--in-place works on your files as they are, so it cannot start --from somewhere else.",
            "Leave out one of them.",
        )
    return starts.find_start(repo, name) if name else None


def _warnings(spec: RunSpec) -> Iterator[str]:
    if spec.rules.in_place:
        yield _IN_PLACE
    for agent in container_specs.agents_in_use(spec.config):
        if not agent.brokered:
            yield _UNBROKERED.format(name=agent.name)
            if spec.config.policy.read_only:
                yield f"Hosts are read-only, so {agent.name} cannot call a model there. Add --no-read-only."
    if spec.agent == BUILT_IN["codex"]:
        settings = spec.config.settings
        asked = {
            "the policy's rules for Claude Code's tools": spec.config.policy.claude_deny,
            "--repo-hooks": settings.repo_hooks,
            "--repo-mcp": settings.repo_mcp,
        }
        if unused := [name for name, value in asked.items() if value]:
            yield f"These have no effect on Codex: {', '.join(unused)}."
    if "claude" in spec.config.settings.agents_in_use:
        yield from own_notices(spec.config.settings.claude, spec.repo.root, spec.config.folder)
