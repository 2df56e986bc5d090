"""What a gateway needs to read some hosts' requests: its rules, and a CA that the sandboxes trust."""

from collections.abc import Iterable

from ralph_sandbox.gateway.protocol import Certificate, Inspect


class InspectionSpec:
    def __init__(self, command: Inspect, hosts: Iterable[str] | None) -> None:
        """Makes a new CA, valid for `hosts` and the names below them. None is any name."""
        from ralph_sandbox.sandbox.authority import Authority  # here, so that other runs do not load it

        self.command = command
        self._authority = Authority(hosts)
        self.ca = self._authority.pem

    def certificate(self, host: str) -> Certificate:
        return Certificate(host, self._authority.issue(host))
