"""`Config`: the settings and policy of one run. It is stored without its secrets, and restored to resume."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ralph_sandbox.config import locations, sources
from ralph_sandbox.config.cluster_limits import refuse_this_machine
from ralph_sandbox.config.document import read_text
from ralph_sandbox.config.find_logins import find_logins, login_warnings, require_usable
from ralph_sandbox.config.logins import Login
from ralph_sandbox.config.machine import Machine, read_machine
from ralph_sandbox.config.merge import entries_of, overlay
from ralph_sandbox.config.policy import Key, Policy, PolicyEntry
from ralph_sandbox.config.prices import price_table
from ralph_sandbox.config.registries.learn import Learner, unsettled
from ralph_sandbox.config.settings import SECRETS, SETTINGS, Settings
from ralph_sandbox.config.values import show_value
from ralph_sandbox.core.cluster import ClusterSpec
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.terms import Limits
from ralph_sandbox.core.text import certificates_in
from ralph_sandbox.gateway.protocol import Api

_PUBLIC = "The policy lets the agent reach any public host, so it can send this repository's code anywhere."
_PUBLIC_READ_ONLY = (
    "The policy lets the agent read any public host, so it can still send this repository's code out in URLs."
)
# The run's branch and workspace were made from these.
_FIXED_AT_START = ("from_", "in_place", "branch", "author", "engine")


@dataclass(frozen=True)
class InheritedSettings:
    """What a run took over from Claude Code's own settings. It is stored, so it holds no secret."""

    variables: Mapping[str, str] = field(default_factory=dict)
    sources: Mapping[str, str] = field(default_factory=dict)  # where each variable was set
    host: str = ""  # the model service's host at the last start
    headers: Sequence[str] = ()  # the names of the custom headers at the last start
    api: Api = "anthropic"  # the service that Claude's calls go to
    model_overrides: Mapping[str, str] = field(default_factory=dict)  # a model, and a cloud's name for it
    from_repo: Sequence[str] = ()  # the names of the `variables` that a repo's file set


