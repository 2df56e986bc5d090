"""Works out the variables that the agent is given, and the model that it will ask for."""

import os

from ralph_sandbox.agents import codex, opencode
from ralph_sandbox.agents.claude_models import FAMILIES, is_alias, model_id, without_context_size
from ralph_sandbox.config import sources
from ralph_sandbox.config.policy import Key
from ralph_sandbox.config.run_config import Config, InheritedSettings
from ralph_sandbox.user_claude.settings import names

_DEFAULTS = {"codex": codex.DEFAULT_MODEL, "opencode": opencode.DEFAULT_MODEL}


def agent_variables(config: Config) -> dict[str, str]:
    """Returns the inherited variables for Claude Code, except those that ralph-sandbox's settings replace."""
    settings = config.settings
    replaced = {*settings.env, *[names.EFFORT] * bool(settings.effort), *[names.MODEL] * bool(settings.model)}
    kept = config.inherited.variables if config.inherited else {}
    return {name: value for name, value in kept.items() if name not in replaced}


def chosen_model(config: Config, subscription: bool) -> tuple[str | None, str]:
    """Returns the model that the agent will ask for, and its source unless that is the `model` setting."""
    if config.settings.agent != "claude":
        default = (
            None if config.settings.agent in config.settings.agents else _DEFAULTS.get(config.settings.agent)
        )
        return config.settings.model or default, "" if config.settings.model else "the default"
    inherited, variables = agent_variables(config), _all_variables(config)
    name = config.settings.model or variables.get(names.MODEL)
    found = model_id(name, variables, subscription)
    on_cloud = config.inherited and config.inherited.api != "anthropic"
    if on_cloud and found in FAMILIES.values() and found not in (name, *variables.values()):
        return name, "" if name else "the default"  # what that means there depends on the region
    if config.settings.model:
        return found, ""
    for variable in (names.MODEL, "ANTHROPIC_DEFAULT_MODEL", *variables):
        if variable in variables and (variable == names.MODEL or _is_default_for(variable, variables, found)):
            sources = config.inherited.sources if config.inherited and variable in inherited else {}
            return found, f"from {sources.get(variable, variable)}"
    return found, "the default"


def model_called(name: str, config: Config) -> str:
    """Returns the id that Claude Code asks for when it is given `name`."""
    return model_id(name, _all_variables(config))


def named_models(config: Config) -> dict[str, str]:
    """Returns each model that the user has named, and the model that it stands for if that is known.

    One that only the repo names is left out, since it could be in another geography or another vendor's.
    """
    settings, inherited = config.settings, config.inherited or InheritedSettings()
    own = sources.merge([*map(sources.from_stored, config.overrides), sources.from_user()])
    by_repo = {
        *inherited.from_repo,
        *(name for name, value in settings.env.items() if own.env.get(name) != value),
    }
    given = [
        value
        for name, value in _all_variables(config).items()
        if name.endswith("MODEL") and name not in by_repo
    ]
    given += [own.model or "", own.review_model or ""]
    overrides = inherited.model_overrides
    named = {without_context_size(name) for name in given if name and not is_alias(name)}
    return {name: name for name in sorted(named)} | {name: model for model, name in overrides.items()}


def _all_variables(config: Config) -> dict[str, str]:
    passed = {name: os.environ[name] for name in config.policy.values(Key.PASS_ENV) if name in os.environ}
    return {**config.settings.env, **passed, **agent_variables(config)}


def _is_default_for(variable: str, variables: dict[str, str], found: str) -> bool:
    return variable.startswith("ANTHROPIC_DEFAULT_") and model_id(variables[variable], variables) == found
