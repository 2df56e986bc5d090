"""The machine-wide policy: denials and ceilings that no flag, variable or other file can lift."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import create_model

from ralph_sandbox.config import locations
from ralph_sandbox.config.document import read_toml
from ralph_sandbox.config.policy import ACCESS, RESOURCES, Key, Policy, PolicyEntry
from ralph_sandbox.config.policy_files import PolicyFile, ResourcesTable
from ralph_sandbox.config.settings import SETTINGS, Settings
from ralph_sandbox.config.values import COMMA_SEPARATED, show_value, unit_of
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.gateway.egress.rules import Rule
from ralph_sandbox.gateway.names import HTTP_PORT, HTTPS_PORT, Target, as_address

_Feature = Literal[
    "public", "private", "server_tools", "mounts", "pass_env",
    "in_place", "include", "allow_overage", "repo_hooks", "repo_mcp", "agents", "prices", "add_hosts",
    "logins", "registry_logins",
]  # fmt: skip


def _ceiling_field(name: str) -> Any:
    """A ceiling has its setting's unit, and cannot be 0."""
    unit = unit_of(Settings, name)
    assert unit
    return Annotated[unit.kind, replace(unit, zero=False)] | None, None


_Ceilings = create_model(
    "Ceilings",
    __base__=ResourcesTable,
    **{name: _ceiling_field(name) for name, declared in SETTINGS.items() if declared.ceiling},
)


class MachineFile(PolicyFile):
    forbid: Annotated[tuple[_Feature, ...], COMMA_SEPARATED] = ()
    ceilings: _Ceilings | None = None


@dataclass(frozen=True)
class Machine:
    entries: tuple[PolicyEntry, ...] = ()
    ceilings: Mapping[str, float] = field(default_factory=dict)
    forbidden: tuple[str, ...] = ()
    allow: tuple[str, ...] | None = None  # if set, a policy can allow only what these rules do

    def restrict(self, policy: Policy) -> Policy:
        """Adds the machine's entries to `policy`, last, so that they are the strongest."""
        lowered = [
            PolicyEntry(key, f"{ceiling:.15g}", f"{locations.MACHINE_POLICY} (ceiling)")
            for key in RESOURCES
            if (ceiling := self.ceilings.get(key.name.lower())) and policy.amount(key) > ceiling
        ]
        # `refuse_forbidden` has rejected all other private hosts, so this drops only a registry's.
        kept = (e for e in policy.entries if e.key is not Key.PRIVATE or "private" not in self.forbidden)
        narrowed = (new for entry in kept for new in self._narrowed(entry))
        return Policy((*narrowed, *self.entries, *lowered))

    def _narrowed(self, entry: PolicyEntry) -> list[PolicyEntry]:
        """What is left of an entry under the allow list. Two host rules are either nested or disjoint."""
        if self.allow is None or entry.key not in (Key.ALLOW, Key.PUBLIC):
            return [entry]
        listed = [Rule.parse(text) for text in self.allow]
        if entry.key is Key.PUBLIC:
            on_the_web = (rule for rule in listed if rule.port in (None, HTTPS_PORT, HTTP_PORT))
            inside = [rule for rule in on_the_web if not as_address(rule.host)]
        elif any(rule.includes(Rule.parse(entry.value)) for rule in listed):
            return [entry]
        else:
            inside = list(filter(Rule.parse(entry.value).includes, listed))
        source = f"{entry.source}, narrowed by {locations.MACHINE_POLICY}"
        return [replace(entry, key=Key.ALLOW, value=str(rule), source=source) for rule in inside]

    def allow_list_warnings(self, policy: Policy) -> Iterator[str]:
        for entry in policy.entries:
            if (left := self._narrowed(entry)) != [entry]:
                asked = "any public host" if entry.key is Key.PUBLIC else entry.value
                only = f"only {', '.join(each.value for each in left)}" if left else "none of it"
                yield f"{entry.source} allows {asked}, but {locations.MACHINE_POLICY} allows {only}."

    def refusal(self, target: Target) -> str | None:
        """Says so if the allow list lacks the target, since no flag will then allow it."""
        if self.allow is None or any(Rule.parse(text).allows(target) for text in self.allow):
            return None
        return f"It is not on the allow list in {locations.MACHINE_POLICY}. Ask the machine's administrator."

    def cap(self, name: str, value: float | None) -> float | None:
        """Lowers a limit to its ceiling. 0 and None mean unlimited, so they become the ceiling."""
        return min(filter(None, (value, self.ceilings.get(name))), default=None)

    def lowered(self, settings: Settings) -> dict[str, float]:
        """Maps each setting that exceeds its ceiling to that ceiling. 0 means unlimited."""
        asked = {name: getattr(settings, name, None) for name in self.ceilings}
        return {
            name: self.ceilings[name]
            for name, value in asked.items()
            if value is not None and not 0 < value <= self.ceilings[name]
        }

    def describe(self) -> list[dict[str, str]]:
        rows = [
            (f"ceilings.{name}", show_value(_Ceilings, name, value)) for name, value in self.ceilings.items()
        ]
        rows += [("forbid", feature) for feature in self.forbidden]
        if self.allow is not None:
            rows += [("ceilings.hosts", rule) for rule in self.allow or ("none",)]
        return [{"key": key, "value": value, "source": str(locations.MACHINE_POLICY)} for key, value in rows]

    def refuse_forbidden(self, settings: Settings, policy: Policy) -> None:
        for feature, asked_by in self._in_use(settings, policy):
            raise UsageError(
                f"{locations.MACHINE_POLICY} forbids {feature} on this machine, and {asked_by} asks for it.",
                "Run without it, or ask the machine's administrator.",
            )

    def _in_use(self, settings: Settings, policy: Policy) -> Iterator[tuple[str, str]]:
        for feature in self.forbidden:
            if feature in Settings.model_fields:
                if getattr(settings, feature):
                    yield feature, f"the setting {feature}"
            else:
                asking = (e for e in policy.entries if e.key is Key[feature.upper()] and not e.learnt)
                yield from ((feature, entry.source) for entry in asking)
        if settings.prices and "max_cost" in self.ceilings:
            yield "prices of your own under its cost ceiling", "the setting prices"
        for name in settings.agents_in_use:
            agent = settings.agents.get(name)
            if agent and not agent.brokered and self.ceilings.keys() & {"max_cost", "max_tokens"}:
                yield "spending that is not metered", f"the agent {name}"


def read_machine() -> Machine:
    """Reads the machine-wide policy. If the file is broken it raises, so that no run escapes it."""
    path = locations.MACHINE_POLICY
    document = read_toml(path, str(path))
    if document is None:
        return Machine()
    file = document.parse(MachineFile)
    if file.extends:
        raise UsageError(f"{document.subject(['extends'])} is not allowed here.", "Copy the denials in.")
    rules = ((key, value) for key, value in file.rules(path.parent) if key is not Key.ALLOW)
    entries = [PolicyEntry(key, value, document.where(key.split("."))) for key, value in rules]
    for entry in entries:
        if entry.key in (*ACCESS, *RESOURCES):
            raise UsageError(
                f"{entry.source}: {entry.key} is not a denial or a ceiling, and this file holds only those.",
                "Move it under [ceilings]." if entry.key in RESOURCES else "Put it in an ordinary policy.",
            )
    ceilings = file.model_dump(exclude_none=True).get("ceilings", {})
    # Here `allow` opens nothing: it limits what others may open. An empty list leaves them no host.
    allow = file.network.allow if file.network and "allow" in file.network.model_fields_set else None
    return Machine(tuple(entries), ceilings, file.forbid, allow)
