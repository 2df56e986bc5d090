"""Which hosts have their requests read, and what each of those may be sent. No I/O.

A host is inspected if all hosts are read-only, if it is narrowed to some paths, or if it has a login. An
inspected host is always read-only.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import h11

from ..names import Target
from ..protocol import HostLogin, Inspect
from ..wire import Header, header
from . import read_only
from .masking import MaskedReply, UnreadableError
from .messages import end_to_end
from .paths import PathRule, is_under
from .rules import RefusedError, Rule, Verdict

MAX_RECORDED_PATH = 1024

# A host with a login or with paths is sent no other headers: one that we do not know might change whose
# request it is, or for what. GitLab's `Sudo` is an example.
_ALWAYS_SENT = (
    b"accept", b"accept-language", b"cache-control", b"content-type", b"git-protocol", b"if-modified-since",
    b"if-none-match", b"pragma", b"user-agent",
)  # fmt: skip
_SENT_WITHOUT_LOGIN = (*_ALWAYS_SENT, b"accept-encoding", b"authorization", b"cookie", b"if-range", b"range")
_ABOUT_THE_BODY = (b"content-encoding", b"content-length", b"transfer-encoding")


@dataclass(frozen=True)
class Guard:
    """The rules for one inspected host."""

    target: Target
    paths: Sequence[PathRule]  # a request must pass each of them, so that none can widen another
    logins: Sequence[HostLogin]

    def check(self, request: h11.Request, url: str) -> None:
        """Raises RefusedError unless the request's head may be sent. `url` is its path and query."""
        if reason := read_only.objection(request, url):
            raise self.refusal(request, url, reason)
        for rule in self.paths:
            if not rule.allows(url.partition("?")[0]):
                reason = f"it is not under {' or '.join(rule.prefixes)}"
                raise self.refusal(request, url, reason, Verdict.OUTSIDE_PATHS)

    def refusal(
        self, request: h11.Request, url: str, reason: str, verdict: Verdict = Verdict.READ_ONLY
    ) -> RefusedError:
        # The query is not recorded, since it often holds a signature or a token.
        line = f"{request.method.decode()} {url.partition('?')[0]}"[:MAX_RECORDED_PATH]
        return RefusedError(self.target, verdict, f"{line} ({reason})")

    def headers(self, request: h11.Request, url: str) -> list[Header]:
        """The headers to send: some of the client's own, and the login. The caller frames the body."""
        offered = end_to_end(request)
        if not (self.logins or self.paths):
            return [pair for pair in offered if pair[0].lower() not in _ABOUT_THE_BODY]
        if not self.logins:
            return [pair for pair in offered if pair[0].lower() in _SENT_WITHOUT_LOGIN]
        # The reply will be searched for the login, and the gateway can undo no other compression.
        encoding = b"gzip" if "gzip" in header(request, b"accept-encoding") else b"identity"
        return [
            *(pair for pair in offered if pair[0].lower() in _ALWAYS_SENT),
            (b"Accept-Encoding", encoding),
            (b"Authorization", self._login_for(url.partition("?")[0])["authorization"].encode()),
        ]

    def masked(self, reply: h11.Response) -> MaskedReply:
        """Raises RefusedError if the reply cannot be searched for the host's logins."""
        secrets = [secret.encode() for login in self.logins for secret in login["secrets"]]
        try:
            return MaskedReply(reply.status_code, reply.reason, end_to_end(reply), secrets)
        except UnreadableError as error:
            raise RefusedError(self.target, Verdict.UNREACHABLE, str(error)) from None

    def _login_for(self, path: str) -> HostLogin:
        """As in npm and pip: the login with the longest matching path, or else the host's first."""
        matching = (login for login in self.logins if is_under(path, login["path"]))
        return max(matching, key=lambda login: len(login["path"]), default=self.logins[0])


class Inspection:
    """Raises ValueError for a bad rule."""

    def __init__(self, command: Inspect) -> None:
        self._read_only = command.read_only
        self._paths = [PathRule.parse(text) for text in command.paths]
        self._logins = [(Rule.parse(login["host"]), login) for login in command.logins]

    def guard_for(self, target: Target) -> Guard | None:
        """Returns the rules for a target, or None if it is not inspected."""
        paths = [rule for rule in self._paths if rule.hosts.covers(target)]
        # A login that names no port is sent to port 443 alone, but makes every port read-only.
        if self._read_only or paths or any(rule.covers(target) for rule, _ in self._logins):
            return Guard(target, paths, [login for rule, login in self._logins if rule.allows(target)])
        return None
