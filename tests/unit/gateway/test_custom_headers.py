"""ANTHROPIC_CUSTOM_HEADERS: the upstream gets them, and no reply carries their values back."""

import pytest

from ralph_sandbox.gateway.protocol import ModelFailure
from tests.support.gateway_harness import PLACEHOLDER, STREAM_HEAD, STREAM_START, chunk, event, message, reply

SECRET = "canary/0123456789abcdef"
HEADERS = {"x-gateway-auth": f"Bearer {SECRET}", "x-team": "canary-team", "x-app": "1", "x-api-key": "mine"}
QUOTED = {"type": "api_error", "message": f"No team canary-team for {SECRET}"}


def test_a_custom_header_replaces_the_sandboxs_and_the_gateways_own(gateway):
    gateway.serve_http(8000, reply(message()))
    gateway.start()
    gateway.add_headers(HEADERS)
    assert gateway.call(headers={"x-api-key": PLACEHOLDER, "x-app": "theirs"}).status == 200
    (seen,) = gateway.requests
    assert {name: seen.headers.get_all(name) for name in HEADERS} == {n: [v] for n, v in HEADERS.items()}


@pytest.mark.parametrize(
    "answer",
    [
        reply({"error": QUOTED}, 403, {"request-id": SECRET}),
        STREAM_HEAD + chunk(STREAM_START + event("error", error=QUOTED)) + chunk(b""),
    ],
)
def test_an_error_that_quotes_a_value_loses_it(gateway, answer):
    gateway.serve_http(8000, answer)
    gateway.start()
    gateway.add_headers(HEADERS)
    got = gateway.call()
    assert gateway.reported(ModelFailure)[0].message == "No team [redacted] for [redacted]"
    assert "canary" not in f"{got.headers} {got.text} {gateway.reports}"


def test_the_models_own_words_lose_only_what_is_named_a_secret(gateway):
    gateway.serve_http(8000, reply({**message(), "content": f"canary-team 1 {SECRET}"}))
    gateway.start()
    gateway.add_headers(HEADERS)
    assert "canary-team 1 [redacted]" in gateway.call().text
