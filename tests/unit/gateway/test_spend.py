import socket
import threading
import time

import pytest

from ralph_sandbox.gateway.model import broker
from ralph_sandbox.gateway.model.broker import MAX_IN_FLIGHT
from ralph_sandbox.gateway.model.budget import HOUR, Budget
from ralph_sandbox.gateway.model.failures import MAX_WAIT
from ralph_sandbox.gateway.model.providers.anthropic import failures
from ralph_sandbox.gateway.protocol import Configure, ModelFailure, Paced, Released, Usage
from tests.support.gateway_harness import (
    DEADLINE,
    PRICES,
    STREAM_END,
    STREAM_HEAD,
    STREAM_START,
    chunk,
    event,
    message,
    reply,
    until,
)

OK = reply(message())
ONE_CALL = Usage("m", 1000, 100, 0, 0, pytest.approx(0.002))
PLAN = "anthropic-ratelimit-unified-"
TEXT = event("content_block_delta", delta={"text": "x" * 300})


def kinds(gateway):
    return [failure.kind for failure in gateway.reported(ModelFailure)]


def hanging_up_after(data):
    return lambda upstream: upstream.send(data) and "hang up"


@pytest.mark.parametrize(
    "answer", [OK, STREAM_HEAD + chunk(STREAM_START + STREAM_END) + chunk(b"")], ids=["plain", "streamed"]
)
def test_a_reply_is_metered_once(gateway, answer):
    gateway.serve_http(8000, answer)
    gateway.start()
    gateway.call()
    gateway.end_turn()
    assert gateway.reports == [ONE_CALL]


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({"cache_read_input_tokens": 10_000}, 0.003),
        ({"cache_creation_input_tokens": 4000}, 0.007),
        ({"cache_creation_input_tokens": 5000, "cache_creation": {"ephemeral_1h_input_tokens": 1000}}, 0.009),
        ({"server_tool_use": {"web_search_requests": 3}}, 0.032),
        ({"speed": "fast"}, 0.004),
        ({"inference_geo": "us"}, 0.0022),
    ],
)
def test_each_part_of_the_usage_is_charged(gateway, usage, cost):
    gateway.serve_http(8000, reply(message(**usage)))
    gateway.start()
    gateway.call()
    assert gateway.reported(Usage)[0].cost_usd == pytest.approx(cost)


def test_an_unknown_model_is_charged_and_flagged(gateway):
    gateway.serve_http(8000, reply({**message(), "model": "new"}))
    gateway.start()
    gateway.call(model="new")
    assert gateway.reports == [Usage("new", 1000, 100, 0, 0, pytest.approx(0.002), known_price=False)]


@pytest.mark.parametrize("ending", [b"", chunk(b"")], ids=["broken off", "ended early"])
def test_a_cut_stream_is_charged_for_its_prompt_and_what_it_wrote(gateway, ending):
    gateway.serve_http(8000, hanging_up_after(STREAM_HEAD + chunk(STREAM_START + TEXT) + ending))
    gateway.start()
    assert not gateway.send_call().rest().endswith(b"\r\n0\r\n\r\n")
    usage, failure = gateway.reports
    assert (usage, failure.kind) == (
        Usage("m", 1000, 100, 0, 0, pytest.approx(0.002), cut=True),
        "unreachable",
    )


def test_a_call_is_charged_before_the_client_can_read_its_last_event(gateway):
    gateway.serve_http(8000, STREAM_HEAD + chunk(STREAM_START + STREAM_END))  # and the stream stays open
    gateway.start()
    client = gateway.send_call()
    assert (client.head().status, client.chunk()) == (200, STREAM_START + STREAM_END)
    assert gateway.reports == [ONE_CALL]


def test_hanging_up_does_not_dodge_the_final_count(gateway):
    left = threading.Event()

    def stream(upstream):
        upstream.send(STREAM_HEAD + chunk(STREAM_START))
        left.wait(DEADLINE)
        upstream.send(chunk(event("ping")) * 3 + chunk(STREAM_END) + chunk(b""))

    gateway.serve_http(8000, stream)
    gateway.start()
    client = gateway.send_call()
    client.head()
    client.close()
    left.set()
    until(lambda: gateway.reports)
    assert gateway.reports == [ONE_CALL]


