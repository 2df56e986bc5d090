"""Turns a configuration into what the image builder, the sandboxes and the gateway take."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ralph_sandbox.agents.custom import CustomAgent
from ralph_sandbox.agents.protocol import Agent, OwnClaude
from ralph_sandbox.agents.registry import find_agent
from ralph_sandbox.config.credentials import CUSTOM_HEADERS, upstream
from ralph_sandbox.config.policy import Key
from ralph_sandbox.config.prices import price_table
from ralph_sandbox.config.registries.handover import registry_files, registry_services, registry_variables
from ralph_sandbox.config.run_config import Config
from ralph_sandbox.config.services import ModelService
from ralph_sandbox.core.env_secrets import spellings
from ralph_sandbox.core.terms import Limits
from ralph_sandbox.engines.protocol import SANDBOX_USER, ContainerSpec, Engine, Mount
from ralph_sandbox.engines.query import query
from ralph_sandbox.gateway.names import HOST_ALIAS
from ralph_sandbox.gateway.protocol import Configure, Inspect
from ralph_sandbox.images.recipe import Recipe
from ralph_sandbox.sandbox.inspection import InspectionSpec
from ralph_sandbox.sandbox.job import LocalService
from ralph_sandbox.sandbox.sandbox import SandboxSpec
from ralph_sandbox.user_claude.own_files.selection import own_copies
from ralph_sandbox.user_claude.settings.agent import agent_variables
from ralph_sandbox.workspace.git import Author, author_variables


def agent(config: Config, name: str | None = None) -> Agent:
    """The agent of that name; by default the builder."""
    custom = {name: CustomAgent(name, **own.model_dump()) for name, own in config.settings.agents.items()}
    return find_agent(name or config.settings.agent, custom)


def agents_in_use(config: Config) -> list[Agent]:
    return [agent(config, name) for name in config.settings.agents_in_use]


def claude_copies(config: Config, root: Path) -> OwnClaude:
    """The user's Claude Code files. They go into the agent's job alone, never to the set-up or the checks."""
    if "claude" not in config.settings.agents_in_use:
        return OwnClaude()
    copies = own_copies(config.settings.claude, root, config.folder)
    overrides = config.inherited.model_overrides if config.inherited else {}
    return replace(copies, variables=agent_variables(config), model_overrides=overrides)


def recipe(config: Config) -> Recipe:
    image = config.settings.image
    # Also without --review, since `resume` can turn that on, and keeps the image.
    installs = (agent(config, name).install for name in (None, config.settings.review_agent))
    return Recipe(
        base=config.settings.base_image,
        project_base=image.base,
        apt=image.apt,
        tools=tuple(sorted(image.tools.items())),
        dockerfile=Path(image.dockerfile) if image.dockerfile else None,
        agent_installs=tuple(dict.fromkeys(filter(None, installs))),
        extra_ca=config.extra_ca,
    )


def fit_to_image(config: Config, engine: Engine, run_id: str, image: str, offline: bool = False) -> Config:
    """Adds the registries that only the image can name: apt's, or those of a tool that the host lacks."""

    def shell(command: str) -> str:
        spec = ContainerSpec(run_id, "query", image, ("/bin/sh", "-c", command), env={"HOME": "/tmp"})
        return query(engine, spec).stdout

    return config.with_image(shell, offline)


def sandbox_spec(
    config: Config, run_id: str, image: str, user: str = SANDBOX_USER, author: Author | None = None
) -> SandboxSpec:
    policy = config.policy
    passed = from_host(policy.values(Key.PASS_ENV))
    if agent(config).brokered:
        passed.pop(CUSTOM_HEADERS, None)  # the gateway adds them
    services = (LocalService(name, **own.model_dump()) for name, own in config.settings.services.items())
    return SandboxSpec(
        run_id,
        image,
        user,
        resources=policy.resources,
        runtime=policy.runtime,
        mounts=tuple(Mount(source, target) for target, source in policy.mounts.items()),
        env={**registry_variables(policy), **author_variables(author), **config.settings.env, **passed},
        secrets=spellings(passed),
        folder=config.folder,
        heartbeat_timeout=config.settings.heartbeat_timeout,
        files=registry_files(policy),
        services=(*registry_services(policy), *services),
    )


def from_host(names: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def hosts(config: Config) -> dict[str, str]:
    """The extra names that the gateway resolves."""
    return {HOST_ALIAS: "127.0.0.1", **config.settings.add_hosts}


def inspection(config: Config) -> InspectionSpec | None:
    """The gateway's read-only rules and logins, with a new CA. None if no host needs them."""
    policy = config.policy
    if not policy.inspects:
        return None
    config.require_logins()
    logins = [login.for_gateway() for login in config.logins]
    command = Inspect(policy.read_only, policy.paths, logins)
    return InspectionSpec(command, policy.inspected_hosts)


def gateway_config(
    config: Config,
    services: Iterable[ModelService],
    limits: Limits,
    spent_usd: float = 0.0,
    spent_tokens: int = 0,
    recent_calls: Iterable[float] = (),
) -> Configure:
    """The gateway's first command. It holds the service for Anthropic's API; `ServiceLink` adds others."""
    first = next((service for service in services if service.api == "anthropic"), None)
    first = first or ModelService(upstream())
    policy, settings = config.policy, config.settings
    return Configure(
        upstream=first.upstream,
        credential_kind=first.credential.kind,
        credential=first.credential.value,
        allow=list(policy.values(Key.ALLOW)),
        deny=list(policy.values(Key.DENY)),
        private=list(policy.values(Key.PRIVATE)),
        allow_public=policy.public,
        server_tools=list(policy.server_tools),
        models=list(policy.models),
        denied_models=list(policy.values(Key.DENIED_MODELS)),
        proxy=settings.proxy,
        no_proxy=[*settings.no_proxy, HOST_ALIAS],
        extra_ca=config.extra_ca,
        prices=price_table(settings.prices),
        max_cost_usd=limits.max_cost,
        max_tokens=limits.max_tokens,
        spent_usd=spent_usd,
        spent_tokens=spent_tokens,
        max_calls_per_hour=limits.max_calls_per_hour,
        recent_calls=list(recent_calls),
        allow_overage=settings.allow_overage,
    )
