"""When the gateway passes a failure on, Claude Code must give up soon, so that the loop does the waiting."""

import pytest

from ralph_sandbox.agents.protocol import AgentResult
from ralph_sandbox.demo.script import Bash, Cut, Fail, Say, Tokens, low_credit, usage_limit
from ralph_sandbox.gateway.protocol import Held, ModelFailure, Usage


@pytest.mark.parametrize(
    ("failure", "kind", "most_calls"),
    [
        (Fail(500, retry=False), "server_error", 3),
        (Fail(529, retry=False), "server_error", 3),
        (Fail(429, retry_after=7200), "rate_limit", 1),
        (low_credit(), "no_credit", 1),
        (Fail(404), "bad_request", 2),
    ],
    ids=["500", "529", "429", "credit", "404"],
)
def test_a_failing_service_ends_the_turn_after_few_calls_and_on_one_model(play, failure, kind, most_calls):
    played = play(failure, model="opus")
    assert not played.result.ok
    assert played.of(ModelFailure)[-1].kind == kind
    assert len(played.requests) <= most_calls
    assert len({request.body["model"] for request in played.requests}) == 1


def test_a_hiccup_and_a_cut_stream_are_retried_and_metered(play):
    played = play(Fail(500), Cut(), Say("ok"))
    assert played.result == AgentResult(True, "ok")
    assert [held.status for held in played.of(Held)] == [500]
    assert [usage.cut for usage in played.of(Usage)] == [True, False]


def test_a_spent_budget_ends_the_turn_at_the_next_call_with_a_bearer_token_too(new_stage):
    with new_stage(max_cost_usd=0.01, credential_kind="auth_token") as play:
        played = play(Bash("true", usage=Tokens(output=5_000)), Say("never"))
    assert not played.result.ok
    assert [trouble.kind for trouble in played.of(ModelFailure)] == ["max_cost"]
    assert len(played.requests) == 1


def test_a_subscriptions_limit_ends_the_turn_at_once(new_stage):
    with new_stage(credential_kind="oauth") as play:
        played = play(Bash("true"), usage_limit(7200))
    assert not played.result.ok
    assert "oauth" in played.requests[0].headers["anthropic-beta"]
    assert [trouble.kind for trouble in played.of(ModelFailure)] == ["usage_limit"]
