"""Ends a sandbox's TLS at the gateway, for a host that is inspected.

The gateway cannot sign. It asks the controller, which holds the run's CA, for each host's certificate.
"""

import asyncio
import os
import ssl
from contextlib import suppress

from ..protocol import Certificate, CertificateWanted
from ..reports import Emit
from ..wire import CHUNK, Client

MAX_CERTIFICATES = 256  # kept at once; a wildcard rule allows any number of names
TIMEOUT = 30  # seconds for the controller's answer, and for a handshake


class Certificates:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._contexts: dict[str, asyncio.Future[ssl.SSLContext]] = {}

    async def context_for(self, host: str) -> ssl.SSLContext:
        if host not in self._contexts:
            if len(self._contexts) >= MAX_CERTIFICATES:
                del self._contexts[next(iter(self._contexts))]
            self._contexts[host] = asyncio.get_running_loop().create_future()
            self._emit(CertificateWanted(host))
        async with asyncio.timeout(TIMEOUT):
            # One client that hangs up must not cancel the wait for the others.
            return await asyncio.shield(self._contexts[host])

    def add(self, certificate: Certificate) -> None:
        wanted = self._contexts.get(certificate.host)
        if wanted is None or wanted.done():
            return
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        context.options |= ssl.OP_NO_RENEGOTIATION
        # `ssl` reads a key only from a file. This one is in memory.
        with os.fdopen(os.memfd_create("certificate"), "w") as file:
            file.write(certificate.pem)
            file.flush()
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        wanted.set_result(context)


class TlsClient(Client):
    """A sandbox's connection, decrypted. asyncio's own TLS cannot begin with a hello that is already read."""

    def __init__(self, outer: Client, context: ssl.SSLContext, hello: bytes) -> None:
        super().__init__(outer.reader, outer.writer)
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._incoming.write(hello)
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)
        self._finished = False

    async def handshake(self) -> None:
        async with asyncio.timeout(TIMEOUT):
            while True:
                try:
                    self._tls.do_handshake()
                    return
                except ssl.SSLWantReadError:
                    if not await self._exchange():
                        raise ConnectionResetError("the client left in its TLS handshake") from None

    async def read(self, size: int = CHUNK) -> bytes:
        if self._finished:
            return await super().read(size)  # only to be thrown away
        while True:
            try:
                return self._tls.read(size)
            except ssl.SSLZeroReturnError:
                return b""
            except ssl.SSLWantReadError:
                if not await self._exchange():
                    return b""

    async def write(self, data: bytes) -> None:
        if data:
            self._tls.write(data)
            await super().write(self._outgoing.read())

    def write_eof(self) -> None:
        self._finished = True
        self._incoming.read()  # OpenSSL answers data that follows its close_notify with an alert
        with suppress(ssl.SSLError):  # it would wait for the client's own close_notify
            self._tls.unwrap()
        if self._outgoing.pending and not self.writer.is_closing():
            self.writer.write(self._outgoing.read())
        super().write_eof()

    async def _exchange(self) -> bool:
        """Sends what TLS has to send, and gives it more input. Returns False at the end of the input."""
        if self._outgoing.pending:
            await super().write(self._outgoing.read())
        return self._incoming.write(await super().read()) > 0
