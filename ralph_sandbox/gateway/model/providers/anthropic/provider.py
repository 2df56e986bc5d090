"""The `Provider` for the Messages API: its routes, its headers and the shape of its errors."""

import json
from functools import partial

import h11

from ....dialer import Endpoint
from ....protocol import Configure, ModelFailure, Secret, Service
from ....wire import Header, header
from ...allowed_models import refusal
from ...failures import NO_SUCH_ROUTE, not_the_api, wrong_api
from ...json_objects import parse_object
from ...provider import Headers, Outgoing, Provider, RefusedCallError, Route, VettedCall
from ...redaction import Redactor
from . import failures, vetting
from .reader import MessageReader

# A request's target must equal one of these, so there is no path to normalise.
_ROUTES = {
    path + query: Route(path + query, billed)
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


class AnthropicProvider(Provider):
    api_name = "the Messages API"
    stream_type = "text/event-stream"
    request_headers = (
        b"anthropic-version", b"anthropic-beta", b"anthropic-dangerous-direct-browser-access",
        b"user-agent", b"x-app", b"x-claude-code-", b"x-stainless-",
    )  # fmt: skip
    reply_headers: tuple[bytes, ...] = (
        b"request-id", b"retry-after", b"x-should-retry", b"anthropic-ratelimit-",
        b"anthropic-thinking-",  # tells Claude Code which of its thinking blocks to drop before it retries
    )  # fmt: skip

    def __init__(self, service: Service, policy: Configure) -> None:
        self._service = service
        self._policy = policy

    def route(self, request: h11.Request) -> Route:
        if request.method == b"POST" and request.target in _ROUTES:
            return _ROUTES[request.target]
        asked = f"{request.method.decode()} {request.target.decode()}"[:100]
        raise RefusedCallError(f"Only POST /v1/messages and its count_tokens are served, not {asked}.", 404)

    def vet(self, route: Route, body: bytes) -> VettedCall:
        policy = self._policy
        rule = partial(refusal, allowed=policy.models, denied=policy.denied_models)
        return vetting.vet(
            route, body, policy.server_tools, rule if policy.models or policy.denied_models else None
        )

    def offered_keys(self, request: h11.Request) -> tuple[str, str]:
        return header(request, b"x-api-key"), header(request, b"authorization").removeprefix("Bearer ")

    def authorise(self, secret: Secret, call: Outgoing) -> dict[bytes, bytes]:
        formats = {b"content-type": b"application/json", b"accept": b"application/json"}
        return self._credential_headers(secret, call) | formats

    def _credential_headers(self, secret: Secret, call: Outgoing) -> dict[bytes, bytes]:
        key = secret.value.encode()
        return {b"x-api-key": key} if secret.kind == "api_key" else {b"authorization": b"Bearer " + key}

    def reply_reader(self, request_size: int, redactor: Redactor) -> MessageReader:
        return MessageReader(request_size, redactor)

    def overage(self, headers: Headers, now: float) -> ModelFailure | None:
        return failures.overage(headers, now)

    def classify(self, status: int, headers: Headers, body: bytes, now: float) -> tuple[ModelFailure, bool]:
        fields = parse_object(body)
        failure = failures.from_reply(status, headers, fields, now)
        if evidence := not_the_api(status, headers, fields):
            url = Endpoint.parse(self._service.upstream).url
            failure = wrong_api(url, self.api_name, evidence, failure.retry_after)
        return failure, headers.get("x-should-retry") != "false" and status not in NO_SUCH_ROUTE

    def error_reply(self, status: int, message: str) -> tuple[int, list[Header], bytes]:
        error = {"type": _ERROR_TYPES.get(status, "api_error"), "message": message}
        retry = b"true" if status >= 500 else b"false"
        headers = [(b"content-type", b"application/json"), (b"x-should-retry", retry)]
        return status, headers, json.dumps({"type": "error", "error": error}).encode()