@dataclass(frozen=True)
class Config:
    """The merged settings and policy of one run."""

    settings: Settings
    chosen: Policy  # without the machine's denials and ceilings, which `policy` adds afresh at each start
    machine: Machine
    explicit: frozenset[str] = frozenset()  # the settings given by a flag, a variable or a batch file
    warnings: tuple[str, ...] = ()
    folder: str = ""  # the project's, from the repository's root
    overrides: tuple[dict[str, Any], ...] = ()  # the sources of `explicit`, strongest first
    inherited: InheritedSettings | None = None  # None until `inherit` in user_claude has read it
    known_logins: tuple[Login, ...] = ()  # read afresh by `finalised`, and not stored

    @cached_property
    def policy(self) -> Policy:
        logins = (PolicyEntry(Key.LOGIN, login.host, login.source) for login in self.logins)
        return self.machine.restrict(self.chosen).extended(logins)

    @cached_property
    def logins(self) -> tuple[Login, ...]:
        """The logins of the hosts that the policy allows. A login opens no host by itself."""
        if not self.known_logins:
            return ()
        rules = self.machine.restrict(self.chosen).rules()
        usable = (login for login in self.known_logins if not login.plain_http)
        return tuple(login for login in usable if rules.decide(login.target).allowed)

    def require_logins(self) -> None:
        """Raises if a login cannot be used. Commands that start no gateway can do without them."""
        require_usable(self.logins, self.passed_variables)

    @property
    def passed_variables(self) -> tuple[str, ...]:
        """The names of the user's variables that enter a sandbox: by the policy, or for a custom agent."""
        agents = self.settings.agents
        of_agents = (
            name for agent in self.settings.agents_in_use if agent in agents for name in agents[agent].env
        )
        return (*self.policy.values(Key.PASS_ENV), *of_agents)

    @property
    def extra_ca(self) -> str:
        path = self.settings.extra_ca
        text = read_text(Path(path), path) if path else ""
        if path and "-----BEGIN CERTIFICATE-----" not in (text or ""):
            raise UsageError(f"extra_ca: {path} is missing, or holds no certificate.", "Name a PEM file.")
        return "".join(certificates_in(text or ""))

    def limits(
        self, subscription: bool = False, open_tasks: int = 0, task_iterations: int | None = None
    ) -> Limits:
        """The limits of a run, with their defaults worked out and held under the machine's ceilings.

        `task_iterations` is the task file's `max_iterations`, which only an explicit setting overrides.
        It needs no trust, so that other tools' files run unchanged. The caps on cost and time still hold.
        """
        values = {limit.name: getattr(self.settings, limit.name) for limit in fields(Limits)}
        if task_iterations is not None and "max_iterations" not in self.explicit:
            values["max_iterations"] = task_iterations
        if values["max_iterations"] is None:
            values["max_iterations"] = max(SETTINGS["max_iterations"].when_unset or 0, 2 * open_tasks)
        if values["max_cost"] is None and not subscription:
            values["max_cost"] = SETTINGS["max_cost"].when_unset
        capped: dict[str, Any] = {name: self.machine.cap(name, value) for name, value in values.items()}
        return Limits(**capped)

    def dump(self) -> dict[str, Any]:
        """The JSON that `restore` reads. Passed variables appear by name only."""
        settings = self.settings.model_dump(mode="json", exclude=SECRETS)
        settings["agents"] = {
            name: own
            for name, own in settings["agents"].items()
            if name in (self.settings.agent, self.settings.review_agent)
        }
        return {
            "settings": settings,
            "policy": [{**asdict(entry), "key": str(entry.key)} for entry in self.chosen.entries],
            "typed": sorted(self.explicit),
            "folder": self.folder,
            "given": self.overrides,
            "inherited": self.inherited and asdict(self.inherited),
            "withheld": sorted(name for name in SECRETS if getattr(self.settings, name)),
        }

    @classmethod
    def restore(cls, data: Mapping[str, Any], flags: Mapping[str, object] | None = None) -> "Config":
        """Rebuilds a stored configuration, without the repo's files: an agent may have edited them."""
        now = sources.merge([sources.from_variables(), sources.from_user(), sources.from_host_proxy()])
        kept = {name: value for name, value in data["settings"].items() if name in Settings.model_fields}
        settings = Settings.model_validate({**kept, **now.model_dump(include=SECRETS)})
        entries = (PolicyEntry(**entry) for entry in data["policy"])
        policy = Policy(tuple(replace(e, key=Key(e.key), files=tuple(e.files)) for e in entries))
        lost = tuple(
            f"The run began with `{name}` set, which is not stored. Give it again to keep it."
            for name in data["withheld"]
            if not getattr(settings, name) and name not in (flags or {})
        )
        explicit = frozenset(data["typed"])
        # The first release stored only the merged settings, and which of them were explicit.
        merged = {"folder": str(Path.cwd()), "values": {name: kept[name] for name in explicit & kept.keys()}}
        overrides = tuple(data.get("given", [merged]))
        took = data.get("inherited", {})  # the first release took nothing
        folder, inherited = data.get("folder", ""), None if took is None else InheritedSettings(**took)
        config = cls(settings, policy, read_machine(), explicit, lost, folder, overrides, inherited)
        return config.amend(flags or {})

    def replaced_by(self, fresh: "Config") -> "Config":
        """Returns `fresh`, finalised, with the settings that a run cannot change once it has begun."""
        self._refuse_late_hiding(fresh.chosen.entries)
        return fresh._keeping(self.settings, *_FIXED_AT_START).tied_to(self.settings.cluster).finalised()

    def tied_to(self, cluster: ClusterSpec | None) -> "Config":
        """Fixes the context and the namespace, so that `resume` looks for the volumes where they are."""
        if cluster is None:
            return self
        place = {"context": cluster.context, "namespace": cluster.namespace}
        kubernetes = self.settings.kubernetes.model_copy(update=place)
        return replace(self, settings=self.settings.model_copy(update={"kubernetes": kubernetes}))

    def amend(self, flags: Mapping[str, object]) -> "Config":
        """Applies the flags of a `resume`, as one more source that is stronger than the rest."""
        source = sources.from_flags(flags)
        entries = entries_of(source)
        self._refuse_late_hiding(entries)
        amended = replace(
            self,
            settings=sources.merge([source, sources.from_settings(self.settings)]),
            chosen=overlay(self.chosen, source, entries),
            explicit=self.explicit | source.settings.model_fields_set,
            overrides=(sources.to_stored(source), *self.overrides) if flags else self.overrides,
        )
        self.machine.refuse_forbidden(amended.settings, amended.chosen)  # `finalised` checks what is kept
        return amended._keeping(self.settings, "tasks", *_FIXED_AT_START).finalised()

    def _keeping(self, earlier: Settings, *names: str) -> "Config":
        """Puts the named settings back to their `earlier` values, with a warning for each that differed."""
        kept = {name: old for name, old in earlier if name in names and old != getattr(self.settings, name)}
        warnings = [f"The run keeps the `{name}` that it began with." for name in kept]
        return replace(self, settings=self.settings.model_copy(update=kept))._with([], warnings)

    def _refuse_late_hiding(self, entries: Iterable[PolicyEntry]) -> None:
        for entry in entries:
            if entry.key is Key.HIDDEN and not self.policy.hides_already(entry):
                raise UsageError(
                    f"{entry.source}: {entry.value} cannot be hidden from a run that has begun.",
                    "Start a new run. With --from RUN it begins at this one's work.",
                )

    def finalised(self, offline: bool = False) -> "Config":
        """Applies the machine's policy, adds the hosts of its package registries, and collects warnings."""
        self.machine.refuse_forbidden(self.settings, self.chosen)
        _check(self)
        lowered = self.machine.lowered(self.settings)
        notes = [
            f"{name} is held to {show_value(Settings, name, ceiling)} by {locations.MACHINE_POLICY}."
            for name, ceiling in lowered.items()
        ]
        logins = tuple(find_logins(self.settings, self.chosen))
        config = replace(self, settings=self.settings.model_copy(update=lowered), known_logins=logins)
        learner = Learner(config.settings, offline, logins)
        config = config._with(list(learner.from_host(config.chosen)), [])
        refuse_this_machine(config.settings, config.policy)
        return config._with([], [*notes, *_policy_warnings(config), *learner.warnings])

    def with_image(self, shell: Callable[[str], str], offline: bool = False) -> "Config":
        """Adds the registries that only the image can name. `shell` runs a command in the image."""
        learner = Learner(self.settings, offline)
        config = self._with(list(learner.from_image(self.chosen, shell)), learner.warnings)
        for name in unsettled(config.chosen):
            raise UsageError(
                f"The policy asks for the {name} registry, but neither this machine nor the image names one.",
                f"Set one in your own {name} configuration, or allow its host with --allow.",
            )
        return config

    def _with(self, entries: list[PolicyEntry], warnings: list[str]) -> "Config":
        new = [entry for entry in dict.fromkeys(entries) if entry not in self.chosen.entries]
        return replace(
            self, chosen=self.chosen.extended(new), warnings=tuple(dict.fromkeys((*self.warnings, *warnings)))
        )


