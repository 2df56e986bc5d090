"""What a run takes over from the user's Claude Code variables and settings files.

Each one is honoured or named as ignored. A message holds its name and place, never its value.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from ralph_sandbox.agents.claude import FIXED_VARIABLES
from ralph_sandbox.agents.claude_models import is_alias, model_id
from ralph_sandbox.agents.opencode import DEFAULT_MODEL
from ralph_sandbox.config import credentials, locations
from ralph_sandbox.config.credentials import BASE_URL, CONNECTION_VARIABLES, CREDENTIAL_VARIABLES, Credential
from ralph_sandbox.config.load import Config, Inherited
from ralph_sandbox.config.policy import Key
from ralph_sandbox.config.settings import MODEL_NAME
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import join_first
from ralph_sandbox.gateway.model.allowed_models import is_allowed
from ralph_sandbox.user_claude.settings import names
from ralph_sandbox.user_claude.settings.places import SHELL, Given, read_all

MANAGED_SETTINGS = (
    Path("/etc/claude-code/managed-settings.json"),
    Path("/Library/Application Support/ClaudeCode/managed-settings.json"),
)
_MAX_LISTED = 12  # of one place's names


@dataclass(frozen=True)
class Access:
    """The way to the model, and the configuration with what it inherits."""

    config: Config
    credential: Credential
    upstream: str
    warnings: tuple[str, ...]


def inherit(config: Config, project: Path) -> Access:
    """Raises UsageError if there is no usable credential or address.

    The connection is read on every start. All else is read once, and a resumed run keeps it.
    """
    before = config.inherited
    given, warnings = read_all(project, repo_files=before is None)
    sorter = _Sorter(config, [each for each in given if not _switched_off(each, config)])
    connection = sorter.connection()
    try:
        credential, upstream = sorter.credential(connection), credentials.upstream(_values(connection))
    except UsageError as error:
        raise UsageError(error.cause, "\n".join([error.next_step, *warnings, *sorter.lines()])) from None
    passed = sorter.passed(credential.subscription)
    now = Inherited(
        before.variables if before else _values(passed),
        before.sources if before else {name: each.source for name, each in passed.items()},
        urlsplit(upstream).hostname or "",
        tuple(credential.headers),
    )
    if left_out := credentials.custom_headers(_values(connection), credential.kind)[1]:
        warnings.append(f"Ignored in {credentials.CUSTOM_HEADERS}: {'; '.join(left_out)}.")
    warnings += [*sorter.lines(), *_cautions(config, now, BASE_URL in connection)]
    return Access(replace(config, inherited=now), credential, upstream, tuple(warnings))


def agent_variables(config: Config) -> dict[str, str]:
    """The inherited variables for Claude Code's job, less those that this product's own settings replace."""
    settings = config.settings
    replaced = {*settings.env, *[names.EFFORT] * bool(settings.effort), *[names.MODEL] * bool(settings.model)}
    kept = config.inherited.variables if config.inherited else {}
    return {name: value for name, value in kept.items() if name not in replaced}


def chosen_model(config: Config, subscription: bool) -> tuple[str | None, str]:
    """The model that the agent will ask for, and where it comes from if not from the `model` setting."""
    if config.settings.agent != "claude":
        default = DEFAULT_MODEL if config.settings.agent == "opencode" else None
        return config.settings.model or default, "" if config.settings.model else "the default"
    passed = {name: os.environ[name] for name in config.policy.values(Key.PASS_ENV) if name in os.environ}
    inherited = agent_variables(config)
    variables = {**config.settings.env, **passed, **inherited}
    name = config.settings.model or variables.get(names.MODEL)
    found = model_id(name, variables, subscription)
    if config.settings.model:
        return found, ""
    for variable in (names.MODEL, "ANTHROPIC_DEFAULT_MODEL", *variables):
        if variable in variables and (variable == names.MODEL or _decides(variable, variables, found)):
            sources = config.inherited.sources if config.inherited and variable in inherited else {}
            return found, f"from {sources.get(variable, variable)}"
    return found, "the default"


def _decides(variable: str, variables: dict[str, str], found: str) -> bool:
    return variable.startswith("ANTHROPIC_DEFAULT_") and model_id(variables[variable], variables) == found


def _switched_off(given: Given, config: Config) -> bool:
    """`claude.ignore` cannot take the shell's key or address away: a glob must not redirect a run."""
    protected = given.place == SHELL and given.name in CONNECTION_VARIABLES
    return not protected and names.among(given.name, config.settings.claude.ignore)


def _names_a_model(given: Given) -> bool:
    return given.variable.endswith("MODEL") and not is_alias(given.value)


def _values(chosen: dict[str, Given]) -> dict[str, str]:
    return {name: given.value for name, given in chosen.items()}


