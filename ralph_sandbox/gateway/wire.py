"""One end of an HTTP/1.1 connection. h11 does all framing, on both legs."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress

import h11

CHUNK = 256 * 1024
MAX_HEAD = 64 * 1024  # the common servers stop at 8 to 64 kB
SILENCE = 30 * 60  # seconds without a byte; a reply that keeps coming has no time limit
LINGER = 2  # seconds for a refused client to finish sending, so that it gets to read the answer

Header = tuple[bytes, bytes]
BROKEN = (OSError, h11.ProtocolError)  # timeouts and TLS errors are OSErrors


class BadRequestError(Exception):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class TooLargeError(OSError):
    pass


def header(message: h11.Request | h11.Response, name: bytes) -> str:
    return next((value for key, value in message.headers if key == name), b"").decode("latin-1")


def describe(error: Exception) -> str:
    if isinstance(error, h11.ProtocolError):
        # h11's own message quotes the bytes, and those may hold a credential.
        return "the reply broke off or was not HTTP"
    return str(error) or ("timed out" if isinstance(error, TimeoutError) else type(error).__name__)


class Peer:
    role: type[h11.CLIENT] | type[h11.SERVER]

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader = reader
        self.writer = writer
        self.sent = self.received = 0
        self.silence: float | None = None  # overrides SILENCE for reads
        self.restart()

    def restart(self, early: bytes = b"") -> None:
        """Starts HTTP afresh on the connection, as inside a tunnel. `early` has been received already."""
        self.http = h11.Connection(self.role, MAX_HEAD)
        if early:
            self.http.receive_data(early)

    async def read(self, size: int = CHUNK) -> bytes:
        data = await self.reader.read(size)
        self.received += len(data)
        return data

    async def write(self, data: bytes) -> None:
        if self.writer.is_closing():
            raise ConnectionResetError("the connection was closed")
        self.sent += len(data)
        self.writer.write(data)
        await self.writer.drain()

    async def next_event(self, size: int = CHUNK) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            async with asyncio.timeout(self.silence or SILENCE):
                self.http.receive_data(await self.read(size))
        return event

    async def send(self, *events: h11.Event) -> None:
        async with asyncio.timeout(SILENCE):
            await self.write(b"".join(self.http.send(event) or b"" for event in events))

    async def body(self) -> AsyncIterator[bytes]:
        if self.http.they_are_waiting_for_100_continue:
            await self.send(h11.InformationalResponse(status_code=100, headers=[]))
        while isinstance(event := await self.next_event(), h11.Data):
            yield bytes(event.data)

    async def whole_body(self, limit: int) -> bytes:
        data = bytearray()
        async for piece in self.body():
            data += piece
            if len(data) > limit:
                raise TooLargeError(f"the body is larger than {limit >> 20} MiB")
        return bytes(data)

    def recycle(self) -> bool:
        """Prepares the connection for another request, and returns whether it can take one."""
        finished = self.http.our_state is h11.DONE and self.http.their_state is h11.DONE
        if finished:
            self.http.start_next_cycle()
        return finished

    @property
    def gone(self) -> bool:
        return self.reader.at_eof() or self.writer.is_closing()

    def write_eof(self) -> None:
        self.writer.write_eof()

    def abort(self) -> None:
        self.writer.transport.abort()


class Client(Peer):
    """A connection from the sandbox."""

    role = h11.SERVER

    async def next_event(self, size: int = CHUNK) -> object:
        try:
            return await super().next_event(size)
        except h11.RemoteProtocolError as error:
            if error.error_status_hint == 431:
                raise BadRequestError(f"its headers are larger than {MAX_HEAD >> 10} KiB", 431) from None
            if self.http.trailing_data[1]:
                raise ConnectionResetError("the client left in the middle of its request") from None
            raise BadRequestError("it is not valid HTTP/1.1") from None

    async def request(self) -> h11.Request | None:
        """Returns the next request's head, or None once the client has disconnected."""
        event = await self.next_event(MAX_HEAD)
        if not isinstance(event, h11.Request):
            return None
        names = {name for name, _ in event.headers}
        if {b"content-length", b"transfer-encoding"} <= names:
            raise BadRequestError("it has both Content-Length and Transfer-Encoding")
        if b"upgrade" in names:
            raise BadRequestError("Upgrade is not carried outside TLS, nor to a read-only host")
        return event

    async def refuse(self, status: int, body: bytes, headers: Iterable[Header], reason: bytes = b"") -> None:
        """Sends an error reply and ends the connection."""
        framing = [(b"content-length", b"%d" % len(body)), (b"connection", b"close")]
        head = h11.Response(status_code=status, reason=reason, headers=[*headers, *framing])
        with suppress(*BROKEN):
            await self.send(head)
            with suppress(h11.LocalProtocolError):  # the answer to HEAD has no body
                await self.send(h11.Data(body), h11.EndOfMessage())
            self.write_eof()
            async with asyncio.timeout(LINGER):
                while await self.read():
                    pass


class Remote(Peer):
    """A connection to an outside host."""

    role = h11.CLIENT
    # Set when plain HTTP goes by way of a company's proxy, which wants whole URLs and its password.
    url_prefix = b""
    extra_headers: tuple[Header, ...] = ()
    verified = False  # TLS has shown the other end to be the host itself
    on_loopback = False  # what is sent does not leave this machine

    def head(self, method: bytes, path: bytes, headers: Iterable[Header]) -> h11.Request:
        return h11.Request(
            method=method, target=self.url_prefix + path, headers=[*headers, *self.extra_headers]
        )

    def send_nowait(self, *events: h11.Event) -> None:
        """Sends without waiting, so that an answer is read even if the host has stopped reading."""
        self.writer.write(b"".join(self.http.send(event) or b"" for event in events))

    def recycle(self) -> bool:
        return not self.gone and not self.writer.transport.get_write_buffer_size() and super().recycle()

    async def response(self) -> h11.Response:
        while isinstance(event := await self.next_event(), h11.InformationalResponse):
            pass
        if not isinstance(event, h11.Response):
            raise ConnectionResetError("the connection was closed before a reply")
        return event
