"""A login that the gateway adds to a host's requests. Its secret is read at each start, and never stored."""

import base64
import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ralph_sandbox.core.env_secrets import SHORTEST, spelt
from ralph_sandbox.gateway.names import Target
from ralph_sandbox.gateway.protocol import HostLogin


@dataclass(frozen=True)
class Login:
    host: str  # HOST or HOST:PORT, as the gateway knows it
    source: str
    secret: str = field(repr=False)
    user: str | None = field(default=None, repr=False)  # with one it is Basic, and otherwise Bearer
    variable: str = ""  # the one that holds the secret, if any
    path: str = "/"  # npm can have a login for each registry on a host
    plain_http: bool = False  # its registry is on another machine and has no TLS, so it is not used

    @property
    def target(self) -> Target:
        return Target.parse(self.host)

    @property
    def problem(self) -> str | None:
        """Why it cannot be sent, in words that do not quote it."""
        holder = self.variable or "its secret"
        if not (self.secret or (self.user and not self.variable)):
            return f"{holder} is not set"
        if self.user is None and not re.fullmatch(r"[!-~]+", self.secret):
            return f"{holder} holds a space or a character that no token has"
        if not f"{self.user}{self.secret}".isprintable():
            return f"{holder} holds a line break or a control character"
        return None

    @property
    def authorization(self) -> str:
        if self.user is None:
            return f"Bearer {self.secret}"
        return "Basic " + base64.b64encode(f"{self.user}:{self.secret}".encode()).decode()

    @property
    def spellings(self) -> list[str]:
        """The ways in which a reply might quote it. A short one is left out: it would match by chance."""
        # In https://TOKEN@host, the user's name is the secret.
        secret, sent = self.secret or self.user or "", self.authorization.partition(" ")[2]
        found = {text for value in (secret, sent) if len(value) >= SHORTEST for text in _quoted(value)}
        return sorted(found, key=len, reverse=True)

    def for_gateway(self) -> HostLogin:
        return HostLogin(
            host=self.host, path=self.path, authorization=self.authorization, secrets=self.spellings
        )


def _quoted(secret: str) -> Iterator[str]:
    yield html.escape(secret)
    for text in spelt(secret):
        # Encoders differ in what they do with a slash, and in the case of their hex digits.
        yield from (text, text.replace("/", "\\/"), text.replace("%2F", "/"))
        yield re.sub(r"%[0-9A-F]{2}", lambda escape: escape[0].lower(), text)
