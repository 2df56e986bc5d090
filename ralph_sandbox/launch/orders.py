"""Makes an order from what the user gave. What is wrong with it is found here, before anything slow."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from ralph_sandbox.config import wiring
from ralph_sandbox.config.credentials import Credential, find_credential, upstream
from ralph_sandbox.config.load import Config, load_config
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.state import State
from ralph_sandbox.engines.system import Ask
from ralph_sandbox.run.order import Brief, Order
from ralph_sandbox.store.runs import RunDir
from ralph_sandbox.tasks import files
from ralph_sandbox.tasks.assignment import load_assignment
from ralph_sandbox.tasks.drafts import plan_assignment, spec_assignment
from ralph_sandbox.tasks.model import Assignment
from ralph_sandbox.views.notify import check_targets
from ralph_sandbox.workspace import preflight
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.rules import Rules

Flags = Mapping[str, object]
Access = tuple[Credential, str]  # and the upstream that it is for

_NO_CREDENTIAL = Credential("api_key", "", "")
_IN_PLACE = (
    "--in-place is the weaker mode: the agent sees ignored files, and what it writes is on this machine at "
    "once. Run nothing in this folder until you have reviewed it."
)
_UNBROKERED = (
    "The agent {name} bypasses the gateway's broker: a key that it is given enters the sandbox, and its "
    "spend is neither metered nor capped."
)


def build_order(
    repo: Repo,
    config: Config,
    task: str | None,
    cwd: Path,
    stdin: BinaryIO | None = None,
    access: Access | None = None,
) -> Order:
    assignment = _assignment(repo, config, task, cwd, stdin, config.settings.tasks)
    return _checked(repo, config, Brief.of(assignment), assignment.warnings, access)


def plan_order(directory: Path, goal: str | None, flags: Flags, ask: Ask) -> Order:
    repo = Repo.open(directory)
    config = load_config(repo.root, flags, ask)
    return _checked(repo, config, Brief.of(plan_assignment(repo.root, goal), "plan"))


def spec_order(directory: Path, idea: str, flags: Flags, ask: Ask) -> Order:
    repo = Repo.open(directory)
    # A round that only asks a question changes nothing, and is no stall.
    config = load_config(repo.root, {"max_stalls": 0, **flags}, ask)
    return _checked(repo, config, Brief.of(spec_assignment(idea), "spec"))


def resumed_order(
    run: RunDir, state: State, flags: Flags, prompt: str | None = None, stdin: BinaryIO | None = None
) -> Order:
    """The frozen order, with what the user typed now. The repo's files are not read again unasked."""
    try:
        frozen = json.loads(run.order.read_bytes())
    except (OSError, ValueError) as error:
        cause = f"The settings of run {run.id} cannot be read from {run.order}."
        raise UsageError(cause, f"Check out {state.branch} and start a new run from there.") from error
    repo = Repo.open(Path(state.repo))
    config, brief = Config.restore(frozen["config"], flags), Brief.restore(frozen["brief"])
    warnings: tuple[str, ...] = ()
    if prompt is not None:
        revised = _assignment(repo, config, prompt, Path.cwd(), stdin, None)
        brief = replace(
            brief, prompt=revised.prompt, promise=revised.promise, prompt_file=revised.prompt_file
        )
    elif brief.prompt_file and _was_edited(Path(brief.prompt_file), brief.prompt):
        warnings = (f"The prompt has changed since the run began. To use it: --prompt {brief.prompt_file}",)
    return _checked(repo, config, replace(brief, promise=_promise(config, brief)), warnings)


def _promise(config: Config, brief: Brief) -> str:
    typed = config.settings.completion_promise if brief.mode == "build" else None
    return typed or brief.promise


def _was_edited(path: Path, prompt: str) -> bool:
    try:
        return files.prompt_text(files.read(path, path.name), path.name) != prompt
    except UsageError:
        return False


def _assignment(
    repo: Repo, config: Config, task: str | None, cwd: Path, stdin: BinaryIO | None, tasks: str | None
) -> Assignment:
    settings = config.settings
    promise, verified = settings.completion_promise, bool(settings.verify)
    found = load_assignment(repo.root, cwd, task, tasks, promise, stdin, settings.prompt, verified=verified)
    if found.prompt_file and (path := Path(found.prompt_file).resolve()).is_relative_to(repo.root):
        name = path.relative_to(repo.root).as_posix()
        if name in Rules(hidden=config.policy.hidden).hidden_paths:
            raise UsageError(
                f"{name} is hidden by the policy, yet as the prompt it would go to the model.",
                "Name another prompt, or give this one on standard input.",
            )
    return found


def _checked(
    repo: Repo, config: Config, brief: Brief, warnings: tuple[str, ...] = (), access: Access | None = None
) -> Order:
    agent = wiring.agent(config)
    if not agent.brokered:
        warnings = (_UNBROKERED.format(name=agent.name), *warnings)
    if config.settings.in_place and brief.mode == "build":
        warnings = (_IN_PLACE, *warnings)
    credential, url = access or (find_credential() if agent.brokered else _NO_CREDENTIAL, upstream())
    order = Order(repo, config, brief, credential, url, (*warnings, *preflight.ownership_warnings(repo)))
    preflight.check(repo, order.rules)
    check_targets(config.settings.notify)
    return order
