"""The machine-wide policy: denials and ceilings that no flag, variable or other file can lift."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import create_model

from ralph_sandbox.config import locations
from ralph_sandbox.config.document import read_toml
from ralph_sandbox.config.policy import ACCESS, RESOURCES, Entry, Key, Policy
from ralph_sandbox.config.policy_files import PolicyFile, ResourcesTable
from ralph_sandbox.config.settings import SETTINGS, Settings
from ralph_sandbox.config.values import COMMA_SEPARATED, show_value, unit_of
from ralph_sandbox.core.errors import UsageError

_Feature = Literal[
    "public", "private", "server_tools", "mounts", "pass_env",
    "in_place", "include", "allow_overage", "repo_hooks", "repo_mcp", "agents", "prices", "add_hosts",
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
    entries: tuple[Entry, ...] = ()
    ceilings: Mapping[str, float] = field(default_factory=dict)
    forbidden: tuple[str, ...] = ()

    def restrict(self, policy: Policy) -> Policy:
        """Adds the machine's entries to `policy`, last, so that they are the strongest."""
        lowered = [
            Entry(key, f"{ceiling:.15g}", f"{locations.MACHINE_POLICY} (ceiling)")
            for key in RESOURCES
            if (ceiling := self.ceilings.get(key.name.lower())) and policy.amount(key) > ceiling
        ]
        # `refuse_forbidden` has rejected all other private hosts, so this drops only a registry's.
        kept = (e for e in policy.entries if e.key is not Key.PRIVATE or "private" not in self.forbidden)
        return Policy((*kept, *self.entries, *lowered))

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
    entries = [Entry(key, value, document.where(key.split("."))) for key, value in file.rules(path.parent)]
    for entry in entries:
        if entry.key in (*ACCESS, *RESOURCES):
            raise UsageError(
                f"{entry.source}: {entry.key} is not a denial or a ceiling, and this file holds only those.",
                "Move it under [ceilings]." if entry.key in RESOURCES else "Put it in an ordinary policy.",
            )
    ceilings = file.model_dump(exclude_none=True).get("ceilings", {})
    return Machine(tuple(entries), ceilings, file.forbid)
