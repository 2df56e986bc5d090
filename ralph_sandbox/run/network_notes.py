"""Words the gateway's reports about other hosts than the model's, with what this run's user can do."""

import re
from dataclasses import dataclass, field

from ralph_sandbox.config.machine import Machine
from ralph_sandbox.config.policy import Key, Policy
from ralph_sandbox.core import browser_hosts
from ralph_sandbox.core import events as ev
from ralph_sandbox.core.env_secrets import Spellings, mask
from ralph_sandbox.core.text import one_line
from ralph_sandbox.gateway import protocol as gw
from ralph_sandbox.gateway.egress.rules import Verdict, advice
from ralph_sandbox.gateway.names import Target

_DETAIL_WIDTH = 300
# Requests that only read, but need a body.
_KNOWN_POSTS = {
    re.compile(
        r"POST \S*/-/npm/v1/security/"
    ): "That is an audit of npm packages, which a read-only host lacks.",
    re.compile(r"POST \S*/info/lfs/"): "That is Git LFS, which does not work with a read-only host.",
}


@dataclass(frozen=True)
class NetworkNotes:
    policy: Policy = field(default_factory=Policy)
    machine: Machine = field(default_factory=Machine)
    secrets: Spellings = field(default_factory=dict, repr=False)  # a refused path may hold one

    def decided(self, decision: gw.Decision) -> ev.NetworkDecided:
        target = Target(one_line(decision.host), decision.port)
        detail = one_line(mask(decision.detail, self.secrets), _DETAIL_WIDTH)
        fix = "" if decision.allowed else self._fix(target, decision.verdict, detail)
        return ev.NetworkDecided(
            target.host, target.port, decision.allowed, decision.verdict, detail, decision.count, fix
        )

    def unauthorized(self, report: gw.Unauthorized) -> list[str]:
        """The warning for a 401, if any. From other hosts, it is often the first step of a client's login."""
        target = Target(one_line(report.host), report.port)
        entries = [entry for entry in self.policy.entries if entry.value == str(target)]
        if sources := [entry.source for entry in entries if entry.key is Key.LOGIN]:
            return [f"{target} answered 401 to your login from {sources[0]}. Check that it is still valid."]
        if any(entry.key is Key.ALLOW and entry.learnt for entry in entries):
            return [
                f"The registry {target} answered 401: it wants a login. With --registry-logins, the gateway "
                f'adds the one that your npm or pip has, if any. Or add [logins."{target}"] to your config.'
            ]
        return []

    def _fix(self, target: Target, verdict: str, detail: str) -> str:
        if browser_hosts.is_background_host(target.host):
            return browser_hosts.EXPLANATION
        if verdict == Verdict.NOT_ALLOWED and (refusal := self.machine.refusal(target)):
            return refusal
        said = advice(target, verdict, detail)
        if verdict != Verdict.READ_ONLY:
            return said
        known = [text for pattern, text in _KNOWN_POSTS.items() if pattern.match(detail)]
        return " ".join((said, *known, self._why_read_only(target)))

    def _why_read_only(self, target: Target) -> str:
        entries = self.policy.read_only_entries(target)
        if lasting := [e for e in entries if e.key is not Key.READ_ONLY or e in self.machine.entries]:
            return f"{lasting[0].source} makes it read-only."
        return "To allow writing, run with: --no-read-only"
