"""Says what a policy holds, and which of its rules decides on a host."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from ralph_sandbox.config.credentials import upstream
from ralph_sandbox.config.policy import Key, Policy
from ralph_sandbox.config.policy_files import load_policy, named_policies
from ralph_sandbox.config.registries.learn import Learner, unsettled
from ralph_sandbox.config.registries.urls import target_of
from ralph_sandbox.config.run_config import Config
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.gateway.egress.rules import Verdict, advice
from ralph_sandbox.gateway.names import Target

_VALUE_WIDTH = 40  # of the column; a longer value overflows in its own row only


@dataclass(frozen=True)
class HostCheck:
    host: str
    port: int
    allowed: bool
    verdict: str
    rule: str | None
    source: str | None
    advice: str
    limits: tuple[str, ...] = ()  # the rules that make an allowed host read-only, each with its source


def parse_target(text: str) -> Target:
    try:
        return ("://" in text and target_of(text)) or Target.parse(text)
    except ValueError as error:
        raise UsageError(f"{text!r} is not a host: {error}.", "Write it like example.com:8443.") from None


def check(policy: Policy, target: Target) -> HostCheck:
    """Says which rule decides on `target`. It uses the gateway's own rules, and looks up no address."""
    ruling = policy.rules(target_of(upstream())).decide(target)
    kinds = {Verdict.ALLOWED: (Key.ALLOW, Key.PUBLIC), Verdict.DENIED: (Key.DENY,)}.get(ruling.verdict, ())
    matching = (
        entry
        for kind in kinds
        for entry in reversed(policy.entries)
        if entry.key is kind and (kind is Key.PUBLIC or entry.value == ruling.detail)
    )
    entry = next(matching, None)
    rule, source = (f"{entry.key} = {entry.value}", entry.source) if entry else (None, None)
    said = advice(target, ruling.verdict, ruling.detail)
    limiting = policy.read_only_entries(target) if ruling.allowed else ()
    limits = tuple(f"{entry.key} = {entry.value}  [{entry.source}]" for entry in limiting)
    verdict = str(ruling.verdict)
    return HostCheck(target.host, target.port, ruling.allowed, verdict, rule, source, said, limits)


def preset_that_allows(config: Config, target: Target) -> str | None:
    """The name of a policy that lists this host. Nothing is asked over the network."""
    if config.machine.refusal(target):
        return None
    for name in sorted(named_policies()):
        with suppress(UsageError):  # skip a policy of the user's that is broken
            policy = Policy(tuple(load_policy(name, Path.cwd(), name)))
            policy = policy.extended(list(Learner(config.settings, offline=True).from_host(policy)))
            if not policy.public and check(policy, target).allowed:
                return name
    return None


def table(config: Config) -> list[str]:
    rules = config.policy.describe()["rules"] + config.machine.describe()
    key_width = max(len(rule["key"]) for rule in rules)
    width = min(max(len(rule["value"]) for rule in rules), _VALUE_WIDTH)
    lines = [config.policy.headline]
    for _, group in groupby(rules, lambda rule: rule["key"].partition(".")[0]):
        lines += ["", *(f"{r['key']:{key_width}}  {r['value']:{width}}  {r['source']}" for r in group)]
    if later := unsettled(config.policy):
        lines += ["", f"When a run starts, the image completes what is known of: {', '.join(later)}."]
    return lines
