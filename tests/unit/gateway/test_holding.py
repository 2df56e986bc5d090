"""A failure is judged by what it is about. One that will pass is waited out, unseen by the client."""

import socket
import threading

import pytest

from ralph_sandbox.gateway.model import broker, call, holding
from ralph_sandbox.gateway.model.holding import MAX_HOLD, Hold
from ralph_sandbox.gateway.protocol import Flowing, Held, ModelFailure, Paced, Released, Usage
from tests.support.gateway_harness import (
    DEADLINE,
    STREAM_END,
    STREAM_HEAD,
    STREAM_OPENING,
    STREAM_START,
    chunk,
    event,
    message,
    message_reader,
    reply,
    until,
)

OK = reply(message())
STREAM = STREAM_HEAD + chunk(STREAM_START + STREAM_END) + chunk(b"")
OVERLOAD = event("error", error={"type": "overloaded_error", "message": "Overloaded"})
OTHER_STREAM = b'data: {"choices": [{"delta": {"content": "Hi"}}]}\n\ndata: [DONE]\n\n'
HTML = {"content-type": "text/html; charset=utf-8"}
PLAN_LIMIT = {"anthropic-ratelimit-unified-status": "rejected"}


def error(status, headers=None):
    return reply({"error": {"message": "No."}}, status, headers)


@pytest.fixture(autouse=True)
def short_delays(monkeypatch):
    monkeypatch.setattr(holding, "FIRST_DELAY", 0.001)
    monkeypatch.setattr(broker, "ABANDONED_GRACE", 0.05)


def answer_in_turn(gateway, *answers):
    """The last answer repeats. After an empty one the host hangs up."""
    left = list(answers)

    def send(upstream):
        answer = left.pop(0) if left[1:] else left[0]
        return upstream.send(answer) if answer else "hang up"

    gateway.serve_http(8000, send)


@pytest.mark.parametrize(
    ("failure", "kind"),
    [
        (error(529), "server_error"),
        (error(500), "server_error"),
        (error(429, {"retry-after": 0.01}), "rate_limit"),
        (error(429, {**PLAN_LIMIT, "retry-after": 0.01}), "usage_limit"),
        (STREAM_HEAD + chunk(OVERLOAD) + chunk(b""), "server_error"),
        (reply(b"<h1>Bad gateway</h1>", 502, HTML), "unreachable"),
        (reply(b"<h1>Sign in</h1>", 200, HTML), "unreachable"),
        (b"", "unreachable"),
    ],
    ids=["529", "500", "429", "plan", "in a stream", "proxy", "sign-in page", "hung up"],
)
def test_a_passing_failure_is_free_unseen_and_uses_up_no_paced_call(gateway, failure, kind):
    answer_in_turn(gateway, failure, failure, failure, STREAM)
    gateway.start(max_calls_per_hour=1)
    answer = gateway.call(stream=True)
    assert (answer.status, answer.body) == (200, STREAM_START + STREAM_END)
    assert [type(report) for report in gateway.reports] == [Held, Held, Held, Usage, Released]
    assert {(held.kind, held.model) for held in gateway.reported(Held)} == {(kind, "m")}
    assert len({request.body for request in gateway.requests}) == 1


@pytest.mark.parametrize(
    "failure",
    [
        *(error(status) for status in (400, 401, 402, 403, 404, 413)),
        error(529, {"x-should-retry": "false"}),
        error(429, {"retry-after": 2 * MAX_HOLD}),
        error(429, PLAN_LIMIT),
        reply(b"No such model.", 404),
    ],
)
def test_a_failure_that_will_not_pass_soon_goes_to_the_client_at_once(gateway, failure):
    answer_in_turn(gateway, failure, OK)
    gateway.start()
    assert gateway.call().status == int(failure.split()[1])
    assert [type(report) for report in gateway.reports] == [ModelFailure]


@pytest.mark.parametrize(
    ("charged", "first"), [(False, [1, 2, 4, 8, 16, 32, 60, 60]), (True, [1, 4, 16, 64, 240, 240])]
)
def test_the_delay_grows_obeys_the_service_and_ends_within_the_hour(monkeypatch, charged, first):
    monkeypatch.undo()
    outages, delays, failure = {}, [], ModelFailure("server_error", "")
    hold = Hold(outages)
    while delay := hold.delay(failure, charged, 5000 + sum(delays)):
        delays.append(delay)
    assert delays[: len(first)] == pytest.approx(first, rel=0.2)
    assert MAX_HOLD - first[-1] <= sum(delays) < MAX_HOLD
    assert Hold(outages).delay(failure, charged, 5000 + MAX_HOLD) is None  # the client's own retry
    assert Hold({}).delay(ModelFailure("rate_limit", "", 429, 70), charged, 0) == 70


def test_an_attempt_that_is_charged_is_repeated_only_within_the_budget(gateway):
    answer_in_turn(gateway, STREAM_HEAD + chunk(STREAM_OPENING + OVERLOAD) + chunk(b""))
    gateway.start(max_cost_usd=0.002)
    assert gateway.call().status == 402
    assert len(gateway.requests) == len(gateway.reported(Usage)) == 2


def test_an_attempt_that_is_charged_counts_against_the_hourly_limit(gateway):
    answer_in_turn(gateway, STREAM_HEAD + chunk(STREAM_OPENING + OVERLOAD) + chunk(b""))
    gateway.start(max_calls_per_hour=2)
    gateway.send_call()
    until(lambda: gateway.reported(Paced))
    assert len(gateway.requests) == 2


