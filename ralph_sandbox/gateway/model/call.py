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
from . import troubles
from .budget import Budget
from .meter import Meter, parse_object
from .upstream import Upstream
from .vetting import Vetted

MAX_REPLY = 32 << 20  # for a plain reply, and for one line of a stream; a fetched PDF can be one line
# A stream with no content yet is kept back, since an overload often shows just there. Past either of
# these it is passed on, so that the client hears its pings.
OPENING_BYTES, OPENING_SECONDS = 1 << 20, 30.0
# The service sends pings in a live stream. This is less than the default --idle-timeout, so that a dead
# stream costs one call and not the iteration.
STREAM_SILENCE = 10 * 60


@dataclass(frozen=True)
class Failure:
    trouble: ModelFailure
    repeatable: bool  # the client has seen nothing of it, and another attempt may go better
    reply: tuple[h11.Event, ...] = ()  # what is left to pass on of the upstream's answer, if it gave one


class _UnmeteredError(OSError):
    pass


class Call:
    def __init__(
        self,
        client: Client,
        upstream: Upstream,
        budget: Budget,
        reporter: Reporter,
        vetted: Vetted,
        billed: bool,
    ) -> None:
        self.charged = False
        self._client = client
        self._upstream = upstream
        self._budget = budget
        self._reporter = reporter
        self._vetted = vetted
        self._billed = billed
        self._owing = False
        self._unsent: list[h11.Event] = []
        self._begun = False  # the client has been sent some of the reply

    async def run(self, request: h11.Request, body: bytes) -> Failure | None:
        self._meter = Meter(len(body))
        self._sent_at, remote = time.monotonic(), None
        try:
            remote = await self._upstream.connect()
            remote.silence = STREAM_SILENCE if self._vetted.stream else None
            return await self._relay(remote, await self._ask(remote, request, body))
        except BROKEN as error:
            cause = self._upstream.scrub(describe(error).encode(), error=True).decode(errors="replace")
            message = f"The connection to the model at {self._upstream.endpoint.target} failed: {cause}"
            lasting = isinstance(error, TooLargeError | _UnmeteredError)
            return Failure(ModelFailure("unreachable", message, 502), not (lasting or self._begun))
        except asyncio.CancelledError:
            if self._client.gone:
                self._meter.abandon(time.monotonic() - self._sent_at, self._vetted.max_tokens)
            raise
        finally:
            self._settle()
            if remote:
                self._upstream.release(remote)

    async def _ask(self, remote: Remote, request: h11.Request, body: bytes) -> h11.Response:
        # From here on the upstream may bill the call, even if the turn ends before it answers.
        self._owing = True
        try:
            self._upstream.send(remote, request, body)
            reply = await remote.response()
        except BROKEN:
            self._owing = False
            raise
        self._owing = 200 <= reply.status_code < 300 and "html" not in header(reply, b"content-type").lower()
        return reply

    async def _relay(self, remote: Remote, reply: h11.Response) -> Failure | None:
        status, passed = reply.status_code, self._upstream.reply_headers(reply)
        headers = {name.decode(): value.decode("latin-1") for name, value in passed}
        if self._owing and (overage := troubles.overage(headers, time.time())):
            self._budget.note_overage(overage, time.monotonic())
        if self._owing and header(reply, b"content-encoding").lower() not in ("", "identity"):
            raise _UnmeteredError("the reply is compressed, so it cannot be metered")
        if self._owing and "text/event-stream" in headers.get("content-type", "").lower():
            self._unsent.append(h11.Response(status_code=status, headers=passed))
            return await self._stream(remote)
        body = await self._plain_body(remote)
        fields = parse_object(body)
        passed.append((b"content-length", b"%d" % len(body)))
        events = (h11.Response(status_code=status, headers=passed), h11.Data(body), h11.EndOfMessage())
        if self._owing and (troubles.is_answer(body) or not self._billed):
            (self._meter.feed_message if fields else self._meter.feed_lines)(body)
            self._settle()
            await self._pass_on(*events)
            return None
        self._owing = False
        trouble = troubles.from_reply(status, headers, fields, time.time())
        if foreign := troubles.not_the_api(status, headers, fields):
            trouble = self._not_the_api(foreign, trouble.retry_after)
        repeatable = headers.get("x-should-retry") != "false" and status not in troubles.NO_SUCH_ROUTE
        return Failure(trouble, repeatable, events if status >= 400 else ())

    def _not_the_api(self, sign: str, retry_after: float | None = None) -> ModelFailure:
        message = f"{self._upstream.address} does not answer as the Messages API does: {sign}"
        return ModelFailure("unreachable", message, 502, retry_after)

    async def _plain_body(self, remote: Remote) -> bytes:
        try:
            body = await remote.whole_body(MAX_REPLY)
        except BROKEN:
            if self._owing:
                raise
            return b""  # a server may close as soon as it has refused; its status still says why
        return self._upstream.scrub(body, error=not (self._owing and troubles.is_answer(body)))

    async def _stream(self, remote: Remote) -> Failure | None:
        """Passes each line on as soon as it is whole. Half a line could hold half of the credential."""
        partial = bytearray()
        async for data in remote.body():
            whole, newline, rest = data.rpartition(b"\n")
            if newline:
                await self._pass_lines(bytes(partial) + whole + newline)
                partial.clear()
            partial += rest
            if len(partial) > MAX_REPLY:
                raise TooLargeError(f"a line of the reply is longer than {MAX_REPLY >> 20} MiB")
            if not (self._client.gone or self._meter.error or self._meter.stopped):
                self._reporter.flowing(time.monotonic())
        await self._pass_lines(bytes(partial))
        if not self._meter.is_api:
            self._owing = False
            return Failure(self._not_the_api("its stream holds none of that API's events"), not self._begun)
        self._settle()
        if self._meter.error:
            rest_of_reply = (*self._unsent, h11.EndOfMessage())
            return Failure(troubles.from_stream(self._meter.error), not self._begun, rest_of_reply)
        if not self._meter.complete:
            raise ConnectionResetError("the reply broke off")
        await self._pass_on(h11.EndOfMessage())
        return None

    async def _pass_lines(self, lines: bytes) -> None:
        lines = self._upstream.scrub(lines)
        self._meter.feed_lines(lines)
        if self._meter.stopped:  # the client may send its next call the moment that it reads this
            self._settle()
        if lines:
            self._unsent.append(h11.Data(lines))
        late = time.monotonic() - self._sent_at > OPENING_SECONDS
        if self._meter.has_content or self._meter.size > OPENING_BYTES or (late and not self._meter.error):
            await self._pass_on()

    async def _pass_on(self, *events: h11.Event) -> None:
        self._reporter.release(self._client)
        unsent, self._unsent, self._begun = self._unsent, [], True
        try:
            await self._client.send(*unsent, *events)
        except BROKEN:
            # Reading goes on for a moment, since the final counts may be about to come.
            self._client.abort()

    def _settle(self) -> None:
        refused = self._meter.error and not self._meter.started
        if self._owing and self._billed and not refused:
            self._reporter.emit(self._budget.charge(self._vetted.model, self._meter))
            self.charged = True
        self._owing = False
