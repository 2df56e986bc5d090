"""The model's service, and the only code that handles the real credential."""

import json
import re
import time
from collections.abc import Mapping

import h11

from ..dialer import Dialer, Endpoint
from ..names import HTTP_PORT, HTTPS_PORT
from ..protocol import Configure
from ..wire import Header, Remote

MAX_IDLE = 30  # seconds that a connection is kept for the next call; servers drop theirs after about 60
# Local model servers take any word as a key, and that word must survive in the model's answers.
MIN_SECRET = 16
# A custom header's value may be an everyday word, such as a team's name. So it is taken out of errors only,
# unless the header's name marks it as a secret, and a very short one is left alone.
MIN_HEADER_VALUE = 6
_SECRET_HEADER = re.compile("key|token|secret|auth|cookie|password|signature")
_ERROR_EVENT = re.compile(rb'"type": ?"error"')

# Nothing else crosses, in either direction: no cookie, no second credential, no redirect.
_TO_UPSTREAM = (
    b"anthropic-version", b"anthropic-beta", b"anthropic-dangerous-direct-browser-access",
    b"user-agent", b"x-app", b"x-claude-code-", b"x-stainless-",
)  # fmt: skip
_TO_SANDBOX = (
    b"content-type", b"request-id", b"retry-after", b"x-should-retry", b"anthropic-ratelimit-",
    b"anthropic-thinking-",  # tells Claude Code which of its thinking blocks to drop before it retries
)  # fmt: skip


class Upstream:
    def __init__(self, configure: Configure, dialer: Dialer) -> None:
        self.endpoint = Endpoint.parse(configure.upstream)
        scheme = "https" if self.endpoint.tls else "http"
        self.address = f"{scheme}://{self.endpoint.target}{self.endpoint.path}"  # with no login, for messages
        self._dialer = dialer
        self._idle: list[tuple[float, Remote]] = []
        key = configure.credential.encode()
        self._secrets: dict[bytes, bool] = {}  # each spelling, and whether good replies lose it too
        self._hide(configure.credential, always=len(key) >= MIN_SECRET)
        is_key = configure.credential_kind == "api_key"
        self._own_headers = [
            (
                b"host",
                self.endpoint.target.authority(HTTPS_PORT if self.endpoint.tls else HTTP_PORT).encode(),
            ),
            (b"x-api-key", key) if is_key else (b"authorization", b"Bearer " + key),
            (b"content-type", b"application/json"),
            (b"accept", b"application/json"),
            (b"accept-encoding", b"identity"),  # the meter has to read the reply
        ]

    def add_headers(self, headers: Mapping[str, str]) -> None:
        """Each replaces any header of its name, be that the gateway's or the sandbox's."""
        added = {name.lower().encode(): value.encode() for name, value in headers.items()}
        self._own_headers = list((dict(self._own_headers) | added).items())
        for name, value in headers.items():
            for part in (value, value.rpartition(" ")[2]):  # also without a scheme such as Bearer
                if len(part) >= MIN_HEADER_VALUE:
                    self._hide(part, len(part) >= MIN_SECRET and bool(_SECRET_HEADER.search(name.lower())))

    def _hide(self, secret: str, always: bool) -> None:
        escaped = json.dumps(secret)[1:-1].encode()
        for spelling in {secret.encode(), escaped, escaped.replace(b"/", b"\\/")} - {b""}:
            self._secrets[spelling] = always or self._secrets.get(spelling, False)

    async def connect(self) -> Remote:
        while self._idle:
            since, remote = self._idle.pop()
            if time.monotonic() - since < MAX_IDLE and not remote.gone:
                return remote
            remote.abort()
        return await self._dialer.dial_upstream(self.endpoint)

    def release(self, remote: Remote) -> None:
        if remote.recycle():
            self._idle.append((time.monotonic(), remote))
        else:
            remote.abort()

    def send(self, remote: Remote, request: h11.Request, body: bytes) -> None:
        passed = [(name, value) for name, value in request.headers if name.startswith(_TO_UPSTREAM)]
        own = dict(self._own_headers)
        headers = [*own.items(), *(each for each in passed if each[0] not in own)]
        headers.append((b"content-length", b"%d" % len(body)))
        head = remote.head(b"POST", self.endpoint.path.encode() + request.target, headers)
        remote.post(head, h11.Data(body), h11.EndOfMessage())

    def reply_headers(self, reply: h11.Response) -> list[Header]:
        return [(name, self.scrub(value)) for name, value in reply.headers if name.startswith(_TO_SANDBOX)]

    def scrub(self, data: bytes, *, error: bool = False) -> bytes:
        """Takes the secrets out of whole lines of a reply: some servers quote a key that they reject."""
        error = error or bool(_ERROR_EVENT.search(data))
        for spelling in sorted(self._secrets, key=len, reverse=True):  # one may hold another
            if error or self._secrets[spelling]:
                data = data.replace(spelling, b"[redacted]")
        return data