def test_a_reply_that_has_begun_is_never_sent_twice(gateway):
    answer_in_turn(gateway, STREAM_HEAD + chunk(STREAM_START + OVERLOAD) + chunk(b""), STREAM)
    gateway.start()
    assert gateway.call().body == STREAM_START + OVERLOAD
    assert len(gateway.requests) == 1


def test_a_stream_that_is_slow_to_find_its_first_word_is_passed_on(gateway, monkeypatch):
    monkeypatch.setattr(call, "OPENING_SECONDS", 0)
    gateway.serve_http(8000, STREAM_HEAD + chunk(STREAM_OPENING + event("ping")))
    gateway.start()
    client = gateway.send_call()
    assert (client.head().status, client.chunk()) == (200, STREAM_OPENING + event("ping"))
    until(lambda: gateway.flows)


def test_a_stream_that_falls_silent_is_asked_for_again(gateway, monkeypatch):
    def answer(upstream):
        if len(gateway.requests) == 1:
            monkeypatch.setattr(call, "STREAM_SILENCE", DEADLINE)
            return upstream.rest()
        return upstream.send(STREAM)

    monkeypatch.setattr(call, "STREAM_SILENCE", 0.2)
    gateway.serve_http(8000, answer)
    gateway.start()
    assert gateway.call(stream=True).status == 200
    assert "timed out" in gateway.reported(Held)[0].message


def test_a_held_call_ends_when_its_client_leaves(gateway):
    answer_in_turn(gateway, error(429, {"retry-after": 600}))
    gateway.start()
    client = gateway.send_call()
    until(lambda: gateway.reported(Held))
    client.close()
    until(lambda: gateway.reported(Released))
    assert len(gateway.requests) == 1


def test_abandoned_streams_are_closed_and_charged_and_free_their_slots(gateway):
    closed = threading.Semaphore(0)

    def endless(upstream):
        if len(gateway.requests) > broker.MAX_IN_FLIGHT:
            return upstream.send(OK)
        upstream.send(STREAM_HEAD + chunk(STREAM_START)).rest()
        return closed.release()

    gateway.serve_http(8000, endless)
    gateway.start()
    clients = [gateway.send_call(max_tokens=3) for _ in range(broker.MAX_IN_FLIGHT)]
    assert all(client.head().status == 200 for client in clients)
    for client in clients:
        client.close()
    assert gateway.call().status == 200
    assert all(closed.acquire(timeout=DEADLINE) for _ in clients)
    assert [usage.output_tokens for usage in gateway.reported(Usage) if usage.cut] == [3] * len(clients)


def test_an_abandoned_reply_is_charged_for_the_thinking_that_it_had_time_for():
    reader = message_reader()
    reader.feed(STREAM_START)
    reader.abandon(60, max_tokens=32_000)
    assert reader.parts()[0].output == 6000


@pytest.mark.usefixtures("no_holding")
@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (reply(b"<html>" + b"Sign in. " * 10_000, headers=HTML), "it sent a web page (status 200)"),
        (reply(b"\x1f\x8b", headers={**HTML, "content-encoding": "gzip"}), "it sent a web page"),
        (reply(b"OK"), "it sent status 200 and no message"),
        (reply({"error": "Log in first."}), "it sent status 200: Log in first."),
        (reply(status=302), "it redirects (status 302)"),
        (reply(OTHER_STREAM, headers={"content-type": "text/event-stream"}), "its stream holds none"),
    ],
    ids=["page", "compressed page", "text", "error", "redirect", "another API's stream"],
)
def test_a_reply_that_is_no_models_is_free_and_named(gateway, answer, cause):
    gateway.serve_http(8000, answer)
    gateway.start("http://model.test:8000/typo")
    assert gateway.call().status == 502
    (failure,) = (report for report in gateway.reports if not isinstance(report, Flowing))
    assert f"http://model.test:8000/typo does not answer as the Messages API does: {cause}" in failure.message


def test_a_message_with_no_counts_is_delivered_and_estimated(gateway):
    gateway.serve_http(8000, reply({"type": "message", "content": []}))
    gateway.start()
    assert gateway.call().status == 200
    assert gateway.reported(Usage)[0].cut


def test_a_refusal_that_comes_before_the_request_is_read_is_passed_on(gateway):
    gateway.serve(8000, lambda upstream: upstream.head() and upstream.send(error(413)))
    gateway.start()
    assert [gateway.call(padding="x" * (16 << 20)).status for _ in range(2)] == [413, 413]
    assert gateway.reported(Usage) == []


def test_the_connection_to_the_upstream_is_kept_alive(gateway, monkeypatch):
    connect, remotes = gateway.network.connect, []

    async def recording(address, port):
        remotes.append(await connect(address, port))
        return remotes[-1]

    monkeypatch.setattr(gateway.network, "connect", recording)
    gateway.serve_http(8000, OK)
    gateway.start()
    gateway.call()
    connection = remotes[0].writer.get_extra_info("socket")
    assert connection.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 60


@pytest.mark.parametrize("label", ["text/plain", "application/json"])
def test_a_stream_under_another_content_type_is_charged_and_delivered_once(gateway, label):
    answer_in_turn(gateway, reply(STREAM_START + STREAM_END, 200, {"content-type": label}), OK)
    gateway.start()
    answer = gateway.call(stream=True)
    assert (answer.status, answer.body) == (200, STREAM_START + STREAM_END)
    assert [(type(report), report.cut) for report in gateway.reports] == [(Usage, False)]
