"""Warns at the start that the policy forbids a run's model.

It is no refusal, since only the gateway sees what the agent really asks for. A default or an alias depends
on the user's plan, and Claude Code replaces a retired model by a newer one.
"""

from collections.abc import Iterator

from ralph_sandbox.agents.protocol import Agent
from ralph_sandbox.config.policy import Key
from ralph_sandbox.gateway.model.allowed_models import refusal
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.user_claude.settings.agent import chosen_model, model_called


def model_warnings(spec: RunSpec) -> Iterator[str]:
    settings, policy = spec.config.settings, spec.config.policy
    for setting, agent, model in _models(spec):
        # A cloud's name may stand for any model, and a user's own agent may do anything with a name.
        if agent.name in settings.agents or spec.service_of(agent).api not in ("anthropic", "openai"):
            continue
        model = model.removeprefix("anthropic/") if agent.name == "opencode" else model
        if refusal(model, policy.models, policy.values(Key.DENIED_MODELS)):
            choices = f" It allows {', '.join(policy.models)}." if refusal(model, policy.models, ()) else ""
            yield (
                f"The run was started with {model}, and the policy refuses calls to that model.{choices} "
                f"Another is chosen with `{setting}` or --{setting.replace('_', '-')}."
            )


def _models(spec: RunSpec) -> Iterator[tuple[str, Agent, str]]:
    """Each model that is known, after its setting and its agent."""
    config, settings = spec.config, spec.config.settings
    model, _ = chosen_model(config, spec.service_of(spec.agent).credential.subscription)
    if model:
        yield "model", spec.agent, model
    if settings.review and spec.task.mode == "build" and (named := settings.review_model):
        model = model_called(named, config) if spec.reviewer.name == "claude" else named
        yield "review_model", spec.reviewer, model
