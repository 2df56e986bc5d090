"""The `Provider` for the Responses API: its route, its headers and the shape of its errors."""

import json

import h11

from ....dialer import Endpoint
from ....protocol import Configure, ModelFailure, Secret, Service
from ....wire import Header, header
from ...failures import NO_SUCH_ROUTE, not_the_api, wrong_api
from ...json_objects import parse_object
from ...provider import Headers, Outgoing, Provider, RefusedCallError, Route, VettedCall
from ...redaction import Redactor
from . import failures, vetting
from .reader import ResponseReader

_TARGET = b"/v1/responses"  # a request's must equal this, so there is no path to normalise
_ROUTE = Route(b"/responses", billed=True)  # the service's base URL already ends in /v1


class OpenAIProvider(Provider):
    api_name = "the Responses API"
    stream_type = "text/event-stream"
    # Not listed: OpenAI-Organization and OpenAI-Project, which choose who pays, and x-codex-exclude, which
    # asks the service to leave fields out of the reply that is metered.
    request_headers = (
        b"user-agent", b"originator", b"session-id", b"thread-id", b"x-client-request-id",
        b"x-codex-beta-features", b"x-codex-parent-thread-id", b"x-codex-turn-", b"x-codex-window-id",
        b"x-openai-internal-codex-responses-lite", b"x-openai-subagent",
    )  # fmt: skip
    reply_headers = (
        b"x-request-id", b"retry-after", b"x-should-retry", b"x-ratelimit-", b"openai-model",
        b"x-codex-turn-state", b"x-reasoning-included",
    )  # fmt: skip

    def __init__(self, service: Service, policy: Configure) -> None:
        self._service = service
        self._policy = policy

    def route(self, request: h11.Request) -> Route:
        if (request.method, request.target) == (b"POST", _TARGET):
            return _ROUTE
        asked = f"{request.method.decode()} {request.target.decode()}"[:100]
        raise RefusedCallError(f"Only POST /v1/responses is served, not {asked}.", 404)

    def vet(self, route: Route, body: bytes) -> VettedCall:
        return vetting.vet(route, body, self._policy)

    def offered_keys(self, request: h11.Request) -> tuple[str]:
        return (header(request, b"authorization").removeprefix("Bearer "),)

    def authorise(self, secret: Secret, call: Outgoing) -> dict[bytes, bytes]:
        return {
            b"authorization": b"Bearer " + secret.value.encode(),
            b"content-type": b"application/json",
            b"accept": b"text/event-stream, application/json",
        }

    def reply_reader(self, request_size: int, redactor: Redactor) -> ResponseReader:
        return ResponseReader(request_size, redactor)

    def overage(self, headers: Headers, now: float) -> None:
        """An API key has no plan to go beyond."""

    def classify(self, status: int, headers: Headers, body: bytes, now: float) -> tuple[ModelFailure, bool]:
        fields = parse_object(body)
        if evidence := not_the_api(status, headers, fields):
            failure = wrong_api(Endpoint.parse(self._service.upstream).url, self.api_name, evidence)
        else:
            failure = failures.from_reply(status, headers, fields, now)
        return failure, headers.get("x-should-retry") != "false" and status not in NO_SUCH_ROUTE

    def error_reply(self, status: int, message: str) -> tuple[int, list[Header], bytes]:
        # Codex repeats a call that gets 402 or 403. At a 400 it stops, and shows the message.
        status = 400 if status in (402, 403) else status
        error = {"type": "server_error" if status >= 500 else "invalid_request_error", "message": message}
        return status, [(b"content-type", b"application/json")], json.dumps({"error": error}).encode()
