"""Decides whether Claude's calls go to a cloud, and gathers that cloud's variables. A repo may set none."""

import os
import re
from dataclasses import dataclass

from ralph_sandbox.agents.registry import BUILT_IN
from ralph_sandbox.config.clouds.variables import CLOUD_VARIABLES, SWITCHES, is_on, skip_login_of, switch_of
from ralph_sandbox.config.credentials import CONNECTION_VARIABLES, CUSTOM_HEADERS
from ralph_sandbox.config.services import SERVICE_NAMES
from ralph_sandbox.config.settings import MODEL_NAME
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.gateway.protocol import Api
from ralph_sandbox.user_claude.settings import names
from ralph_sandbox.user_claude.settings.places import FoundSetting
from ralph_sandbox.user_claude.settings.selection import NOT_A_REPOS, SettingsFilter


@dataclass
class CloudChoice:
    """Notes in `chooser` which settings it has used, and why it ignores others."""

    chooser: SettingsFilter

    def api(self) -> Api:
        """Returns the service for Claude's calls. A resumed run keeps its own."""
        switches = self._take(tuple(SWITCHES), in_use=False)
        on = {SWITCHES[name]: each for name, each in switches.items() if is_on(each.value)}
        self.chooser.used |= set(switches.values()) - set(on.values())
        if before := self.chooser.config.inherited:
            api, reason = before.api, "the run keeps the service that it began with, until --refresh"
            if api != "anthropic" and api not in on:
                raise UsageError(
                    f"The run calls {SERVICE_NAMES[api]}, and {switch_of(api)} is not set now.",
                    "Set that cloud's variables again. To move the run to another service, add --refresh.",
                )
        elif other := self._agent_without_clouds():
            api, reason = "anthropic", f"the agent {other} cannot call a cloud through the gateway"
        elif len(on) > 1:
            raise UsageError(
                f"{' and '.join(each.source for each in on.values())} are set, and a run calls one cloud.",
                "Unset all but one, or list the others in `ignore` under [claude] in your config file.",
            )
        else:
            api, reason = next(iter(on), "anthropic"), ""
        self.chooser.ignore_clouds([each for key, each in on.items() if key != api], reason)
        self.chooser.used |= {on[api]} if api in on else set()
        self.chooser.on_cloud = api != "anthropic"
        return api

    def variables(self, api: Api) -> dict[str, str]:
        """Returns the cloud's variables from the shell, overridden by those in the user's settings file."""
        skip, patterns = skip_login_of(api), CLOUD_VARIABLES[api]
        found = {name: value.strip() for name, value in os.environ.items() if names.among(name, patterns)}
        found |= {name: each.value for name, each in self._take((*patterns, skip, CUSTOM_HEADERS)).items()}
        if is_on(found.get(skip, "")):
            found |= {name: each.value for name, each in self._take(("ANTHROPIC_AUTH_TOKEN",)).items()}
        for each in self.chooser.settings:
            if each.name in CONNECTION_VARIABLES and each.value and each not in self.chooser.used:
                self.chooser.ignored.setdefault(each, f"the calls go to {SERVICE_NAMES[api]}")
            elif each.name.startswith("VERTEX_REGION_"):
                self.chooser.ignored[each] = "every model is called in one region"
        return found

    def model_overrides(self) -> dict[str, str]:
        """Returns `modelOverrides`: the cloud's own name, such as an ARN, for each model that has one."""
        overrides = {}
        for each in (each for each in self.chooser.settings if each.model):
            if each.in_repo:
                self.chooser.ignored[each] = NOT_A_REPOS
            elif not all(re.fullmatch(MODEL_NAME, name, re.ASCII) for name in (each.model, each.value)):
                self.chooser.ignored[each] = "it is not the name of a model"
            else:
                overrides[each.model] = each.value
                self.chooser.used.add(each)
        return overrides

    def _take(self, patterns: tuple[str, ...], in_use: bool = True) -> dict[str, FoundSetting]:
        """Returns the variables of these names, each from the user's own place with most precedence."""
        asked = [each for each in self.chooser.settings if names.among(each.variable, patterns)]
        chosen = {each.name: each for each in asked if not each.in_repo}
        for each in asked:
            winner = chosen.get(each.name)
            if winner and each.value == winner.value:
                self.chooser.used |= {each} if in_use or each is not winner else set()
            elif each.in_repo and each.name in SWITCHES and is_on(each.value):
                self.chooser.ignore_clouds([each], NOT_A_REPOS)
            elif each.in_repo or not winner:
                self.chooser.ignored[each] = NOT_A_REPOS
            else:
                self.chooser.ignored[each] = f"{winner.place} sets it too"
        return chosen

    def _agent_without_clouds(self) -> str | None:
        """The name of an agent in use that calls Claude through the gateway, but only on Anthropic's API."""
        settings = self.chooser.config.settings
        for name in settings.agents_in_use:
            built_in, own = BUILT_IN.get(name), settings.agents.get(name)
            if (built_in and built_in.apis == ("anthropic",)) or (own and own.brokered):
                return name
        return None
