"""Calls that the API serves in several steps. The shapes are those of the `anthropic` package's types."""

import pytest

from ralph_sandbox.gateway.model.budget import Budget
from ralph_sandbox.gateway.model.pricing import Prices
from ralph_sandbox.gateway.model.provider import Route, VettedCall
from ralph_sandbox.gateway.protocol import Configure
from tests.support.gateway_harness import PRICES, STREAM_START, event, message_reader

DEAR = {"dear": {name: 10 * price for name, price in PRICES["m"].items()}}
TOTALS = {"input_tokens": 1000, "output_tokens": 100}  # $0.002 on the model m


def step(kind, **fields):
    return {"type": kind, **TOTALS, **fields}


def charged(steps, max_context=None, **usage):
    budget = Budget(Configure("", "api_key", "", prices=PRICES | DEAR), 0)
    budget.begin_turn(max_context)
    reader = message_reader()
    reader.feed(STREAM_START + event("message_delta", usage={**TOTALS, "iterations": steps, **usage}))
    call = VettedCall(Route(b"/", billed=True), "m", stream=True, max_tokens=None)
    return budget.charge(call, reader, Prices(PRICES | DEAR)), budget.refusal(0)


@pytest.mark.parametrize(
    ("steps", "usage", "cost"),
    [
        ([step("message")], {}, 0.002),
        ([step("compaction"), step("message")], {}, 0.004),
        ([step("compaction"), step("message")], {"inference_geo": "us"}, 0.0044),
        ([step("message"), step("a_new_kind", model="dear")], {}, 0.022),
        ([step("message", model="m"), step("fallback_message", model="dear")], {}, 0.022),
        ([step("fallback_message")], {"server_tool_use": {"web_search_requests": 1}}, 0.012),
    ],
    ids=["one step", "compaction", "in the US", "unknown step", "fallback", "fallback that searched"],
)
def test_each_step_is_charged_once_at_its_own_models_price(steps, usage, cost):
    assert charged(steps, **usage)[0].cost_usd == pytest.approx(cost)


def test_the_context_is_the_last_prompt_and_not_the_sum_of_a_tool_loop():
    steps = [step("message", input_tokens=400), step("message", input_tokens=600)]
    assert charged(steps, max_context=600)[1] is None
    assert charged(steps, max_context=599)[1].kind == "max_context"
