"""Connections to the model's service, and the headers that are sent to it and passed back from it."""

import time
from collections.abc import Mapping

import h11

from ..dialer import Dialer, Endpoint
from ..names import HTTP_PORT, HTTPS_PORT
from ..protocol import Service
from ..reports import Emit
from ..wire import Header, Remote
from .credential import ServiceCredential
from .pricing import Prices
from .provider import Outgoing, Provider, Route
from .redaction import Redactor

MAX_IDLE = 30  # seconds that a connection is kept for the next call; servers drop theirs after about 60


class Upstream:
    """Forwards only the headers that the provider lists: no cookie, second credential or redirect."""

    def __init__(self, service: Service, provider: Provider, dialer: Dialer, emit: Emit) -> None:
        self.endpoint = Endpoint.parse(service.upstream)
        self.provider = provider
        self.prices = Prices(service.prices)
        self.redactor = Redactor()
        self.credential = ServiceCredential(service, self.redactor, emit)
        self._dialer = dialer
        self._idle: list[tuple[float, Remote]] = []
        self._custom_headers: dict[bytes, bytes] = {}

    def add_headers(self, headers: Mapping[str, str]) -> None:
        """Adds the user's headers to every call. Each replaces any other header of the same name."""
        for name, value in headers.items():
            self._custom_headers[name.lower().encode()] = value.encode()
            self.redactor.add_header(name, value)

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

    def send(self, remote: Remote, request: h11.Request, route: Route, body: bytes) -> None:
        path = self.endpoint.path.encode() + route.path
        host = self.endpoint.target.authority(HTTPS_PORT if self.endpoint.tls else HTTP_PORT).encode()
        own = {
            b"host": host,
            **self.provider.authorise(self.credential.secret, Outgoing(host, path, body, time.time())),
            b"accept-encoding": b"identity",  # the token counts have to be read from the reply
            **self._custom_headers,
        }
        listed = self.provider.request_headers
        passed = [(name, value) for name, value in request.headers if name.startswith(listed)]
        headers = [*own.items(), *(each for each in passed if each[0] not in own)]
        headers.append((b"content-length", b"%d" % len(body)))
        remote.send_nowait(remote.head(request.method, path, headers), h11.Data(body), h11.EndOfMessage())

    def reply_headers(self, reply: h11.Response) -> list[Header]:
        listed, redact = (b"content-type", *self.provider.reply_headers), self.redactor.redact
        return [(name, redact(value)) for name, value in reply.headers if name.startswith(listed)]