def test_a_call_still_unanswered_at_the_end_of_the_turn_is_estimated(gateway):
    gateway.serve_http(8000, lambda upstream: upstream.rest())
    gateway.start()
    gateway.send_call(padding="x" * 3000)
    until(lambda: gateway.requests)
    gateway.end_turn()
    (usage,) = gateway.reports
    assert usage.cut
    assert usage.input_tokens == pytest.approx(1000, rel=0.05)


def test_a_reply_that_cannot_be_metered_is_withheld_and_still_charged(gateway):
    gateway.serve_http(8000, reply(b"\x1f\x8b", headers={"content-encoding": "gzip"}))
    gateway.start()
    assert gateway.call().status == 502
    assert gateway.reported(Usage)[0].cost_usd > 0


@pytest.mark.parametrize(
    ("limits", "kind"),
    [
        ({"max_cost_usd": 1, "spent_usd": 0.997}, "max_cost"),
        ({"max_tokens": 3200, "spent_tokens": 1000}, "max_tokens"),
    ],
)
def test_a_cap_stops_calls_in_the_middle_of_a_turn_and_in_the_next(gateway, limits, kind):
    gateway.serve_http(8000, OK)
    gateway.start(**limits)
    assert [gateway.call().status for _ in range(3)] == [200, 200, 402]
    gateway.begin_turn()
    assert gateway.call().status == 402
    assert (len(gateway.requests), kinds(gateway)) == (2, [kind, kind])


def test_a_cap_is_overshot_by_the_calls_in_flight_at_most(gateway):
    go = threading.Event()
    gateway.serve_http(8000, lambda upstream: go.wait(DEADLINE) and upstream.send(OK))
    gateway.start(max_cost_usd=0.001)
    clients = [gateway.send_call() for _ in range(MAX_IN_FLIGHT + 5)]
    until(lambda: len(gateway.requests) >= MAX_IN_FLIGHT)
    assert gateway.call(headers={}).status == 401  # by now the gateway has seen all of the others
    go.set()
    assert sorted(client.read().status for client in clients) == [200] * MAX_IN_FLIGHT + [402] * 5


def test_a_waiting_call_whose_client_has_left_is_never_sent(gateway, monkeypatch):
    monkeypatch.setattr(broker, "MAX_IN_FLIGHT", 1)
    go = threading.Event()
    gateway.serve_http(8000, lambda upstream: go.wait(DEADLINE) and upstream.send(OK))
    gateway.start()
    gateway.send_call()
    until(lambda: gateway.requests)
    abandoned = gateway.send_call()
    abandoned.sock.shutdown(socket.SHUT_WR)
    assert gateway.call(headers={}).status == 401  # by now the gateway has seen that
    go.set()
    assert (abandoned.rest(), len(gateway.requests)) == (b"", 1)


def test_a_prompt_past_max_context_is_the_turns_last(gateway):
    answers = iter([OK, reply(message(cache_read_input_tokens=1)), OK, OK])
    gateway.serve_http(8000, lambda upstream: upstream.send(next(answers)))
    gateway.start()
    gateway.begin_turn(max_context=1000)
    assert [gateway.call().status for _ in range(3)] == [200, 200, 402]
    gateway.begin_turn(max_context=1000)
    assert [gateway.call().status for _ in range(2)] == [200, 200]
    assert kinds(gateway) == ["max_context"]


def test_a_call_past_the_hourly_limit_is_held_and_announced(gateway):
    gateway.serve_http(8000, OK)
    gateway.start(max_calls_per_hour=2, recent_calls=[600])
    assert gateway.call().status == 200
    gateway.send_call()
    until(lambda: gateway.reported(Paced))
    gateway.end_turn()
    assert gateway.reports == [ONE_CALL, Paced(pytest.approx(3000, abs=60)), Released()]
    assert len(gateway.requests) == 1


def test_a_held_call_goes_when_its_time_comes(gateway):
    gateway.serve_http(8000, OK)
    began = time.monotonic()
    gateway.start(max_calls_per_hour=1, recent_calls=[HOUR - 0.05])
    assert gateway.call().status == 200
    assert time.monotonic() >= began + 0.05


def test_the_hourly_window_slides():
    budget = Budget(Configure("", "api_key", "", prices=PRICES, max_calls_per_hour=2), now=0)
    for now in (0, 100):
        assert budget.delay(now) == 0
        budget.count_call(now)
    assert (budget.delay(200), budget.delay(HOUR)) == (HOUR - 200, 0)
    budget.count_call(HOUR)
    assert budget.delay(HOUR) == 100


