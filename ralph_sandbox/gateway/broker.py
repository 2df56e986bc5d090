"""The sandbox's way to the model, for one turn.

Every call takes the same steps in the same order: placeholder, route, body, budget, pace, send.
"""

import asyncio
import hmac
import json
import time

import h11

from .budget import Budget
from .call import Call, StoppedError
from .protocol import Configure, Paced, Trouble
from .receipts import Receipts
from .reports import Reporter
from .upstream import Upstream
from .vetting import ForbiddenError, vet
from .wire import BadRequestError, Client, TooLargeError, header

MAX_IN_FLIGHT = 8  # bounds both the overshoot of a cap and the memory held; further calls wait their turn
MAX_REQUEST = 32 << 20  # the API's own limit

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

    async def serve(self, client: Client) -> None:
        try:
            while request := await client.request():
                await self._answer(client, request)
                if not client.recycle():
                    return
        except BadRequestError as error:
            await self.refuse(client, Trouble("refused", f"The request is malformed: {error}.", error.status))
        except StoppedError as stop:
            await self.refuse(client, stop.trouble)

    async def refuse(self, client: Client, trouble: Trouble) -> None:
        """Reports the trouble, and words it as the API would. A reply that has begun is simply cut."""
        self._reporter.trouble(trouble)
        status = trouble.status or 500
        error = {
            "type": _ERROR_TYPES.get(status, "api_error"),
            "message": f"ralph-sandbox: {trouble.message}",
        }
        retry = b"true" if status >= 500 else b"false"
        headers = [(b"content-type", b"application/json"), (b"x-should-retry", retry)]
        await client.refuse(status, json.dumps({"type": "error", "error": error}).encode(), headers)

    async def _answer(self, client: Client, request: h11.Request) -> None:
        self._authenticate(request)
        if request.method != b"POST" or request.target not in _ROUTES:
            asked = f"{request.method.decode()} {request.target.decode()}"[:100]
            raise _refused(404, f"Only POST /v1/messages and its count_tokens are served, not {asked}.")
        billed = _ROUTES[request.target]
        async with self._slots:
            try:
                body = await client.whole_body(MAX_REQUEST)
                model = vet(body, self._policy)
            except (TooLargeError, ValueError) as error:
                raise BadRequestError(str(error), 400 if isinstance(error, ValueError) else 413) from None
            except ForbiddenError as error:
                raise _refused(403, str(error)) from None
            if billed:
                await self._admit(client)
            call = Call(client, self._upstream, self._budget, self._reporter, model if billed else None)
            await call.run(request, body)

    def _authenticate(self, request: h11.Request) -> None:
        if not self._placeholder:
            raise _refused(401, "This sandbox has no access to the model.")
        offered = (header(request, b"x-api-key"), header(request, b"authorization").removeprefix("Bearer "))
        if not any(hmac.compare_digest(key.encode(), self._placeholder.encode()) for key in offered):
            raise _refused(401, "Only the key that this iteration was given is accepted.")

    async def _admit(self, client: Client) -> None:
        async with self._queue:
            while True:
                await self._receipts.all_recorded()
                if refusal := self._budget.refusal(time.time()):
                    raise StoppedError(refusal)
                if client.gone:
                    raise ConnectionResetError("nobody is left to read the answer")
                if not (delay := self._budget.delay(time.time())):
                    self._budget.count_call(time.time())
                    return
                self._reporter.emit(Paced(delay))
                await asyncio.sleep(delay + 0.01)  # a timer can fire a hair early


def _refused(status: int, message: str) -> StoppedError:
    return StoppedError(Trouble("refused", message, status))
