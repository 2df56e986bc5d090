"""Calls and replies of the Responses API, for tests on the gateway's harness."""

import json

from tests.support.gateway_harness import PLACEHOLDER, STREAM_HEAD, chunk, event

USAGE = {"input_tokens": 1000, "output_tokens": 100}
RESPONSE = {"object": "response", "model": "m", "usage": USAGE}
CREATED = event("response.created", response={"model": "m", "usage": None})
DELTA = event("response.output_text.delta", delta="x" * 300)


def ending(kind="completed", **response):
    return event(f"response.{kind}", response={**RESPONSE, **response})


def stream(*events):
    return STREAM_HEAD + chunk(b"".join(events)) + chunk(b"")


def use_openai(gateway, *replies, **policy):
    """Starts the gateway before a service that gives these replies in turn. The last repeats."""
    gateway.serve_http(8000, lambda wire: wire.send(replies[min(len(gateway.requests), len(replies)) - 1]))
    gateway.start("http://unused.invalid", **policy)
    gateway.use("openai", "http://model.test:8000/v1")


def call(gateway, body=None, line="POST /v1/responses", headers=None, **fields):
    body = body or json.dumps({"model": "m", "store": False, **fields}).encode()
    return gateway.call(
        body, line, {"authorization": f"Bearer {PLACEHOLDER}"} if headers is None else headers
    )
