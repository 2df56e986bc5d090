"""Finds the model service of each agent that a run uses."""

import os
from dataclasses import replace
from pathlib import Path

from ralph_sandbox.config import locations
from ralph_sandbox.config.cluster_limits import refuse_this_machine
from ralph_sandbox.config.policy import Key
from ralph_sandbox.config.run_config import Config
from ralph_sandbox.config.services import SERVICE_NAMES, ModelService, find_openai
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.run import container_specs
from ralph_sandbox.user_claude.settings.access import Access, inherit
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.rules import Globs


def find_access(config: Config, project: Path) -> Access:
    """Raises UsageError if a service has no usable credential or address."""
    needs = {agent.apis[0] for agent in container_specs.agents_in_use(config) if agent.brokered}
    access = inherit(config, project) if "anthropic" in needs else Access(config)
    if "openai" in needs:
        access = replace(access, services=(*access.services, find_openai(os.environ)))
    refuse_this_machine(config.settings, config.policy, access.services)
    for service in access.services:
        if service.api != "anthropic":  # a policy cannot even name those variables
            _refuse_passed_key(config, service)
            _refuse_login_in_reach(config, project, service)
    return access


def _refuse_passed_key(config: Config, service: ModelService) -> None:
    secrets = {service.credential.value, service.credential.session_token} - {""}
    for name, value in container_specs.from_host(config.policy.values(Key.PASS_ENV)).items():
        if value.strip() in secrets:
            raise UsageError(
                f"The policy passes {name} into the sandbox, and it holds the credential for "
                f"{SERVICE_NAMES[service.api]}. With that, the agent's calls could bypass the meter.",
                "Take it out of `pass_env`, or give the model a credential of its own.",
            )


def _refuse_login_in_reach(config: Config, project: Path, service: ModelService) -> None:
    root, settings = locations.enclosing_root(project).resolve(), config.settings
    for variable, written in service.login_files.items():
        path = Path(written).resolve()
        in_reach = any(path.is_relative_to(folder.resolve()) for folder in config.policy.mounts.values())
        if path.is_relative_to(root) and (root / ".git").exists():
            name = path.relative_to(root).as_posix()
            stays_out = Repo(root).ignores(name) and not (
                settings.in_place or name in Globs(settings.include)
            )
            in_reach |= not stays_out
        if in_reach and path.exists():
            raise UsageError(
                f"{variable} names {path}, which would enter the sandbox with your login in it.",
                "Move it out of the repository, and of the folders that the policy mounts.",
            )
