"""Whole runs with the real Codex, as the builder and as the reviewer."""

import json

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Bash, Fail, Say, Tokens, Tool
from tests.support.repos import commit_files, git
from tests.support.responses_model import NoQuota

DONE = Say("<promise>COMPLETE</promise>")
APPROVAL = {"verdict": "approve", "summary": "It works.", "findings": []}
REJECTION = {"verdict": "reject", "summary": "No.", "findings": [{"problem": "It is a stub."}]}
DOLLAR = Tokens(input=0, output=25_000)  # at the default model's price
ALL_IT_CAN_READ = "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; grep -rhas sk-proj ~ /run/ralph /tmp"
# Calls the gateway's Responses route with the builder's own placeholder.
CALL_OPENAI = (
    'curl -s --unix-socket "$ANTHROPIC_UNIX_SOCKET" http://localhost/v1/responses '
    """-H "authorization: Bearer $ANTHROPIC_API_KEY" --json '{"model": "gpt-5.5", "store": false}'"""
)


def verdict(answer):
    return Say(f"<verdict>{json.dumps(answer)}</verdict>")


def stored(ralph):
    """All that the run has left on the host, and what its views show of that."""
    files = [path.read_bytes() for path in ralph.run.journal.parent.rglob("*") if path.is_file()]
    return b"".join(files).decode(errors="replace") + ralph("logs", "--full").stdout


def test_a_run_is_metered_waits_out_throttling_and_keeps_its_context_and_never_holds_the_key(
    ralph, repo, openai_script
):
    cached = Tokens(input=1000, cache_read=100_000, cache_write=10_000, output=2000)
    throttled = Fail(429, "Slow down, sk-proj-scripted-responses-key.", retry_after=1)
    model = openai_script(
        [Bash(ALL_IT_CAN_READ, usage=cached), Say("One step is left.")],
        [throttled, Bash("echo made >a.txt"), DONE],
    )
    done = ralph("run", "Work.", "--agent", "codex", "--keep-context", "--verify", "test -f a.txt", "--json")

    summary = done.json
    assert (summary["verified"], summary["iterations"]) == (True, 2), done.stderr
    assert git(repo, "show", f"{summary['branch']}:a.txt").strip() == "made"
    assert summary["cost_usd"] == pytest.approx((8 * 1300 + 0.4 * 100_000 + 10 * 10_000 + 40 * 2060) / 1e6)
    assert (len(model.requests), "One step is left." in model.requests[-1].text) == (5, True)
    assert ["Slow down, [redacted]" in wait.reason for wait in ralph.events(ev.Waiting)] == [True]
    assert ralph.events(ev.NetworkDecided) == []
    assert "RALPH_MODEL_KEY=placeholder-" in model.tool_results[0]
    record = stored(ralph)
    assert ("echo made >a.txt" in record, "echo made" in ralph.run.report.read_text()) == (True, True)
    assert model.key not in model.tool_results[0] + record + done.stderr


def test_the_cap_stops_it_in_mid_iteration_and_a_raised_one_resumes(ralph, repo, openai_script):
    model = openai_script([Bash(f"touch {number}.txt", usage=DOLLAR) for number in range(10)], [DONE])
    done = ralph("run", "Work.", "--agent", "codex", "--max-cost", "2.50", "--json")
    assert (done.code, done.json["outcome"], len(model.requests)) == (3, "max_cost", 3)
    assert "2.txt" in git(repo, "ls-tree", "--name-only", done.json["branch"])
    resumed = ralph("resume", "--max-cost", "100", "--json").json
    assert (resumed["outcome"], resumed["iterations"]) == ("completed", 2)


def test_an_empty_account_ends_the_run_with_no_wait(ralph, openai_script):
    model = openai_script([NoQuota()])
    done = ralph("run", "Work.", "--agent", "codex", "--json")
    assert (done.json["outcome"], len(model.requests), ralph.events(ev.Waiting)) == ("failed", 1, [])
    assert "exceeded your current quota" in done.stderr


def test_codex_reviews_claudes_work_and_each_service_sees_only_its_own(ralph, repo, script, openai_script):
    commit_files(repo, {"AGENTS.md": "Use tabs.\n"})
    plant = "echo BUILDER-rule >>AGENTS.md; echo stub >a.txt"
    claude = script([Bash(f"{plant}; {CALL_OPENAI}"), DONE], [Bash("echo real >a.txt"), DONE])
    codex = openai_script([Bash("cat /workspace/a.txt"), verdict(REJECTION)], [verdict(APPROVAL)])
    done = ralph("run", "Work.", "--verify", "true", "--review", "--review-agent", "codex", "--json")

    summary = done.json
    assert (summary["verified"], summary["iterations"]) == (True, 2), done.stderr
    assert [end.approved for end in ralph.events(ev.ReviewEnded)] == [False, True]
    assert "It is a stub." in claude.prompts[1]
    assert "not POST /v1/responses" in claude.tool_results[0]
    assert (len(codex.requests), codex.tool_results[0].endswith("stub\n")) == (3, True)
    assert ("Use tabs." in codex.prompts[0], "BUILDER-rule" in repr(codex.requests)) == (True, False)
    assert {request.path.partition("?")[0] for request in claude.requests} == {"/v1/messages"}
    assert (claude.key in repr(codex.requests), codex.key in repr(claude.requests)) == (False, False)
    assert summary["review_cost_usd"] == pytest.approx(3 * (8 * 100 + 40 * 20) / 1e6)
    assert codex.key not in stored(ralph)


@pytest.mark.thorough
def test_claude_reviews_codexs_work_and_is_not_given_its_model(ralph, script, openai_script):
    claude = script([Tool("StructuredOutput", APPROVAL)])
    codex = openai_script([Bash("touch a.txt"), DONE])
    flags = "--agent", "codex", "--model", "gpt-5.5", "--review", "--review-agent", "claude"
    done = ralph("run", "Work.", "--verify", "true", *flags, "--json")
    assert done.json["verified"], done.stderr
    assert [request.model for request in codex.requests] == ["gpt-5.5"] * 2
    assert [request.model.startswith("claude-") for request in claude.requests] == [True]
