"""One attempt at an admitted call: sends it upstream, relays the reply, and charges for it however it ends.

Nothing goes to the client before the reply has content, so until then a failed attempt can be repeated.
"""

import asyncio
import time
from dataclasses import dataclass

import h11

from ..protocol import ModelFailure
from ..reports import Reporter
from ..wire import BROKEN, Client, Remote, TooLargeError, describe, header
from .budget import Budget
from .failures import wrong_api
from .provider import VettedCall
from .upstream import Upstream

MAX_REPLY = 32 << 20  # for a whole reply, and for one event of a stream; a fetched PDF can be one event
# A stream is buffered until it has content, since an overload often shows just before that. Past either of
# these limits it is forwarded anyway, so that the client receives its pings.
OPENING_BYTES, OPENING_SECONDS = 1 << 20, 30.0
# The service sends pings in a live stream. This is less than the default --idle-timeout, so that a dead
# stream costs one call and not the iteration. A host that takes a call and says nothing looks like a slow
# model, so it gets this long too.
STREAM_SILENCE = 10 * 60


@dataclass(frozen=True)
class FailedAttempt:
    failure: ModelFailure
    repeatable: bool  # the client has seen nothing of it, and another attempt may go better
    reply: tuple[h11.Event, ...] = ()  # what is left to pass on of the upstream's answer, if it gave one


class _UnmeteredError(OSError):
    pass


class Call:
    def __init__(
        self, client: Client, upstream: Upstream, budget: Budget, reporter: Reporter, vetted: VettedCall
    ) -> None:
        self.charged = False
        self._client = client
        self._upstream = upstream
        self._provider = upstream.provider
        self._budget = budget
        self._reporter = reporter
        self._vetted = vetted
        self._owing = False  # the upstream may bill this attempt, and it has not been charged yet
        self._unsent: list[h11.Event] = []
        self._streamed = 0  # bytes
        self._sent = self._received = 0  # bytes of the two bodies
        self._begun = False  # the client has been sent some of the reply

    async def run(self, request: h11.Request, body: bytes) -> FailedAttempt | None:
        self._reader = self._provider.reply_reader(len(body), self._upstream.redactor)
        self._sent_at, remote = time.monotonic(), None
        try:
            remote = await self._upstream.connect()
            remote.silence = STREAM_SILENCE if self._vetted.stream else None
            return await self._relay(remote, await self._send_request(remote, request, body))
        except BROKEN as error:
            cause = self._redact_error(describe(error).encode()).decode(errors="replace")
            message = f"The connection to the model at {self._upstream.endpoint.target} failed: {cause}"
            lasting = isinstance(error, TooLargeError | _UnmeteredError)
            return FailedAttempt(ModelFailure("unreachable", message, 502), not (lasting or self._begun))
        except asyncio.CancelledError:
            if self._client.gone:
                self._reader.abandon(time.monotonic() - self._sent_at, self._vetted.max_tokens)
            raise
        finally:
            self._reporter.model_traffic(self._upstream.endpoint.target, self._sent, self._received)
            self._charge()
            if remote:
                self._upstream.release(remote)

    async def _send_request(self, remote: Remote, request: h11.Request, body: bytes) -> h11.Response:
        # From here on the upstream may bill the call, even if the turn ends before it answers.
        self._owing, self._sent = True, len(body)
        try:
            self._upstream.send(remote, request, self._vetted.route, body)
            reply = await remote.response()
        except BROKEN:
            self._owing = False
            raise
        self._owing = 200 <= reply.status_code < 300 and "html" not in header(reply, b"content-type").lower()
        return reply

    async def _relay(self, remote: Remote, reply: h11.Response) -> FailedAttempt | None:
        status, passed = reply.status_code, self._upstream.reply_headers(reply)
        headers = {name.decode(): value.decode("latin-1") for name, value in passed}
        if self._owing and (overage := self._provider.overage(headers, time.time())):
            self._budget.note_overage(overage, time.monotonic())
        if self._owing and header(reply, b"content-encoding").lower() not in ("", "identity"):
            raise _UnmeteredError("the reply is compressed, so it cannot be metered")
        if self._owing and self._provider.stream_type in headers.get("content-type", "").lower():
            self._unsent.append(h11.Response(status_code=status, headers=passed))
            return await self._stream(remote)
        body = await self._plain_body(remote)
        self._received = len(body)
        answer = self._reader.read_whole(body) if self._owing else None
        body = self._redact_error(body) if answer is None else answer
        passed.append((b"content-length", b"%d" % len(body)))
        events = (h11.Response(status_code=status, headers=passed), h11.Data(body), h11.EndOfMessage())
        if answer is not None or (self._owing and not self._vetted.route.billed):
            self._charge()
            await self._forward(*events)
            return None
        self._owing = False
        failure, repeatable = self._provider.classify(status, headers, body, time.time())
        return FailedAttempt(failure, repeatable, events if status >= 400 else ())

    def _redact_error(self, data: bytes) -> bytes:
        return self._upstream.redactor.redact(data, error=True)

    async def _plain_body(self, remote: Remote) -> bytes:
        try:
            return await remote.whole_body(MAX_REPLY)
        except BROKEN:
            if self._owing:
                raise
            return b""  # a server may close as soon as it has refused; its status still says why

    async def _stream(self, remote: Remote) -> FailedAttempt | None:
        reader = self._reader
        async for data in remote.body():
            self._received += len(data)
            if events := reader.feed(data):
                await self._queue(events)
            if len(reader.partial) > MAX_REPLY:
                raise TooLargeError(f"a line of the reply is longer than {MAX_REPLY >> 20} MiB")
            if not (self._client.gone or reader.failure or reader.stopped):
                self._reporter.flowing(time.monotonic())
        await self._queue(reader.finish())
        if not reader.recognised:
            self._owing = False
            evidence = "its stream holds none of that API's events"
            failure = wrong_api(self._upstream.endpoint.url, self._provider.api_name, evidence)
            return FailedAttempt(failure, not self._begun)
        self._charge()
        if reader.failure:
            return FailedAttempt(reader.failure, not self._begun, (*self._unsent, h11.EndOfMessage()))
        if not reader.complete:
            raise ConnectionResetError("the reply broke off")
        await self._forward(h11.EndOfMessage())
        return None

    async def _queue(self, events: bytes) -> None:
        """Buffers part of a stream, and forwards the buffer unless the stream is still in its opening."""
        if self._reader.stopped:  # the client may send its next call the moment that it reads this
            self._charge()
        if events:
            self._unsent.append(h11.Data(events))
            self._streamed += len(events)
        late = time.monotonic() - self._sent_at > OPENING_SECONDS
        if self._reader.has_content or self._streamed > OPENING_BYTES or (late and not self._reader.failure):
            await self._forward()

    async def _forward(self, *events: h11.Event) -> None:
        self._reporter.release(self._client)
        unsent, self._unsent, self._begun = self._unsent, [], True
        try:
            await self._client.send(*unsent, *events)
        except BROKEN:
            # Reading goes on for a moment, since the final counts may be about to come.
            self._client.abort()

    def _charge(self) -> None:
        """Charges the attempt, at most once. A stream that fails before any token counts is free."""
        rejected = self._reader.failure and not self._reader.has_counts
        if self._owing and self._vetted.route.billed and not rejected:
            self._reporter.emit(self._budget.charge(self._vetted, self._reader, self._upstream.prices))
            self.charged = True
        self._owing = False
