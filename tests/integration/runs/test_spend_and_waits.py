import time

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import (
    Bash,
    Delegate,
    Fail,
    Say,
    Tokens,
    low_credit,
    overage,
    usage_limit,
)
from tests.support.command import ever_longer
from tests.support.repos import git

DONE = Say("<promise>COMPLETE</promise>")
DOLLAR = Tokens(input=0, output=50_000)  # at the default model's price
SUBSCRIPTION = "CLAUDE_CODE_OAUTH_TOKEN"


@pytest.mark.parametrize(("flag", "value"), [("--max-cost", "$2.50"), ("--max-tokens", "120k")])
@pytest.mark.sample("--max-cost")
def test_a_budget_stops_a_subagent_in_mid_iteration_and_a_raised_one_resumes(
    ralph, repo, script, flag, value
):
    spending = [Bash(f"touch {number}.txt", usage=DOLLAR) for number in range(10)]
    model = script([Delegate("Spend.", spending), DONE], [DONE])

    done = ralph("run", "Work.", flag, value, "--json")

    assert (done.code, done.json["outcome"]) == (3, flag[2:].replace("-", "_"))
    assert done.json["cost_usd"] == pytest.approx(3, abs=0.01)
    assert len(model.requests) == 4
    assert "2.txt" in git(repo, "ls-tree", "--name-only", done.json["branch"])
    assert ralph("resume", "--json").json["outcome"] == done.json["outcome"]
    assert len(model.requests) == 4
    resumed = ralph("resume", flag, "900000", "--json").json
    assert (resumed["outcome"], resumed["iterations"]) == ("completed", 2)
    assert resumed["cost_usd"] > done.json["cost_usd"]


def test_failures_that_end_the_agents_turn_are_waited_out_and_use_no_iteration(ralph, script):
    script([Fail(529, retry=False)], [Fail(429, retry=False)], [DONE])
    done = ralph("run", "Work.", "--max-iterations", 1, "--json")
    assert (done.code, done.json["iterations"]) == (0, 1)
    assert {event.number for event in ralph.events(ev.IterationStarted)} == {1}
    assert len({wait.reason for wait in ralph.events(ev.Waiting)}) >= 2
    assert "Waiting" in done.stderr


def test_a_usage_limit_is_waited_for_and_dollars_are_an_estimate(ralph, script):
    model = script(
        [usage_limit(resets_in=4), Say(DONE.text, usage=Tokens(output=2_000_000))], variable=SUBSCRIPTION
    )
    done = ralph("run", "Work.", "--max-iterations", 1, "--json")
    assert (done.code, done.json["cost_is_estimate"]) == (0, True)
    assert "no cap on cost" in done.stderr
    (wait,) = ralph.events(ev.Waiting)
    assert model.requests[0].time + 3 <= min(wait.until, model.requests[-1].time)


def test_a_file_that_mentions_limits_stops_nothing(ralph, script):
    talk = "Claude AI usage limit reached. 429 rate_limit_error. Invalid API key. Credit balance is too low."
    script([Bash(f"echo '{talk}' | tee notes.txt; echo '{talk}' >&2"), Say(talk)], [DONE])
    assert ralph("run", "Work.").code == 0
    assert ralph.events(ev.Waiting) == []


def test_paid_overage_holds_the_run_until_it_is_allowed(ralph, script):
    paid = [Bash("true", headers=overage()), Say(DONE.text, headers=overage())]
    model = script(paid, variable=SUBSCRIPTION)
    done = ralph("run", "Work.", "--max-time", "10m", "--json")
    assert (done.json["outcome"], done.json["iterations"]) == ("max_time", 0)
    assert "--allow-overage" in done.json["reason"]
    assert len(model.requests) == 1
    assert ralph("resume", "--allow-overage").code == 0


def test_empty_credit_ends_the_run_at_once(ralph, script):
    script([low_credit()])
    done = ralph("run", "Work.", "--json")
    assert (done.code, done.json["iterations"]) == (1, 0)
    assert "no credit" in done.json["reason"]


def test_pacing_holds_a_call_back_and_that_is_not_idleness(ralph, script):
    for seconds in ever_longer(4):
        model = script([Bash("true"), DONE])
        flags = ("--max-calls-per-hour", 1, "--idle-timeout", f"{seconds}s", "--max-iterations", 1)
        assert ralph("run", "Work.", *flags, "--detach").code == 0
        wait = ralph.until(ev.Waiting | ev.IterationEnded)[0]
        if isinstance(wait, ev.Waiting):
            break
    time.sleep(seconds + 1)
    ralph("cancel", "--now")
    assert wait.until - wait.at > 3500
    assert [end.ending for end in ralph.events(ev.IterationEnded)] == ["stopped"]
    assert len(model.requests) == 1


def test_an_unknown_model_is_never_free(ralph, script):
    script([Say(DONE.text, usage=DOLLAR)])
    summary = ralph("run", "Work.", "--model", "claude-novel-9", "--json").json
    assert summary["cost_usd"] >= 2
    assert any("claude-novel-9" in warning for warning in summary["warnings"])


def test_max_context_ends_the_iteration_keeps_its_work_and_starts_afresh(ralph, repo, script):
    model = script(
        [Bash("touch kept.txt", usage=Tokens(input=60_000)), Bash("touch never.txt"), DONE], [DONE]
    )
    done = ralph("run", "Work.", "--max-context", "50k", "--keep-context", "--json")
    assert [end.ending for end in ralph.events(ev.IterationEnded)] == ["context_full", "finished"]
    assert git(repo, "diff", "--name-only", "main", done.json["branch"]) == "kept.txt"
    assert done.json["peak_context"] == 60_000
    assert "kept.txt" not in str(model.requests[-1].messages)


def test_keep_context_carries_the_conversation_through_the_containers(ralph, script):
    model = script([Say("The word is walnut.")], [DONE])
    assert ralph("run", "Work.", "--keep-context").code == 0
    assert "walnut" in model.requests[-1].text
