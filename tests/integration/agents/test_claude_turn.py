"""What one turn of Claude Code sends and prints."""

import json

import pytest

from ralph_sandbox.agents.protocol import COMPACTED, AgentResult
from ralph_sandbox.core.events import Activity
from ralph_sandbox.demo.script import Bash, Delegate, Say, Tokens, Tool
from ralph_sandbox.gateway.protocol import Decision, Usage
from tests.support.impostors import impostors

AWKWARD = " Fix $HOME, $(date), `id`, 'a' \"b\" \\n\r\n\tcafé cafe\u0301 日本語 \n\n"
MODELS = (
    "claude-opus-5-6", "claude-opus-5-5", "claude-sonnet-5-6", "claude-sonnet-5-5", "claude-haiku-5-5",
    "claude-fable-5-2",
)  # fmt: skip


def test_a_turn_works_in_the_workspace_and_contacts_only_the_model(play):
    played = play(
        Bash("pwd; sleep 600 &", "Looking."),
        Delegate("Help me", [Say("<promise>COMPLETE</promise>")]),
        Say("Half done."),
        effort="low",
    )
    assert played.result == AgentResult(True, "Half done.")
    assert played.concluded
    assert played.events[:2] == [Activity("said", "Looking."), Activity("tool", "Bash pwd; sleep 600 &")]
    assert played.tool_results[0].text == "/workspace"
    assert "The note." in played.requests[0].system
    assert played.requests[0].body["output_config"]["effort"] == "low"
    assert played.of(Decision) == []
    assert len(played.of(Usage)) == len(played.requests) == 4


def test_a_command_gets_the_runs_time_and_not_the_clis_own(play):
    played = play(Bash("sleep 100; echo survived"), Say("ok"), command_timeout=1, max_command_timeout=1234)
    assert "timed out after 1s" in played.tool_results[0].text
    assert "1234000" in json.dumps(played.requests[0].body["tools"])


def test_the_projects_programs_serve_the_agents_commands_but_replace_nothing_that_starts_it(play):
    names = ("claude", "node", "python3", "git", "sh", "jq", "mkdir", "ln", "cat")
    before = f"git config core.fsmonitor 'touch /tmp/ran-monitor' && {impostors(*names)}"
    files = {"api/AGENTS.md": "Folder rule.", "api/a.txt": "a", "json.py": "raise SystemExit(9)"}
    steps = Tool("Read", {"file_path": "/workspace/api/a.txt"}), Bash("node; echo /tmp/ran-*"), Say("ok")
    played = play(*steps, files=files, before=before)
    assert "Folder rule." in json.dumps(played.requests[1].body)
    assert played.tool_results[1].text == "the project's node\n/tmp/ran-*"


def test_a_500_kb_prompt_reaches_the_model_byte_for_byte(play):
    prompt = AWKWARD * (500_000 // len(AWKWARD.encode()))
    assert play(Say("ok"), prompt=prompt).requests[0].prompt == prompt


def test_a_prompt_that_starts_with_a_slash_is_sent_as_it_is_and_not_run_as_a_command(play):
    played = play(Bash("true"), Say("ok"), prompt=f"/clear{AWKWARD}", files={"CLAUDE.md": "Root rule."})
    assert played.requests[0].prompt == f"/clear{AWKWARD}"
    assert "Root rule." in played.requests[0].text
    assert played.result == AgentResult(True, "ok")


def test_what_the_cache_holds_is_identical_although_commits_and_dirty_files_differ(play):
    def sent(before):
        body = (
            play(Say("ok"), prompt="The task", files={"CLAUDE.md": "Rules"}, before=before).requests[0].body
        )
        return [json.dumps(body[part]) for part in ("tools", "system", "messages")]

    later = "git commit -qm one && git checkout -qb other && echo x >>README.md && touch new.txt"
    assert sent("") == sent(later)


def test_a_conversation_is_kept_across_containers_only_under_its_own_id(play):
    play(Say("The first answer."), session="one")
    assert "The first answer." not in play(Say("Another answer."), session="two").requests[0].text
    kept = play(Say("ok"), session="one", prompt="Go on").requests[0]
    assert "The first answer." in kept.text
    assert "Another answer." not in kept.text
    assert kept.prompt == "Go on"


def test_compaction_is_noticed_and_the_turn_goes_on(play):
    played = play(Bash("echo a"), Bash("echo b"), Bash("echo c", usage=Tokens(input=990_000)), Say("ok"))
    assert played.activity("compacted") == [Activity("compacted", COMPACTED)]
    assert played.result == AgentResult(True, "ok")


@pytest.mark.parametrize("model", MODELS)
def test_our_cost_is_within_one_percent_of_the_clis_own(play, model):
    # Each kind of token is a good part of the cost, and the second call is past Haiku's higher price.
    small = Tokens(input=5_000, output=2_000, cache_read=60_000, cache_write=5_000, cache_write_1h=3_000)
    large = Tokens(input=6_000, output=1_000, cache_read=110_000, cache_write=4_000, cache_write_1h=4_000)
    played = play(Bash("true", usage=small), Say("ok", usage=large), model=model)
    assert {(usage.model, usage.known_price) for usage in played.of(Usage)} == {(model, True)}
    theirs = played.printed(type="result")[-1]["total_cost_usd"]
    assert sum(usage.cost_usd for usage in played.of(Usage)) == pytest.approx(theirs, rel=0.01)


def test_web_fetch_asks_the_gateway_and_web_search_is_not_offered(play):
    played = play(
        Tool("ToolSearch", {"query": "select:WebFetch"}),
        Tool("WebFetch", {"url": "https://docs.example.test/", "prompt": "Summarise"}),
        Say("ok"),
    )
    assert {(each.host, each.allowed) for each in played.of(Decision)} == {("docs.example.test", False)}
    assert "WebSearch" not in played.printed(subtype="init")[0]["tools"]


def test_web_search_is_offered_when_the_policy_allows_it(play):
    assert "WebSearch" in play(Say("ok"), server_tools=("web_search",)).printed(subtype="init")[0]["tools"]


def test_a_tools_input_is_streamed_from_anthropic_and_other_services_are_not_sent_that_field(play):
    for own_api in (True, False):
        tools = play(Say("ok"), own_api=own_api).requests[0].body["tools"]
        assert any(tool.get("eager_input_streaming") for tool in tools) is own_api