@pytest.mark.parametrize(
    "headers", [{"status": "rejected", "overage-status": "allowed_warning"}, {"overage-in-use": "true"}]
)
def test_overage_pauses_calls_until_the_controller_has_waited(gateway, headers):
    headers = {PLAN + name: value for name, value in {**headers, "reset": time.time() + 600}.items()}
    gateway.serve_http(8000, reply(message(), headers=headers))
    gateway.start()
    assert gateway.call().status == 200
    gateway.begin_turn()
    assert gateway.call().status == gateway.call().status == 402
    assert (kinds(gateway)[0], gateway.reported(ModelFailure)[0].retry_after) == (
        "overage",
        pytest.approx(600, abs=60),
    )
    gateway.begin_turn()
    assert gateway.call().status == 200
    gateway.start(allow_overage=True)
    assert gateway.call().status == gateway.call().status == 200


def test_overage_that_is_only_on_offer_is_no_failure():
    assert failures.overage({f"{PLAN}status": "allowed", f"{PLAN}overage-status": "allowed"}, 0) is None


@pytest.mark.usefixtures("no_holding")
def test_the_upstreams_error_is_passed_on_reported_and_free(gateway):
    gateway.serve_http(8000, reply({"error": {"message": "Slow down."}}, 429, {"retry-after": 7}))
    gateway.start()
    answer = gateway.call()
    assert (answer.status, answer.headers["retry-after"]) == (429, "7")
    assert gateway.reports == [ModelFailure("rate_limit", "Slow down.", 429, 7, "m")]


def test_an_error_inside_a_stream_follows_its_usage(gateway):
    error = event("error", error={"type": "overloaded_error", "message": "Overloaded"})
    gateway.serve_http(8000, STREAM_HEAD + chunk(STREAM_START + error) + chunk(b""))
    gateway.start()
    assert gateway.call().body.endswith(error)
    usage, failure = gateway.reports
    assert (usage.cut, failure) == (True, ModelFailure("server_error", "Overloaded", 529, model="m"))


@pytest.mark.usefixtures("no_holding")
def test_a_lost_connection_is_reported_and_free(gateway):
    gateway.start()
    assert gateway.call().status == 502
    gateway.serve_http(8000, hanging_up_after(b""))
    assert gateway.call().status == 502
    assert (kinds(gateway), gateway.reported(Usage)) == (["unreachable"] * 2, [])


@pytest.mark.parametrize(
    ("status", "headers", "said", "kind", "wait"),
    [
        (401, {}, "invalid x-api-key", "rejected_key", None),
        (400, {}, "This organization has been disabled.", "rejected_key", None),
        (400, {}, "Your credit balance is too low to access the API.", "no_credit", None),
        (400, {}, "You have reached your specified API usage limits.", "no_credit", None),
        (402, {}, "", "no_credit", None),
        (400, {}, "unknown field: 'credit balance is too low'", "bad_request", None),
        (429, {f"{PLAN}status": "rejected", f"{PLAN}reset": "1900"}, "", "usage_limit", 900),
        (429, {f"{PLAN}status": "rejected", f"{PLAN}reset": "soon"}, "", "usage_limit", None),
        (429, {f"{PLAN}status": "allowed", "retry-after": "nan"}, "", "rate_limit", None),
        (503, {"retry-after": "Thu, 01 Jan 1970 00:20:00 GMT"}, "", "server_error", 200),
        (529, {"retry-after": "inf"}, "", "server_error", MAX_WAIT),
    ],
)
def test_a_reply_is_classified(status, headers, said, kind, wait):
    failure = failures.from_reply(status, headers, {"error": {"message": said}}, now=1000)
    assert (failure.kind, failure.retry_after) == (kind, wait)


def test_the_bytes_of_every_attempt_are_reported_with_the_model_s_address(gateway):
    answers, bodies = (
        [OK, reply(b"No.", 400)],
        [b'{"model": "m", "messages": []}' + b" " * n for n in (500, 7)],
    )
    gateway.serve_http(8000, lambda upstream: upstream.send(answers.pop(0)))
    gateway.start()
    assert [gateway.call(body).status for body in bodies] == [200, 400]
    gateway.end_turn()
    reports = gateway.model_traffic
    assert {(report.host, report.port) for report in reports} == {("model.test", 8000)}
    assert sum(report.sent for report in reports) == sum(len(each.body) for each in gateway.requests)
    assert sum(report.received for report in reports) == len(OK.partition(b"\r\n\r\n")[2]) + len(b"No.")