def _check(config: Config) -> None:
    """Raises now, before anything slow, what would otherwise stop the gateway or a sandbox later."""
    _ = config.extra_ca, config.policy.models
    if config.settings.prices:
        price_table(config.settings.prices)
    for entry in config.policy.entries:
        source = entry.value.rpartition(":")[0]
        if entry.key is Key.MOUNTS and not (Path(source).is_dir() or Path(source).is_file()):
            raise UsageError(
                f"{entry.source}: there is no file or folder {source} to mount.", "Check the path."
            )


def _policy_warnings(config: Config) -> Iterator[str]:
    if config.policy.public:
        yield _PUBLIC_READ_ONLY if config.policy.read_only else _PUBLIC
    if config.policy.read_only and not config.chosen.read_only and "read_only" in config.explicit:
        yield f"Hosts stay read-only, as {locations.MACHINE_POLICY} requires."
    yield from config.machine.allow_list_warnings(config.chosen)
    if config.settings.registry_logins and "registry_logins" in config.explicit and not config.logins:
        yield (
            "--registry-logins found no login. It covers the registries that your own npm and pip settings "
            "name. For one that only the repo's .npmrc names, add its host under [logins]."
        )
    for entry in config.policy.idle_paths():
        if entry not in config.machine.entries:
            yield f"{entry.source}: no rule allows {entry.value.split()[0]}, so its paths narrow nothing."
    yield from login_warnings(config.known_logins, config.policy)
    for name in config.policy.values(Key.PASS_ENV):
        if name not in os.environ:
            yield f"The policy passes {name} into the sandbox, but it is not set."
