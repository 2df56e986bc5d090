"""The short forms of tests/long, and failures that waiting does not cure."""

import socket

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Delegate, Fail, Say, Tool, overloaded, usage_limit
from tests.support.command import ever_longer
from tests.support.outages import DONE, REMEMBER, survives

SUBSCRIPTION = "CLAUDE_CODE_OAUTH_TOKEN"


def test_an_outage_a_slow_reply_and_pings_cost_time_and_not_the_conversation(ralph, script):
    for idle in ever_longer(3):
        spell = idle + 1
        write = Tool("Write", {"file_path": "/workspace/large.txt", "content": "text"}, pings=spell)
        slow = Say("word " * 4 * spell + f"\n{DONE.text}", pace=0.25)
        model = script([REMEMBER, overloaded(2), Fail(429, retry_after=spell), write, slow])
        try:
            done = survives(ralph, model, "--idle-timeout", f"{idle}s", "--max-time", "5m", calls=3)
            break
        except AssertionError:
            if len(model.requests) > 1:  # or else the agent was only slow to start
                raise
    assert "the model service is failing or overloaded (Overloaded)" in done.stderr
    assert model.requests[-2].clock - model.requests[-3].clock >= spell
    assert ralph.events(ev.Continued)


def test_a_held_call_shows_hears_a_cancel_and_the_time_limit_and_uses_no_iteration(ralph, script):
    script([REMEMBER, Fail(429, retry_after=1800)])
    started = ralph.start("run", "Work.", "--json")
    (wait,) = ralph.until(ev.Waiting)
    assert wait.until - wait.at == pytest.approx(1800, abs=60)
    assert ralph("status", "--json").json["waiting_until"]
    assert ralph("cancel").code == 0
    cancelled = started.wait().json
    assert (cancelled["outcome"], cancelled["iterations"]) == ("cancelled", 0)

    summary = ralph("resume", "--max-time", "20m", "--json").json
    assert (summary["outcome"], summary["iterations"]) == ("max_time", 0)
    assert "would outlast the time limit" in summary["reason"]


def test_a_refusal_of_a_subagents_model_fails_only_that_call(ralph, script):
    helpers = [Delegate(f"Help, {name}.", [Say("Never.")], name) for name in ("haiku", "opus")]
    refuse = {"*haiku*": Fail(403, "Not for this key."), "*opus*": usage_limit(71 * 3600)}
    model = script([REMEMBER, *helpers, DONE], refuse=refuse, variable=SUBSCRIPTION)
    warnings = " ".join(survives(ralph, model, calls=4).json["warnings"])
    assert "refused a call to claude-haiku" in warnings
    assert "refused a call to claude-opus" in warnings
    assert ralph.events(ev.Waiting) == []

    summary = ralph("run", "Work.", "--model", "haiku", "--json").json
    assert (summary["outcome"], summary["iterations"]) == ("failed", 0)
    assert "--model" in summary["reason"]
    assert "Not for this key." in summary["reason"]


def test_an_unknown_model_ends_the_run_at_once_and_another_model_resumes_it(ralph, script):
    script([DONE], refuse={"*nosuch*": Fail(404, "model: nosuch")})
    summary = ralph("run", "Work.", "--model", "nosuch", "--json").json
    assert (summary["outcome"], summary["iterations"]) == ("failed", 0)
    assert summary["reason"].endswith("Resume with another --model. It said: model: nosuch")
    assert ralph("resume", "--model", "sonnet", "--json").json["outcome"] == "completed"


def test_a_404_after_the_model_has_answered_does_not_end_the_run(ralph, script):
    script([Say("More to do.")], [Fail(404), Fail(404)], [DONE])
    assert ralph("run", "Work.", "--json").json["outcome"] == "completed"
    assert [end.ending for end in ralph.events(ev.IterationEnded)] == ["finished", "failed", "finished"]


def test_an_address_that_has_never_worked_fails_the_run_with_the_cause(ralph):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        ralph.env = {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": f"http://{address}"}
        summary = ralph("run", "Work.", "--json").json
    assert (summary["outcome"], summary["iterations"], summary["cost_usd"]) == ("failed", 0, 0)
    assert "ANTHROPIC_BASE_URL" in summary["reason"]
    assert f"{address} failed" in summary["reason"]
