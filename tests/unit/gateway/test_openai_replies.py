"""What the replies of the Responses API cost, and what its failures mean."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ralph_sandbox.gateway.model import call as call_module
from ralph_sandbox.gateway.model import holding
from ralph_sandbox.gateway.model.providers.openai import failures
from ralph_sandbox.gateway.model.providers.openai.reader import ResponseReader
from ralph_sandbox.gateway.protocol import Held, ModelFailure, Usage
from tests.support.gateway_harness import KEY, STREAM_HEAD, chunk, event, redactor, reply, until
from tests.support.responses_wire import CREATED, DELTA, RESPONSE, USAGE, call, ending, stream, use_openai

SEARCH = {"type": "web_search_call"}


def error(status, code, message="No.", **headers):
    return reply({"error": {"message": message, "type": "an_error", "code": code}}, status, headers)


def failed(code, message="No.", usage=None):
    return ending("failed", error={"code": code, "message": message}, usage=usage)


@pytest.mark.parametrize("how", ["completed", "incomplete", "whole", "mislabelled"])
def test_cached_and_reasoning_tokens_are_parts_of_the_totals(gateway, how):
    details = {"cached_tokens": 600, "cache_write_tokens": 300}
    usage = {**USAGE, "input_tokens_details": details, "output_tokens_details": {"reasoning_tokens": 90}}
    events = CREATED + DELTA + ending("incomplete" if how == "incomplete" else "completed", usage=usage)
    answers = {"whole": reply({**RESPONSE, "usage": usage}), "mislabelled": reply(events)}
    use_openai(gateway, answers.get(how, stream(events)))
    assert call(gateway).status == 200
    assert gateway.reports == [Usage("m", 100, 100, 600, 300, pytest.approx((100 + 1000 + 60 + 375) / 1e6))]


@pytest.mark.parametrize("bad", [None, 0, -5, "12", True, [3], {}, float("nan")])
def test_usage_that_cannot_be_read_is_estimated(gateway, bad):
    usages = (bad, dict.fromkeys(USAGE, bad), {**USAGE, "input_tokens": bad}, {**USAGE, "output_tokens": bad})
    whole = reply({"object": "response", "output": ["x" * 300], "usage": bad})
    use_openai(gateway, *(stream(CREATED, DELTA, ending(usage=usage)) for usage in usages), whole)
    for _ in range(5):
        assert call(gateway, input="x" * 3000).status == 200
    charges = gateway.reported(Usage)
    assert [(each.input_tokens >= 1000, each.output_tokens >= 100) for each in charges] == [(True, True)] * 5


def test_cached_counts_beyond_the_prompt_earn_no_discount(gateway):
    use_openai(gateway, stream(ending(usage={**USAGE, "input_tokens_details": {"cached_tokens": 5000}})))
    call(gateway)
    assert gateway.reports == [Usage("m", 1000, 100, 0, 0, pytest.approx(0.002))]


def test_a_dearer_tier_of_the_account_and_each_search_are_charged(gateway):
    done = event("response.output_item.done", item=SEARCH)
    searches = stream(done, done, ending()), stream(done, ending(output=[SEARCH]))
    use_openai(gateway, stream(ending(service_tier="priority")), *searches)
    for _ in range(3):
        call(gateway)
    assert [usage.cost_usd for usage in gateway.reported(Usage)] == pytest.approx([0.004, 0.022, 0.012])


@pytest.mark.parametrize("end", [b"", failed("server_error"), event("error", code="server_error")])
def test_a_reply_that_breaks_off_or_fails_after_content_is_charged_and_not_repeated(gateway, end):
    use_openai(gateway, stream(CREATED, DELTA, end))
    call(gateway, input="x" * 3000)
    until(lambda: gateway.reported(ModelFailure), "the failure")
    (usage,) = gateway.reported(Usage)
    assert (usage.input_tokens >= 1000, usage.output_tokens, usage.cut) == (True, 100, True)
    assert len(gateway.requests) == 1


def test_hidden_reasoning_counts_towards_an_estimate(gateway):
    item = {"type": "reasoning", "encrypted_content": "x" * 9000}
    use_openai(gateway, stream(event("response.output_item.done", item=item), DELTA, ending(usage=None)))
    call(gateway)
    assert gateway.reported(Usage)[0].output_tokens >= 3100


@pytest.mark.parametrize(
    ("first", "kind"),
    [
        (error(429, "rate_limit_exceeded"), "rate_limit"),
        (error(503, None), "server_error"),
        (reply(b"<html>", 502, {"content-type": "text/html"}), "unreachable"),
        (stream(event("message_start")), "unreachable"),
        (stream(CREATED, event("keepalive"), failed("rate_limit_exceeded")), "rate_limit"),
        (stream(CREATED, event("error", error={"code": "server_is_overloaded"})), "server_error"),
        (stream(CREATED, event("error", code=None, message="Oh.")), "server_error"),
    ],
)
def test_throttling_and_outages_are_held_for_free_and_unseen(gateway, monkeypatch, first, kind):
    monkeypatch.setattr(holding, "FIRST_DELAY", 0.01)
    use_openai(gateway, first, stream(CREATED, ending()))
    assert call(gateway, stream=True).body == CREATED + ending()
    assert ([held.kind for held in gateway.reported(Held)], len(gateway.reported(Usage))) == ([kind], 1)


@pytest.mark.parametrize(
    ("answer", "kind", "status"),
    [
        (error(429, "insufficient_quota"), "no_credit", 429),
        (error(429, "project_spend_limit_exceeded"), "no_credit", 429),
        (error(400, "billing_hard_limit_reached"), "no_credit", 400),
        (stream(CREATED, failed("insufficient_quota")), "no_credit", 400),
        (error(429, "rate_limit_exceeded", "Request too large for m"), "bad_request", 429),
        (error(401, "invalid_api_key"), "rejected_key", 401),
        (error(400, "model_not_found"), "bad_request", 404),
        (error(400, None, "Invalid value: insufficient_quota"), "bad_request", 400),
        (stream(CREATED, failed("context_length_exceeded")), "bad_request", 400),
    ],
)
def test_a_failure_that_waiting_cannot_cure_is_reported_at_once(gateway, answer, kind, status):
    use_openai(gateway, answer, reply(RESPONSE))
    call(gateway)
    assert [(type(each), each.kind, each.status) for each in gateway.reports] == [
        (ModelFailure, kind, status)
    ]


def test_retry_after_is_reported(gateway, no_holding):
    use_openai(gateway, error(429, "rate_limit_exceeded", **{"retry-after": "70"}))
    assert (call(gateway).status, gateway.reported(ModelFailure)[0].retry_after) == (429, 70)


def test_a_failed_response_with_counts_is_charged(gateway):
    use_openai(gateway, stream(CREATED, failed("invalid_prompt", usage=USAGE)))
    call(gateway)
    assert [usage.cost_usd for usage in gateway.reported(Usage)] == [pytest.approx(0.002)]


def test_past_the_cap_a_call_gets_the_status_at_which_codex_stops(gateway):
    use_openai(gateway, stream(ending()), max_cost_usd=0.001)
    first, second = call(gateway), call(gateway)
    assert (first.status, second.status, len(gateway.requests)) == (200, 400, 1)
    assert "--max-cost" in json.loads(second.body)["error"]["message"]


@pytest.mark.parametrize(
    "answer",
    [
        error(401, "invalid_api_key", f"Incorrect API key: {KEY}"),
        reply({**RESPONSE, "output": [KEY]}),
        stream(CREATED, failed("invalid_prompt", KEY)),
        stream(event("response.output_text.delta", delta=KEY), ending()),
    ],
)
def test_a_reply_that_quotes_the_key_loses_it(gateway, answer):
    use_openai(gateway, answer)
    text = call(gateway).text
    assert ("[redacted]" in text, KEY in text + repr(gateway.reports)) == (True, False)


def test_an_endless_line_is_cut_and_charged(gateway, monkeypatch):
    monkeypatch.setattr(call_module, "MAX_REPLY", 1000)
    use_openai(gateway, STREAM_HEAD + chunk(CREATED + b"data: " + b"x" * 2000))
    assert call(gateway).status == 502
    assert gateway.reported(Usage)[0].cost_usd > 0


seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
KINDS = st.sampled_from(["error", *(f"response.{end}" for end in ("failed", "created", "output_item.done"))])
KEYS = st.sampled_from([
    "response", "usage", "input_tokens", "output_tokens", "input_tokens_details", "cached_tokens", "error",
    "code", "type", "message", "model", "service_tier", "output", "item", "delta",
])  # fmt: skip
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | KINDS
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)
OBJECTS = st.dictionaries(KEYS, VALUES, max_size=4)
COUNTS = st.fixed_dictionaries(
    {
        **dict.fromkeys(USAGE, SCALARS),
        "input_tokens_details": st.fixed_dictionaries(
            {"cached_tokens": SCALARS, "cache_write_tokens": SCALARS}
        ),
    }
)


@seeded
@given(st.lists(st.tuples(KINDS, OBJECTS), max_size=3), COUNTS | VALUES, st.binary(max_size=20))
def test_no_stream_crashes_the_reader_or_completes_for_free(events, usage, noise):
    reader = ResponseReader(0, redactor())
    for kind, fields in events:
        reader.feed(event(kind, **fields))
    reader.feed(b"data: " + noise + b"\n" + ending(usage=usage))
    (part,) = reader.parts()
    assert (reader.complete, part.prompt > 0, part.output > 0) == (True, True, True)
    assert min(part.input, part.cache_read, part.cache_write) >= 0


@seeded
@given(st.lists(st.integers(0, 700), max_size=6), st.sampled_from([b"\n", b"\r\n"]))
def test_how_a_stream_is_split_changes_neither_its_counts_nor_its_redaction(cuts, newline):
    data = (CREATED + event("response.output_text.delta", delta=KEY * 9) + ending()).replace(b"\n", newline)
    reader, edges = ResponseReader(0, redactor()), [0, *sorted(cuts), len(data)]
    passed = b"".join(reader.feed(data[edges[at] : edges[at + 1]]) for at in range(len(edges) - 1))
    assert passed + reader.finish() == data.replace(KEY.encode(), b"[redacted]")
    assert (reader.totals().input, reader.totals().output) == (1000, 100)


@seeded
@given(st.integers(400, 599), OBJECTS)
def test_an_error_of_any_shape_gets_a_short_message(status, fields):
    for failure in (failures.from_reply(status, {}, fields, 0), failures.from_stream(fields)):
        assert 0 < len(failure.message) <= 500
