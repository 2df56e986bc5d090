"""`doctor --live`: one small call through the real CLI and the real gateway."""

import json

import pytest

from ralph_sandbox.demo.script import Fail, Say, Tokens, Tool


def test_it_makes_one_small_call_and_both_prices_agree(ralph, script):
    model = script([Say("OK", usage=Tokens(input=300, output=5, cache_write=100))])
    done = ralph("doctor", "--live", "--json", env={"ANTHROPIC_CUSTOM_HEADERS": "X-Team: canary"})
    check = done.json["checks"][-1]
    assert (done.code, check["name"], check["status"]) == (0, "model", "ok"), check
    facts = check["facts"]
    assert (facts["answered_by"], facts["input_tokens"], facts["output_tokens"]) == (
        "claude-opus-5-6",
        300,
        5,
    )
    assert facts["cost_usd"] == facts["cli_cost_usd"] == pytest.approx((300 * 4 + 5 * 20 + 100 * 5) / 1e6)
    (request,) = model.requests
    assert len(json.dumps(request.body)) < 3000
    assert (request.headers["x-team"], "canary" in done.stdout) == ("canary", False)


def test_a_model_that_wants_to_go_on_gets_no_second_call(ralph, script):
    model = script([Tool("Bash", {"command": "true"}), Say("OK")])
    done = ralph("doctor", "--live", "--model", "acme/large")
    assert (done.code, len(model.requests)) == (0, 1), done.stdout
    assert "acme/large answered" in done.stdout
    assert "No price is known" in done.stdout


def test_it_does_not_sit_out_an_outage(ralph, script):
    model = script([Fail(529, "Overloaded", retry_after=600), Say("OK")])
    done = ralph("doctor", "--live")
    assert (done.code, len(model.requests)) == (1, 1)
    assert "is overloaded or failing (status 529): Overloaded" in done.stdout


def test_a_reviewer_with_a_service_of_its_own_gets_a_call_too(ralph, repo, script, openai_script):
    claude, codex = script([Say("OK")]), openai_script([Say("OK")], [Fail(401, "Incorrect API key.")])
    env = {"RALPH_REVIEW": "true", "RALPH_REVIEW_AGENT": "codex"}
    checks = ralph("doctor", "--live", "--json", env=env).json["checks"][-2:]
    assert [(check["name"], check["status"]) for check in checks] == [("model", "ok"), ("reviewer", "ok")], (
        checks
    )
    assert (len(claude.requests), len(codex.requests), checks[1]["facts"]["cost_usd"] > 0) == (1, 1, True)
    assert "rejected OPENAI_API_KEY" in ralph("doctor", "--live", "--agent", "codex").stdout