@dataclass
class _Sorter:
    """Chooses among all that is given, weakest first, and keeps the reason for what it leaves out."""

    config: Config
    given: list[Given]
    ignored: dict[Given, str] = field(default_factory=dict)
    cloud: bool = False

    def connection(self) -> dict[str, Given]:
        shell = {each.name: each for each in self.given if each.place == SHELL}
        # An address and a key that were exported together are meant for each other.
        complete = BASE_URL in shell and any(name in shell for name in CREDENTIAL_VARIABLES)
        for each in self.given:
            if each.name in names.CLOUDS and each.value.lower() not in ("", "0", "false"):
                self.ignored[each], self.cloud = "only the Messages API is supported", True
        chosen: dict[str, Given] = {}
        asked = [each for each in self.given if each.variable in CONNECTION_VARIABLES]
        for each in asked:
            if each.place == SHELL or not (each.in_repo or complete):
                chosen[each.name] = each
        for each in asked:
            if each.value and each.value != _values(chosen).get(each.name):
                winner = chosen[each.name].place if each.name in chosen else SHELL
                reason = (
                    "a repo may not set the connection" if each.in_repo else f"{winner} sets the connection"
                )
                self.ignored[each] = reason
        return {name: each for name, each in chosen.items() if each.value}

    def credential(self, connection: dict[str, Given]) -> Credential:
        try:
            found = credentials.find_credential(_values(connection))
        except UsageError:
            self.ignored |= {each: "it is never run" for each in self.given if each.name == "apiKeyHelper"}
            raise
        for name in CREDENTIAL_VARIABLES:
            if name in connection and connection[name].value != found.value:
                self.ignored[connection[name]] = f"{found.variable} comes first"
        return replace(found, variable=connection[found.variable].source)

    def passed(self, subscription: bool) -> dict[str, Given]:
        """The strongest of each variable that the agent can be given."""
        elsewhere = {each.place for each in self.ignored if each.name == BASE_URL}
        chosen: dict[str, Given] = {}
        for each in self.given:
            if each.variable in CONNECTION_VARIABLES or each in self.ignored:
                continue
            if self.config.settings.agent != "claude":
                if each.place == SHELL and each.name.startswith("ANTHROPIC_"):
                    self.ignored[each] = "the agent is not Claude Code"
            elif each.variable in FIXED_VARIABLES:
                if each.value not in (FIXED_VARIABLES[each.variable], "true", ""):
                    self.ignored[each] = ""
            elif not names.among(each.variable, names.PASSED):
                self.ignored[each] = "--repo-hooks runs them" if each.in_repo and each.name == "hooks" else ""
            elif _names_a_model(each) and (self.cloud or each.place in elsewhere):
                self.ignored[each] = "it names a model of another service"
            else:
                chosen[each.variable] = each
        chosen = {name: each for name, each in chosen.items() if each.value not in ("", "default")}
        for each in chosen.values():
            if reason := self._objection(each, _values(chosen), subscription):
                self.ignored[each] = reason
        return {name: each for name, each in chosen.items() if each not in self.ignored}

    def _objection(self, given: Given, variables: dict[str, str], subscription: bool) -> str:
        config, name = self.config, given.variable
        if name == names.MODEL and config.settings.model:
            return ""
        if config.inherited and config.inherited.variables.get(name) != given.value:
            return "the run keeps the settings that it began with, until --refresh"
        if not name.endswith("MODEL") or given.value == "inherit":
            return ""
        if not re.fullmatch(MODEL_NAME, given.value, re.ASCII):
            return "it is not the name of a model"
        model = model_id(given.value, variables, subscription)
        allowed = is_allowed(model, config.policy.models, config.policy.values(Key.DENIED_MODELS))
        return "" if allowed else "the policy does not allow its model"

    def lines(self) -> Iterator[str]:
        """One line for all that is ignored, grouped by place and reason."""
        groups: dict[tuple[str, str], list[str]] = {}
        for each, reason in self.ignored.items():
            if self._worth_naming(each, reason):
                groups.setdefault((each.place, reason), []).append(each.name[:60])
        parts = [
            f"{join_first(found, _MAX_LISTED)} in {place}" + (f" ({reason})" if reason else "")
            for (place, reason), found in groups.items()
        ]
        if parts:
            yield (
                f"Claude Code settings that are ignored: {'; '.join(parts)}. To hear no more of one, add it "
                f"to `ignore` under [claude] in {locations.user_file()}."
            )

    def _worth_naming(self, given: Given, reason: str) -> bool:
        config, name = self.config, given.name
        if names.among(name, (*names.MOOT, *config.settings.claude.ignore)):
            return False
        if name in config.settings.env or name in config.policy.values(Key.PASS_ENV):
            return name in CONNECTION_VARIABLES
        if given.place != SHELL:
            read = (*names.READ_IN_A_REPO, *["hooks"] * config.settings.repo_hooks)
            return not (given.in_repo and given.is_key and name in read)
        in_session = bool(os.environ.get("CLAUDECODE")) and name.startswith("CLAUDE_")
        return bool(reason) or not in_session or names.among(name, names.SET_BY_HAND)


def _cautions(config: Config, now: Inherited, has_address: bool) -> Iterator[str]:
    """Reasons to think that the calls will not go where, or as, the user expects."""
    before, headers = config.inherited, credentials.CUSTOM_HEADERS
    if before and before.host not in ("", now.host):
        yield f"The run last called the model at {before.host}, and now calls {now.host}. Check {BASE_URL}."
    if before and (lost := [name for name in before.headers if name not in now.headers]):
        yield f"The run last sent the headers {', '.join(lost)}, which are not stored. Set {headers} again."
    if headers in config.settings.env:
        yield f"{headers} under [env] reaches the sandbox but not the model. Export it in your shell instead."
    for path in () if has_address else MANAGED_SETTINGS:
        if os.path.exists(path) and not names.among(path.name, config.settings.claude.ignore):  # noqa: PTH110
            yield f"{path} is not read. If it names a gateway for the model, export {BASE_URL}."
