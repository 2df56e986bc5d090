"""The sandbox's way to the model, for one turn.

Every call takes the same steps in the same order: placeholder, route, body, budget, pace, send.
During an outage the last three are repeated, while the client waits.
"""

import asyncio
import hmac
import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace

import h11

from ..protocol import Configure, Held, ModelFailure, Paced
from ..reports import Reporter
from ..wire import BadRequestError, Client, TooLargeError, header
from .budget import Budget
from .call import Call
from .holding import Hold
from .receipts import Receipts
from .upstream import Upstream
from .vetting import ForbiddenError, Vetted, vet

MAX_IN_FLIGHT = 8  # bounds both the overshoot of a cap and the memory held; further calls wait their turn
MAX_REQUEST = 32 << 20  # the API's own limit
ABANDONED_GRACE = 5.0  # seconds for the final counts of a call whose client has left

# Each route, and whether it costs money. They match whole, so there is no path to normalise.
_ROUTES = {
    path + query: billed
    for path, billed in ((b"/v1/messages", True), (b"/v1/messages/count_tokens", False))
    for query in (b"", b"?beta=true")
}
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
}


class StoppedError(Exception):
    """The call ends with this trouble as its answer."""

    def __init__(self, trouble: ModelFailure) -> None:
        self.trouble = trouble


class Broker:
    def __init__(
        self,
        policy: Configure,
        upstream: Upstream,
        budget: Budget,
        reporter: Reporter,
        receipts: Receipts,
        placeholder: str | None,
    ) -> None:
        self._policy = policy
        self._upstream = upstream
        self._budget = budget
        self._reporter = reporter
        self._receipts = receipts
        self._placeholder = placeholder
        self._slots = asyncio.Semaphore(MAX_IN_FLIGHT)
        self._queue = asyncio.Lock()
        self._outages: dict[str, float] = {}

    async def serve(self, client: Client) -> None:
        try:
            while request := await client.request():
                await self._answer(client, request)
                if not client.recycle():
                    return
        except BadRequestError as error:
            await self.refuse(
                client, ModelFailure("refused", f"The request is malformed: {error}.", error.status)
            )
        except StoppedError as stop:
            await self.refuse(client, stop.trouble)

    async def refuse(self, client: Client, trouble: ModelFailure) -> None:
        self._reporter.trouble(trouble)
        await _send_error(client, trouble)

    async def _answer(self, client: Client, request: h11.Request) -> None:
        self._authenticate(request)
        if request.method != b"POST" or request.target not in _ROUTES:
            asked = f"{request.method.decode()} {request.target.decode()}"[:100]
            raise _refused(404, f"Only POST /v1/messages and its count_tokens are served, not {asked}.")
        billed = _ROUTES[request.target]
        async with self._slots:
            try:
                body = await client.whole_body(MAX_REQUEST)
                vetted = vet(body, self._policy)
            except (TooLargeError, ValueError) as error:
                raise BadRequestError(str(error), 400 if isinstance(error, ValueError) else 413) from None
            except ForbiddenError as error:
                raise _refused(403, str(error)) from None
            try:
                async with _while_wanted(client):
                    await self._carry(client, request, body, vetted, billed)
            finally:
                self._reporter.release(client)

    async def _carry(
        self, client: Client, request: h11.Request, body: bytes, vetted: Vetted, billed: bool
    ) -> None:
        """Sends the call until it succeeds, or fails in a way that waiting will not cure."""
        hold, counts = Hold(self._outages), True
        while True:
            if billed:
                await self._admit(client, counts)
            call = Call(client, self._upstream, self._budget, self._reporter, vetted, billed)
            if not (failure := await call.run(request, body)):
                if billed:
                    self._outages.pop(vetted.model, None)
                return
            trouble = replace(failure.trouble, model=vetted.model)
            repeat = billed and failure.repeatable and not client.gone
            if not (repeat and (delay := hold.delay(trouble, call.charged, time.monotonic()))):
                break
            self._reporter.hold(
                client, Held(trouble.kind, trouble.message, trouble.status, delay, trouble.model)
            )
            await asyncio.sleep(delay)
            counts = call.charged  # an attempt that was free does not use up the hour's calls
        if billed:  # the failure of a free call says nothing about the run
            self._reporter.trouble(trouble)
        self._reporter.release(client)
        await (client.send(*failure.reply) if failure.reply else _send_error(client, trouble))

    def _authenticate(self, request: h11.Request) -> None:
        if not self._placeholder:
            raise _refused(401, "This sandbox has no access to the model.")
        offered = (header(request, b"x-api-key"), header(request, b"authorization").removeprefix("Bearer "))
        if not any(hmac.compare_digest(key.encode(), self._placeholder.encode()) for key in offered):
            raise _refused(401, "Only the key that this iteration was given is accepted.")

    async def _admit(self, client: Client, counts: bool) -> None:
        """Returns when an attempt may be sent. Every attempt that can be billed comes through here."""
        async with self._queue if counts else nullcontext():
            while True:
                await self._receipts.all_recorded()
                if refusal := self._budget.refusal(time.monotonic()):
                    raise StoppedError(refusal)
                if client.gone:
                    raise ConnectionResetError("nobody is left to read the answer")
                if not counts:
                    return
                if not (delay := self._budget.delay(time.monotonic())):
                    self._budget.count_call(time.monotonic())
                    self._reporter.release(client)
                    return
                self._reporter.hold(client, Paced(delay))
                await asyncio.sleep(delay + 0.01)  # a timer can fire a hair early


@asynccontextmanager
async def _while_wanted(client: Client) -> AsyncIterator[None]:
    """Raises TimeoutError soon after the client has left, which frees its slot and stops the model."""

    async def watch(deadline: asyncio.Timeout) -> None:
        while not client.gone:
            await asyncio.sleep(ABANDONED_GRACE / 5)
        deadline.reschedule(asyncio.get_running_loop().time() + ABANDONED_GRACE)

    async with asyncio.timeout(None) as deadline:
        watcher = asyncio.create_task(watch(deadline))
        try:
            yield
        finally:
            watcher.cancel()


async def _send_error(client: Client, trouble: ModelFailure) -> None:
    """Words the trouble as the API would. A reply that has begun is simply cut."""
    status = trouble.status or 500
    error = {"type": _ERROR_TYPES.get(status, "api_error"), "message": f"ralph-sandbox: {trouble.message}"}
    retry = b"true" if status >= 500 else b"false"
    headers = [(b"content-type", b"application/json"), (b"x-should-retry", retry)]
    await client.refuse(status, json.dumps({"type": "error", "error": error}).encode(), headers)


def _refused(status: int, message: str) -> StoppedError:
    return StoppedError(ModelFailure("refused", message, status))
