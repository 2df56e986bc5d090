"""Says at the start that the policy forbids a run's model. The gateway is what enforces it."""

from collections.abc import Iterator

from ralph_sandbox.agents.claude_models import is_alias
from ralph_sandbox.agents.protocol import Agent
from ralph_sandbox.config.policy import Key
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.gateway.model.allowed_models import refusal
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.user_claude.settings.agent import chosen_model, model_called


def check_models(spec: RunSpec) -> Iterator[str]:
    """Raises for a forbidden model that is named in full, and yields a warning for a default or an alias.

    What those stand for can depend on the user's plan and on the agent's version.
    """
    settings, policy = spec.config.settings, spec.config.policy
    denied = policy.values(Key.DENIED_MODELS)
    for flag, named, agent, model in _models(spec):
        # A cloud's name may stand for any model, and a user's own agent may do anything with a name.
        if agent.name in settings.agents or spec.service_of(agent).api not in ("anthropic", "openai"):
            continue
        model = model.removeprefix("anthropic/") if agent.name == "opencode" else model
        if refusal(model, policy.models, denied):
            cause = f"The policy does not allow the model {model}"
            choices = f": {', '.join(policy.models)}" if refusal(model, policy.models, ()) else ""
            next_step = f"Choose another with {flag}{choices}."
            if named and named != "default" and not is_alias(named):
                raise UsageError(f"{cause}.", next_step)
            yield f"{cause}, which {agent.name} is likely to ask for. {next_step}"


def _models(spec: RunSpec) -> Iterator[tuple[str, str | None, Agent, str]]:
    """Each model that is known: its flag, the name that the user gave, its agent, and its id."""
    config, settings = spec.config, spec.config.settings
    model, _ = chosen_model(config, spec.service_of(spec.agent).credential.subscription)
    if model:
        yield "--model", settings.model, spec.agent, model
    if settings.review and spec.task.mode == "build" and (named := settings.review_model):
        model = model_called(named, config) if spec.reviewer.name == "claude" else named
        yield "--review-model", named, spec.reviewer, model
