"""The real broker with a provider that shares nothing with Anthropic's format.

The model is in the path, the body is plain text and is signed, and a stream is made of binary frames.
"""

import hmac
import re

import pytest

from ralph_sandbox.gateway.model import allowed_models, failures, holding
from ralph_sandbox.gateway.model.pricing import TokenCounts
from ralph_sandbox.gateway.model.provider import Provider, RefusedCallError, Route, VettedCall
from ralph_sandbox.gateway.model.providers import PROVIDERS
from ralph_sandbox.gateway.model.reply_reader import ReplyReader
from ralph_sandbox.gateway.protocol import Held, ModelFailure, Usage
from ralph_sandbox.gateway.wire import header
from tests.support.gateway_harness import KEY, PLACEHOLDER, chunk, reply, until

STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: x/frames\r\ntransfer-encoding: chunked\r\n\r\n"


def frame(payload):
    return bytes([len(payload)]) + payload


def signature(path, body):
    return hmac.new(KEY.encode(), path + body, "sha256").hexdigest()


class FrameReader(ReplyReader):
    """A payload is `T` and text, `U` and the two token counts, or `E` and an error."""

    counts = TokenCounts()

    def feed(self, data):
        self.partial += data
        frames = b""
        while self.partial and len(self.partial) >= (end := 1 + self.partial[0]):
            frames += frame(self._read(bytes(self.partial[1:end])))
            del self.partial[:end]
        return frames

    def finish(self):
        return b""

    def read_whole(self, body):
        return self._read(body) if body.startswith(b"U") else None

    def totals(self):
        return self.counts

    def _read(self, payload):
        self.recognised = True
        if payload.startswith(b"T"):
            self.has_content = True
            self._output_size += len(payload) - 1
        elif payload.startswith(b"U"):
            self.counts = TokenCounts(*map(int, payload[1:].split()))
            self.has_counts = self.complete = self.stopped = True
        else:
            self.failure = ModelFailure("server_error", "It failed.", 500)
        return self._redactor.redact(payload)


class FrameProvider(Provider):
    api_name = "the Frame API"
    stream_type = "x/frames"
    request_headers = reply_headers = (b"x-frame-",)

    def __init__(self, service, policy):
        self._policy = policy

    def route(self, request):
        if request.method != b"PUT" or not re.fullmatch(rb"/ask/\w+", request.target):
            raise RefusedCallError("No such route.", 404)
        return Route(b"/pinned" + request.target, billed=True)

    def vet(self, route, body):
        model = route.path.decode().rpartition("/")[2]
        if reason := allowed_models.refusal(model, self._policy.models, self._policy.denied_models):
            raise RefusedCallError(reason)
        return VettedCall(route, model, stream=True, max_tokens=None)

    def offered_keys(self, request):
        return [header(request, b"x-pass")]

    def authorise(self, secret, call):
        return {b"x-signature": signature(call.path, call.body).encode()}

    def reply_reader(self, request_size, redactor):
        return FrameReader(request_size, redactor)

    def overage(self, headers, now):
        return None

    def classify(self, status, headers, body, now):
        kind = "rate_limit" if headers.get("x-frame-error") == "busy" else failures.kind_of_status(status)
        return ModelFailure(kind, body.decode(), status), True

    def error_reply(self, status, message):
        return 400 if status == 402 else status, [(b"content-type", b"text/plain")], f"! {message}".encode()


@pytest.fixture
def start(gateway, monkeypatch):
    monkeypatch.setattr(holding, "FIRST_DELAY", 0.001)
    monkeypatch.setitem(PROVIDERS, "anthropic", FrameProvider)

    def start(*replies, **settings):
        pending = list(replies)
        gateway.serve_http(8000, lambda wire: wire.send(pending.pop(0)))
        gateway.start("http://model.test:8000/base", **settings)

    return start


def ask(gateway, line="PUT /ask/m", **headers):
    return gateway.call(b"a question", line, headers or {"x-pass": PLACEHOLDER})


def stream(*payloads):
    """Sends each byte in a chunk of its own, so that every frame arrives in pieces."""
    data = b"".join(map(frame, payloads))
    return STREAM_HEAD + b"".join(chunk(bytes([byte])) for byte in data) + chunk(b"")


def test_a_call_is_routed_signed_and_charged(gateway, start):
    start(reply(b"U1000 100", headers={"x-frame-id": "7", "request-id": "8"}))
    answer = ask(gateway, **{"x-pass": PLACEHOLDER, "x-frame-tag": "a", "anthropic-beta": "b"})
    assert (answer.body, set(answer.headers)) == (b"U1000 100", {"x-frame-id", "content-length"})
    (sent,) = gateway.requests
    assert sent.line == "PUT /base/pinned/ask/m HTTP/1.1"
    assert sent.headers["x-signature"] == signature(b"/base/pinned/ask/m", b"a question")
    assert set(sent.headers) == {"host", "x-signature", "accept-encoding", "x-frame-tag", "content-length"}
    assert gateway.reports == [Usage("m", 1000, 100, 0, 0, pytest.approx(0.002))]


def test_a_binary_stream_is_redacted_inside_its_frames_and_charged(gateway, start):
    start(stream(b"T" + KEY.encode(), b"U1000 100"))
    assert ask(gateway).body == frame(b"T[redacted]") + frame(b"U1000 100")
    assert gateway.reports == [Usage("m", 1000, 100, 0, 0, pytest.approx(0.002))]


def test_a_stream_with_no_counts_is_charged_by_estimate(gateway, start):
    start(stream(b"T" + b"x" * 30))
    ask(gateway)
    until(lambda: gateway.reported(ModelFailure))
    assert [(each.input_tokens, each.output_tokens, each.cut) for each in gateway.reported(Usage)] == [
        (3, 10, True)
    ]


def test_what_the_provider_calls_transient_is_held_and_sent_again(gateway, start):
    start(reply(b"wait", 400, {"x-frame-error": "busy"}), stream(b"E"), reply(b"U1 1"))
    assert ask(gateway).body == b"U1 1"
    assert [held.kind for held in gateway.reported(Held)] == ["rate_limit", "server_error"]
    assert len(gateway.reported(Usage)) == 1


def test_the_cap_stops_the_next_call_in_the_providers_words(gateway, start):
    start(reply(b"U1000 100"), max_tokens=1000)
    ask(gateway)
    refused = ask(gateway)
    assert (refused.status, len(gateway.requests)) == (400, 1)
    assert refused.text.startswith("! ralph-sandbox: The run has used 1,100")
    assert [failure.kind for failure in gateway.reported(ModelFailure)] == ["max_tokens"]


def test_anthropics_route_and_key_header_mean_nothing_and_the_policy_holds(gateway, start):
    start(denied_models=["other"])
    answers = [
        ask(gateway, "POST /v1/messages"),
        ask(gateway, **{"x-api-key": PLACEHOLDER}),
        ask(gateway, "PUT /ask/other"),
    ]
    assert [(answer.status, answer.text[0]) for answer in answers] == [(404, "!"), (401, "!"), (403, "!")]
    assert gateway.requests == []
