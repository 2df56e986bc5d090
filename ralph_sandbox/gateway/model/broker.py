"""Serves a sandbox's model calls for one turn.

Every call takes the same steps in the same order: placeholder, route, body, budget, pace, send.
During an outage the last three are repeated, while the client waits.
"""

import asyncio
import hmac
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, replace

import h11

from ..protocol import Held, ModelFailure, Paced, RenewalFailed
from ..reports import Reporter
from ..wire import BadRequestError, Client, TooLargeError
from .budget import Budget
from .call import Call, FailedAttempt
from .holding import Hold
from .provider import RefusedCallError, VettedCall
from .receipts import Receipts
from .upstream import Upstream

MAX_IN_FLIGHT = 8  # bounds both the overshoot of a cap and the memory held; further calls wait their turn
MAX_REQUEST = 32 << 20  # the model service's own limit
ABANDONED_GRACE = 5.0  # seconds for the final counts of a call whose client has left


class LimitReachedError(Exception):
    def __init__(self, failure: ModelFailure) -> None:
        self.failure = failure


@dataclass(repr=False)
class Broker:
    upstream: Upstream
    budget: Budget
    reporter: Reporter
    receipts: Receipts
    placeholder: str | None

    def __post_init__(self) -> None:
        self._provider = self.upstream.provider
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
        except RefusedCallError as error:
            await self.refuse(client, ModelFailure("refused", str(error), error.status))
        except LimitReachedError as error:
            await self.refuse(client, error.failure)

    async def refuse(self, client: Client, failure: ModelFailure) -> None:
        self.reporter.failure(failure)
        await self._send_error(client, failure)

    async def _send_error(self, client: Client, failure: ModelFailure) -> None:
        """Sends the failure in the API's own error format. A reply that has already begun is simply cut."""
        message = f"ralph-sandbox: {failure.message}"
        status, headers, body = self._provider.error_reply(failure.status or 500, message)
        await client.refuse(status, body, headers)

    async def _answer(self, client: Client, request: h11.Request) -> None:
        self._authenticate(request)
        route = self._provider.route(request)
        async with self._slots:
            try:
                body = await client.whole_body(MAX_REQUEST)
                vetted = self._provider.vet(route, body)
            except (TooLargeError, ValueError) as error:
                raise BadRequestError(str(error), 400 if isinstance(error, ValueError) else 413) from None
            try:
                async with _until_abandoned(client):
                    await self._forward(client, request, body, vetted)
            finally:
                self.reporter.release(client)

    async def _forward(self, client: Client, request: h11.Request, body: bytes, vetted: VettedCall) -> None:
        """Sends the call until it succeeds, or fails in a way that waiting will not cure."""
        hold, billed, paced = Hold(self._outages), vetted.route.billed, True
        credential, just_renewed = self.upstream.credential, False
        while True:
            if billed:
                await self._admit(client, paced)
            call = Call(client, self.upstream, self.budget, self.reporter, vetted)
            secret = credential.secret
            if not (failed := await call.run(request, body)):
                if billed:
                    self._outages.pop(vetted.model, None)
                return
            if failed.failure.kind == "rejected_key" and credential.renewable and not just_renewed:
                if not (problem := await credential.renew(secret)):
                    just_renewed, paced = True, False
                    continue
                failed = _not_renewed(problem)
            failure = replace(failed.failure, model=vetted.model)
            repeat = billed and failed.repeatable and not client.gone
            if not (repeat and (delay := hold.delay(failure, call.charged, time.monotonic()))):
                break
            self.reporter.hold(
                client, Held(failure.kind, failure.message, failure.status, delay, failure.model)
            )
            await asyncio.sleep(delay)
            just_renewed = False
            paced = call.charged  # an attempt that was free does not use up the hour's calls
        if billed:  # a failed free call, such as a token count, does not affect the run
            self.reporter.failure(failure)
        self.reporter.release(client)
        await (client.send(*failed.reply) if failed.reply else self._send_error(client, failure))

    def _authenticate(self, request: h11.Request) -> None:
        if not self.placeholder:
            raise RefusedCallError("This sandbox has no access to the model.", 401)
        offered = self._provider.offered_keys(request)
        if not any(hmac.compare_digest(key.encode(), self.placeholder.encode()) for key in offered):
            raise RefusedCallError("Only the key that this iteration was given is accepted.", 401)

    async def _admit(self, client: Client, paced: bool) -> None:
        """Waits until a billed attempt may be sent. Only a `paced` one counts against the hourly limit."""
        async with self._queue if paced else nullcontext():
            while True:
                await self.receipts.all_recorded()
                if refusal := self.budget.refusal(time.monotonic()):
                    raise LimitReachedError(refusal)
                if client.gone:
                    raise ConnectionResetError("nobody is left to read the answer")
                if not paced:
                    return
                if not (delay := self.budget.delay(time.monotonic())):
                    self.budget.count_call(time.monotonic())
                    self.reporter.release(client)
                    return
                self.reporter.hold(client, Paced(delay))
                await asyncio.sleep(delay + 0.01)  # a timer can fire a hair early


def _not_renewed(problem: RenewalFailed) -> FailedAttempt:
    """An issuer that cannot be reached is an outage like any other, so the call is held."""
    if problem.lasting:
        return FailedAttempt(ModelFailure("rejected_key", problem.message, 401), repeatable=False)
    return FailedAttempt(ModelFailure("unreachable", problem.message, 502), repeatable=True)


@asynccontextmanager
async def _until_abandoned(client: Client) -> AsyncIterator[None]:
    """Raises TimeoutError soon after the client disconnects, which frees its slot and stops the model."""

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
