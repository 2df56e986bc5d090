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
from tests.support.gateway_rig import (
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


def kinds(rig):
    return [failure.kind for failure in rig.reported(ModelFailure)]


def hanging_up_after(data):
    return lambda upstream: upstream.send(data) and "hang up"


@pytest.mark.parametrize(
    "answer", [OK, STREAM_HEAD + chunk(STREAM_START + STREAM_END) + chunk(b"")], ids=["plain", "streamed"]
)
def test_a_reply_is_metered_once(rig, answer):
    rig.serve_http(8000, answer)
    rig.start()
    rig.call()
    rig.end_turn()
    assert rig.reports == [ONE_CALL]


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
def test_each_part_of_the_usage_is_charged(rig, usage, cost):
    rig.serve_http(8000, reply(message(**usage)))
    rig.start()
    rig.call()
    assert rig.reported(Usage)[0].cost_usd == pytest.approx(cost)


def test_an_unknown_model_is_charged_and_flagged(rig):
    rig.serve_http(8000, reply({**message(), "model": "new"}))
    rig.start()
    rig.call(model="new")
    assert rig.reports == [Usage("new", 1000, 100, 0, 0, pytest.approx(0.002), known_price=False)]


@pytest.mark.parametrize("ending", [b"", chunk(b"")], ids=["broken off", "ended early"])
def test_a_cut_stream_is_charged_for_its_prompt_and_what_it_wrote(rig, ending):
    rig.serve_http(8000, hanging_up_after(STREAM_HEAD + chunk(STREAM_START + TEXT) + ending))
    rig.start()
    assert not rig.send_call().rest().endswith(b"\r\n0\r\n\r\n")
    usage, failure = rig.reports
    assert (usage, failure.kind) == (
        Usage("m", 1000, 100, 0, 0, pytest.approx(0.002), cut=True),
        "unreachable",
    )


def test_a_call_is_charged_before_the_client_can_read_its_last_event(rig):
    rig.serve_http(8000, STREAM_HEAD + chunk(STREAM_START + STREAM_END))  # and the stream stays open
    rig.start()
    client = rig.send_call()
    assert (client.head().status, client.chunk()) == (200, STREAM_START + STREAM_END)
    assert rig.reports == [ONE_CALL]


def test_hanging_up_does_not_dodge_the_final_count(rig):
    left = threading.Event()

    def stream(upstream):
        upstream.send(STREAM_HEAD + chunk(STREAM_START))
        left.wait(DEADLINE)
        upstream.send(chunk(event("ping")) * 3 + chunk(STREAM_END) + chunk(b""))

    rig.serve_http(8000, stream)
    rig.start()
    client = rig.send_call()
    client.head()
    client.close()
    left.set()
    until(lambda: rig.reports)
    assert rig.reports == [ONE_CALL]


def test_a_call_still_unanswered_at_the_end_of_the_turn_is_estimated(rig):
    rig.serve_http(8000, lambda upstream: upstream.rest())
    rig.start()
    rig.send_call(padding="x" * 3000)
    until(lambda: rig.requests)
    rig.end_turn()
    (usage,) = rig.reports
    assert usage.cut
    assert usage.input_tokens == pytest.approx(1000, rel=0.05)


def test_a_reply_that_cannot_be_metered_is_withheld_and_still_charged(rig):
    rig.serve_http(8000, reply(b"\x1f\x8b", headers={"content-encoding": "gzip"}))
    rig.start()
    assert rig.call().status == 502
    assert rig.reported(Usage)[0].cost_usd > 0


@pytest.mark.parametrize(
    ("limits", "kind"),
    [
        ({"max_cost_usd": 1, "spent_usd": 0.997}, "max_cost"),
        ({"max_tokens": 3200, "spent_tokens": 1000}, "max_tokens"),
    ],
)
def test_a_cap_stops_calls_in_the_middle_of_a_turn_and_in_the_next(rig, limits, kind):
    rig.serve_http(8000, OK)
    rig.start(**limits)
    assert [rig.call().status for _ in range(3)] == [200, 200, 402]
    rig.begin_turn()
    assert rig.call().status == 402
    assert (len(rig.requests), kinds(rig)) == (2, [kind, kind])


def test_a_cap_is_overshot_by_the_calls_in_flight_at_most(rig):
    go = threading.Event()
    rig.serve_http(8000, lambda upstream: go.wait(DEADLINE) and upstream.send(OK))
    rig.start(max_cost_usd=0.001)
    clients = [rig.send_call() for _ in range(MAX_IN_FLIGHT + 5)]
    until(lambda: len(rig.requests) >= MAX_IN_FLIGHT)
    assert rig.call(headers={}).status == 401  # by now the gateway has seen all of the others
    go.set()
    assert sorted(client.read().status for client in clients) == [200] * MAX_IN_FLIGHT + [402] * 5


def test_a_waiting_call_whose_client_has_left_is_never_sent(rig, monkeypatch):
    monkeypatch.setattr(broker, "MAX_IN_FLIGHT", 1)
    go = threading.Event()
    rig.serve_http(8000, lambda upstream: go.wait(DEADLINE) and upstream.send(OK))
    rig.start()
    rig.send_call()
    until(lambda: rig.requests)
    abandoned = rig.send_call()
    abandoned.sock.shutdown(socket.SHUT_WR)
    assert rig.call(headers={}).status == 401  # by now the gateway has seen that
    go.set()
    assert (abandoned.rest(), len(rig.requests)) == (b"", 1)


def test_a_prompt_past_max_context_is_the_turns_last(rig):
    answers = iter([OK, reply(message(cache_read_input_tokens=1)), OK, OK])
    rig.serve_http(8000, lambda upstream: upstream.send(next(answers)))
    rig.start()
    rig.begin_turn(max_context=1000)
    assert [rig.call().status for _ in range(3)] == [200, 200, 402]
    rig.begin_turn(max_context=1000)
    assert [rig.call().status for _ in range(2)] == [200, 200]
    assert kinds(rig) == ["max_context"]


def test_a_call_past_the_hourly_limit_is_held_and_announced(rig):
    rig.serve_http(8000, OK)
    rig.start(max_calls_per_hour=2, recent_calls=[600])
    assert rig.call().status == 200
    rig.send_call()
    until(lambda: rig.reported(Paced))
    rig.end_turn()
    assert rig.reports == [ONE_CALL, Paced(pytest.approx(3000, abs=60)), Released()]
    assert len(rig.requests) == 1


def test_a_held_call_goes_when_its_time_comes(rig):
    rig.serve_http(8000, OK)
    began = time.monotonic()
    rig.start(max_calls_per_hour=1, recent_calls=[HOUR - 0.05])
    assert rig.call().status == 200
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
def test_overage_pauses_calls_until_the_controller_has_waited(rig, headers):
    headers = {PLAN + name: value for name, value in {**headers, "reset": time.time() + 600}.items()}
    rig.serve_http(8000, reply(message(), headers=headers))
    rig.start()
    assert rig.call().status == 200
    rig.begin_turn()
    assert rig.call().status == rig.call().status == 402
    assert (kinds(rig)[0], rig.reported(ModelFailure)[0].retry_after) == (
        "overage",
        pytest.approx(600, abs=60),
    )
    rig.begin_turn()
    assert rig.call().status == 200
    rig.start(allow_overage=True)
    assert rig.call().status == rig.call().status == 200


def test_overage_that_is_only_on_offer_is_no_failure():
    assert failures.overage({f"{PLAN}status": "allowed", f"{PLAN}overage-status": "allowed"}, 0) is None


@pytest.mark.usefixtures("no_holding")
def test_the_upstreams_error_is_passed_on_reported_and_free(rig):
    rig.serve_http(8000, reply({"error": {"message": "Slow down."}}, 429, {"retry-after": 7}))
    rig.start()
    answer = rig.call()
    assert (answer.status, answer.headers["retry-after"]) == (429, "7")
    assert rig.reports == [ModelFailure("rate_limit", "Slow down.", 429, 7, "m")]


def test_an_error_inside_a_stream_follows_its_usage(rig):
    error = event("error", error={"type": "overloaded_error", "message": "Overloaded"})
    rig.serve_http(8000, STREAM_HEAD + chunk(STREAM_START + error) + chunk(b""))
    rig.start()
    assert rig.call().body.endswith(error)
    usage, failure = rig.reports
    assert (usage.cut, failure) == (True, ModelFailure("server_error", "Overloaded", 529, model="m"))


@pytest.mark.usefixtures("no_holding")
def test_a_lost_connection_is_reported_and_free(rig):
    rig.start()
    assert rig.call().status == 502
    rig.serve_http(8000, hanging_up_after(b""))
    assert rig.call().status == 502
    assert (kinds(rig), rig.reported(Usage)) == (["unreachable"] * 2, [])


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
