"""The effective policy: a list of entries, weakest first, each of which knows where it came from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.resources import Resources
from ralph_sandbox.core.units import format_size
from ralph_sandbox.gateway.egress.paths import PathRule
from ralph_sandbox.gateway.egress.rules import NetworkRules, Rule
from ralph_sandbox.gateway.names import HOST_ALIAS, Target, is_loopback
from ralph_sandbox.workspace.rules import MANIFESTS

_HOSTS_IN_HEADLINE = 4


class Key(StrEnum):
    """The kinds of rule, named as in a policy file. Those of the last group are derived, not written."""

    ALLOW = "network.allow"
    DENY = "network.deny"
    PRIVATE = "network.private"
    PUBLIC = "network.public"
    REGISTRIES = "network.registries"
    READ_ONLY = "network.read_only"
    PATHS = "network.paths"  # one entry holds a host rule and one whole list, separated by spaces
    LOGIN = "network.login"  # derived from the user's settings. It holds the host, and never the secret
    MODELS = "model.allow"  # one entry holds one whole list, separated by spaces
    DENIED_MODELS = "model.deny"
    SERVER_TOOLS = "model.server_tools"
    MEMORY = "resources.memory"
    CPUS = "resources.cpus"
    PROCESSES = "resources.processes"
    TMP = "resources.tmp"
    HIDDEN = "sandbox.hidden"
    PASS_ENV = "sandbox.pass_env"
    MOUNTS = "sandbox.mounts"  # source:target
    RUNTIME = "sandbox.runtime"
    CLAUDE_DENY = "claude.deny"

    NAME = "policy"
    NPM_REGISTRY = "registry.npm"  # a line of .npmrc
    PIP_INDEX = "registry.pip"
    PIP_EXTRA_INDEX = "registry.pip_extra"
    APT_SOURCE = "registry.apt"  # a line of sources.list


RESOURCES = (Key.MEMORY, Key.CPUS, Key.PROCESSES, Key.TMP)
# The rules that give the sandbox access to something.
ACCESS = (Key.ALLOW, Key.PRIVATE, Key.PUBLIC, Key.REGISTRIES, Key.SERVER_TOOLS, Key.PASS_ENV, Key.MOUNTS)
RESTRICTIONS = (
    Key.DENY,
    Key.READ_ONLY,
    Key.PATHS,
    Key.MODELS,
    Key.DENIED_MODELS,
    Key.HIDDEN,
    Key.CLAUDE_DENY,
)
# These survive when a stronger source names other policies.
_LASTING = (*RESTRICTIONS, *RESOURCES, Key.RUNTIME)


@dataclass(frozen=True)
class PolicyEntry:
    key: Key
    value: str
    source: str
    file_hash: str = ""  # of the repository's policy file that holds it
    by_policy: bool = False  # it came from a policy, not from `allow`, `deny` or Claude Code's settings
    learnt: bool = False  # from a package manager's configuration
    imported: bool = False  # a hidden path that came from a Read denial in Claude Code's settings
    files: tuple[str, ...] = ()  # the policy files that led to this entry, presets excluded

    @property
    def shown(self) -> str:
        return format_size(int(self.value)) if self.key in (Key.MEMORY, Key.TMP) else self.value


@dataclass(frozen=True)
class Policy:
    entries: tuple[PolicyEntry, ...] = ()

    def extended(self, entries: Iterable[PolicyEntry]) -> "Policy":
        return replace(self, entries=(*self.entries, *entries))

    def overlaid(self, entries: Sequence[PolicyEntry]) -> "Policy":
        """Adds a stronger source's entries. If it names policies, what earlier policies opened is dropped."""
        if not any(entry.key is Key.NAME for entry in entries):
            return self.extended(entries)
        kept = (entry for entry in self.entries if not entry.by_policy or entry.key in _LASTING)
        return Policy((*kept, *entries))

    def without(self, *keys: Key) -> "Policy":
        return Policy(tuple(entry for entry in self.entries if entry.key not in keys))

    def values(self, key: Key) -> tuple[str, ...]:
        return tuple(dict.fromkeys(entry.value for entry in self.entries if entry.key is key))

    def last(self, key: Key) -> PolicyEntry | None:
        return next((entry for entry in reversed(self.entries) if entry.key is key), None)

    @property
    def hidden(self) -> tuple[str, ...]:
        return self.values(Key.HIDDEN)

    def hides_already(self, entry: PolicyEntry) -> bool:
        """Whether these paths are hidden. Read denials match loosely, as older runs stored them otherwise."""

        def bare(glob: str) -> str:
            return glob.replace("**/", "").strip("/*")

        if entry.imported:
            return entry.value.startswith("!") or bare(entry.value) in map(bare, self.hidden)
        return entry.value in self.hidden

    def withheld(self, include: Sequence[str] = ()) -> tuple[str, ...]:
        """The globs of the files to keep out of the sandbox.

        A project's manifests, and what `include` names, are exempt from Claude Code's Read denials, which
        often serve only to keep a long lock file out of the model's context.
        """
        hidden = [entry for entry in self.entries if entry.key is Key.HIDDEN]
        imported = [entry.value for entry in hidden if entry.imported]
        spared = [f"!{glob}" for glob in (*MANIFESTS, *include) if imported and not glob.startswith("!")]
        return (*imported, *spared, *dict.fromkeys(entry.value for entry in hidden if not entry.imported))

    @property
    def claude_deny(self) -> tuple[str, ...]:
        return self.values(Key.CLAUDE_DENY)

    @property
    def server_tools(self) -> tuple[str, ...]:
        return self.values(Key.SERVER_TOOLS)

    @property
    def reach(self) -> list[list[str]]:
        """The network rules alone, in a form that can be compared."""
        keys = (Key.ALLOW, Key.DENY, Key.PRIVATE, Key.PUBLIC, Key.READ_ONLY, Key.PATHS, Key.LOGIN)
        return [sorted(self.values(key)) for key in keys]

    @property
    def paths(self) -> list[str]:
        """The rules for paths. One for the loopback also holds under a sandbox's name for it."""
        rules = []
        for value in self.values(Key.PATHS):
            hosts, prefixes = _host_rule(value), value.partition(" ")[2]
            aliases = [replace(hosts, host=HOST_ALIAS)] if is_loopback(hosts.host) else []
            rules += [value, *(f"{alias} {prefixes}" for alias in aliases)]
        return rules

    def idle_paths(self) -> list[PolicyEntry]:
        """The entries for paths that cover no allowed host. After a typo, the host that was meant is open."""
        allowed = [Rule.parse(value) for value in self.values(Key.ALLOW)]

        def is_idle(rule: Rule) -> bool:
            host = HOST_ALIAS if is_loopback(rule.host) else rule.host
            return not any(
                each.host in (host, rule.host) or each.matches_host(host) or rule.matches_host(each.host)
                for each in allowed
            )

        entries = (entry for entry in self.entries if entry.key is Key.PATHS)
        return (
            [entry for entry in entries if is_idle(_host_rule(entry.value))]
            if allowed and not self.public
            else []
        )

    @property
    def read_only(self) -> bool:
        """Whether every host is."""
        return bool(self.values(Key.READ_ONLY))

    def read_only_entries(self, target: Target) -> list[PolicyEntry]:
        """The entries that make the target read-only, and so have the gateway read its requests."""
        named = (entry for entry in self.entries if entry.key in (Key.PATHS, Key.LOGIN))
        everywhere = (entry for entry in self.entries if entry.key is Key.READ_ONLY)
        return [*everywhere, *(entry for entry in named if _host_rule(entry.value).covers(target))]

    @property
    def inspects(self) -> bool:
        """Whether the gateway reads the requests to any host."""
        return self.inspected_hosts != set()

    @property
    def inspected_hosts(self) -> set[str] | None:
        """The hosts and domains whose TLS may end at the gateway. None is any."""
        if self.read_only and self.public:
            return None
        if not (self.public or self.values(Key.ALLOW)):
            return set()
        keys = (Key.ALLOW,) if self.read_only else (Key.PATHS, Key.LOGIN)
        values = (value for key in keys for value in (self.paths if key is Key.PATHS else self.values(key)))
        return {_host_rule(value).host for value in values}

    @property
    def public(self) -> bool:
        return bool(self.values(Key.PUBLIC))

    @property
    def runtime(self) -> str | None:
        entry = self.last(Key.RUNTIME)
        return entry.value if entry else None

    @property
    def mounts(self) -> dict[str, Path]:
        """The host's paths to mount read-only, by their place in the sandbox."""
        pairs = (value.rpartition(":") for value in self.values(Key.MOUNTS))
        return {target: Path(source) for source, _, target in pairs}

    @property
    def models(self) -> tuple[str, ...]:
        """The patterns that every list allows, so that no list can widen another. Empty: any model."""
        lists = [value.split() for value in self.values(Key.MODELS)]
        # With `*` as the only wildcard, a pattern that matches another matches all that the other does.
        common = dict.fromkeys(
            pattern
            for patterns in lists
            for pattern in patterns
            if all(any(fnmatchcase(pattern, wider) for wider in other) for other in lists)
        )
        if lists and not common:
            places = " and ".join(entry.source for entry in self.entries if entry.key is Key.MODELS)
            raise UsageError(f"No model is allowed by all of {places}.", "Name one model in each list.")
        return tuple(common)

    def amount(self, key: Key) -> float:
        entry = self.last(key)
        return float(entry.value if entry else getattr(Resources(), key.name.lower()))

    @property
    def resources(self) -> Resources:
        memory, cpus, processes, tmp = map(self.amount, RESOURCES)
        return Resources(memory=int(memory), cpus=cpus, processes=int(processes), tmp=int(tmp))

    def rules(self, upstream: Target | None = None) -> NetworkRules:
        """The same rules that the gateway applies."""
        allow, deny, private = map(self.values, (Key.ALLOW, Key.DENY, Key.PRIVATE))
        return NetworkRules(allow, deny, private, self.public, upstream)

    def in_force(self) -> list[PolicyEntry]:
        """One entry for each rule, with the default resources, in the order of `Key`."""
        defaults = [PolicyEntry(key, f"{Policy().amount(key):.15g}", "default") for key in RESOURCES]
        single = (*RESOURCES, Key.RUNTIME)
        found = {(e.key, "" if e.key in single else e.value): e for e in (*defaults, *self.entries)}
        return sorted(found.values(), key=lambda entry: list(Key).index(entry.key))

    def describe(self) -> dict[str, Any]:
        """The rules as JSON, for `policy show` and reports. Passed variables appear by name only."""
        rules = [entry for entry in self.in_force() if entry.key is not Key.NAME]
        return {
            "names": list(self.values(Key.NAME)),
            "headline": self.headline,
            "rules": [{"key": str(rule.key), "value": rule.shown, "source": rule.source} for rule in rules],
        }

    @property
    def headline(self) -> str:
        hosts = ["any public host"] if self.public else list(self.values(Key.ALLOW))
        if len(hosts) > _HOSTS_IN_HEADLINE + 1:
            hosts[_HOSTS_IN_HEADLINE:] = [f"{len(hosts) - _HOSTS_IN_HEADLINE} more hosts"]
        reach = [*hosts, *self.server_tools]
        line = f"the model, {', '.join(reach)}" if reach else "the model only"
        if hosts and self.read_only:
            line += "; read-only"
        for key, words in ((Key.PATHS, "only some paths of"), (Key.LOGIN, "your login for")):
            if hosts and (named := dict.fromkeys(value.split()[0] for value in self.values(key))):
                line += f"; {words} {', '.join(named)}"
        if denied := len(self.values(Key.DENY)):
            line += f"; {denied} deny rule{'s' * (denied > 1)}"
        return f"{' + '.join(self.values(Key.NAME)) or 'strict'}: {line}"


def _host_rule(value: str) -> Rule:
    """The host rule that an entry's value begins with."""
    return PathRule.parse(value).hosts
