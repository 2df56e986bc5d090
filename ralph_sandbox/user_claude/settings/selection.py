"""Decides which of the user's Claude Code settings a run uses, and records why it ignores the others."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ralph_sandbox.agents.claude import FIXED_VARIABLES
from ralph_sandbox.agents.claude_models import is_alias, model_id
from ralph_sandbox.config import credentials, locations
from ralph_sandbox.config.clouds.variables import ABOUT_CLOUDS, is_on
from ralph_sandbox.config.credentials import BASE_URL, CONNECTION_VARIABLES, CREDENTIAL_VARIABLES, Credential
from ralph_sandbox.config.policy import Key
from ralph_sandbox.config.run_config import Config
from ralph_sandbox.config.settings import MODEL_NAME
from ralph_sandbox.core.text import join_first
from ralph_sandbox.gateway.model.allowed_models import is_allowed
from ralph_sandbox.user_claude.settings import names
from ralph_sandbox.user_claude.settings.places import SHELL, FoundSetting

NOT_A_REPOS = "a repo may not set the connection"
_MAX_LISTED = 12  # of one place's names


def switched_off(setting: FoundSetting, config: Config) -> bool:
    """Whether `claude.ignore` lists it. A glob must not redirect a run, so some need their own name."""
    if names.among(setting.name, ABOUT_CLOUDS):
        return setting.name in config.settings.claude.ignore
    protected = setting.place == SHELL and setting.name in CONNECTION_VARIABLES
    return not protected and names.among(setting.name, config.settings.claude.ignore)


def _names_a_model(setting: FoundSetting) -> bool:
    return setting.variable.endswith("MODEL") and not is_alias(setting.value)


def values_of(chosen: dict[str, FoundSetting]) -> dict[str, str]:
    return {name: setting.value for name, setting in chosen.items()}


@dataclass
class SettingsFilter:
    """Chooses among `settings`, which are in rising precedence, and keeps the reason for each one ignored."""

    config: Config
    settings: list[FoundSetting]
    ignored: dict[FoundSetting, str] = field(default_factory=dict)
    used: set[FoundSetting] = field(default_factory=set)  # by `CloudChoice`
    on_cloud: bool = False
    other_cloud: bool = False  # a variable asks for a cloud that the run does not call

    def ignore_clouds(self, switches: list[FoundSetting], reason: str) -> None:
        self.ignored |= dict.fromkeys(switches, reason)
        self.other_cloud |= bool(switches)

    def connection(self) -> dict[str, FoundSetting]:
        """Returns the settings for the model's address, credential and headers. A repo may set none."""
        shell = {each.name: each for each in self.settings if each.place == SHELL}
        # An address and a key that were exported together are meant for each other.
        complete = BASE_URL in shell and any(name in shell for name in CREDENTIAL_VARIABLES)
        asks = (each for each in self.settings if each.name == names.UNSUPPORTED_CLOUD and is_on(each.value))
        self.ignore_clouds(list(asks), "that cloud is not supported")
        chosen: dict[str, FoundSetting] = {}
        asked = [each for each in self.settings if each.variable in CONNECTION_VARIABLES]
        for each in asked:
            if each.place == SHELL or not (each.in_repo or complete):
                chosen[each.name] = each
        for each in asked:
            if each.value and each.value != values_of(chosen).get(each.name):
                winner = chosen[each.name].place if each.name in chosen else SHELL
                self.ignored[each] = NOT_A_REPOS if each.in_repo else f"{winner} sets the connection"
        return {name: each for name, each in chosen.items() if each.value}

    def credential(self, connection: dict[str, FoundSetting]) -> Credential:
        found = credentials.find_credential(values_of(connection))
        for name in CREDENTIAL_VARIABLES:
            if name in connection and connection[name].value != found.value:
                self.ignored[connection[name]] = f"{found.variable} comes first"
        return replace(found, variable=connection[found.variable].source)

    def passed(self, subscription: bool) -> dict[str, FoundSetting]:
        """Returns the variables that the agent can be given, each from the place with most precedence."""
        elsewhere = {each.place for each in self.ignored if each.name == BASE_URL}
        chosen: dict[str, FoundSetting] = {}
        for each in self.settings:
            if each.variable in CONNECTION_VARIABLES or each in self.ignored or each in self.used:
                continue
            if "claude" not in self.config.settings.agents_in_use:
                if each.place == SHELL and each.name.startswith("ANTHROPIC_"):
                    self.ignored[each] = "the agent is not Claude Code"
            elif each.variable in FIXED_VARIABLES:
                if each.value not in (FIXED_VARIABLES[each.variable], "true", ""):
                    self.ignored[each] = ""
            elif not names.among(each.variable, names.PASSED):
                self.ignored[each] = "--repo-hooks runs them" if each.in_repo and each.name == "hooks" else ""
            elif _names_a_model(each) and not self.on_cloud and (self.other_cloud or each.place in elsewhere):
                self.ignored[each] = "it names a model of another service"
            else:
                chosen[each.variable] = each
        chosen = {name: each for name, each in chosen.items() if each.value not in ("", "default")}
        for each in chosen.values():
            if reason := self._reason_to_ignore(each, values_of(chosen), subscription):
                self.ignored[each] = reason
        return {name: each for name, each in chosen.items() if each not in self.ignored}

    def _reason_to_ignore(self, setting: FoundSetting, variables: dict[str, str], subscription: bool) -> str:
        config, name = self.config, setting.variable
        if name == names.MODEL and config.settings.model:
            return ""
        if config.inherited and config.inherited.variables.get(name) != setting.value:
            return "the run keeps the settings that it began with, until --refresh"
        if not name.endswith("MODEL") or setting.value == "inherit":
            return ""
        if not re.fullmatch(MODEL_NAME, setting.value, re.ASCII):
            return "it is not the name of a model"
        if self.on_cloud:  # the gateway judges it, since only there is it known what the name stands for
            return ""
        model = model_id(setting.value, variables, subscription)
        allowed = is_allowed(model, config.policy.models, config.policy.values(Key.DENIED_MODELS))
        return "" if allowed else "the policy does not allow its model"

    def note_unused_helpers(self) -> None:
        self.ignored |= {each: "it is never run" for each in self.settings if each.name in names.HELPERS}

    def ignored_warning(self) -> Iterator[str]:
        """Yields one line for all that is ignored, grouped by place and reason."""
        groups: dict[tuple[str, str], dict[str, None]] = {}
        for each, reason in self.ignored.items():
            if self._worth_naming(each, reason):
                groups.setdefault((each.place, reason), {})[each.name[:60]] = None
        parts = [
            f"{join_first(list(found), _MAX_LISTED)} in {place}" + (f" ({reason})" if reason else "")
            for (place, reason), found in groups.items()
        ]
        if parts:
            yield (
                f"Claude Code settings that are ignored: {'; '.join(parts)}. To hear no more of one, add it "
                f"to `ignore` under [claude] in {locations.user_file()}."
            )

    def _worth_naming(self, setting: FoundSetting, reason: str) -> bool:
        config, name = self.config, setting.name
        if names.among(name, (*names.NOT_REPORTED, *config.settings.claude.ignore)):
            return False
        if name in config.settings.env or name in config.policy.values(Key.PASS_ENV):
            return name in CONNECTION_VARIABLES
        if setting.place != SHELL:
            read = (*names.READ_IN_A_REPO, *["hooks"] * config.settings.repo_hooks)
            return not (setting.in_repo and setting.is_key and name in read)
        in_session = bool(os.environ.get("CLAUDECODE")) and name.startswith("CLAUDE_")
        return bool(reason) or not in_session or names.among(name, names.SET_BY_HAND)
