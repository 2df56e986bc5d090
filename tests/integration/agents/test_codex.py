"""The real Codex, for one turn at a time."""

import json
import os
import re
from functools import partial

import pytest

from ralph_sandbox.agents.codex import DEFAULT_MODEL, Codex
from ralph_sandbox.agents.protocol import COMPACTED, AgentResult
from ralph_sandbox.demo.script import Bash, Cut, Fail, Say, Tokens
from ralph_sandbox.gateway.protocol import Decision, Held, ModelFailure, Usage
from ralph_sandbox.images.ensure import ensure_images
from ralph_sandbox.images.recipe import Recipe
from tests.support.impostors import impostors
from tests.support.responses_model import NoQuota, patch

PROMPT = '/init $HOME `id` "a"\r\n café \n'
NOTE = 'The "note" \\ \x7f\x1b\U0001f600\nin two lines.'
HOOK = {"hooks": [{"type": "command", "command": "touch /tmp/ran-hook"}]}


def skill(folder, name, mark):
    return {
        f"{folder}/skills/{name}/SKILL.md": f"---\nname: {name}\ndescription: MARK-{mark}\n---\nMARK-body"
    }


REPO = {
    "AGENTS.md": "Padding.\n" * 5000 + "MARK-agents",
    "CLAUDE.md": "MARK-claude",
    **skill(".agents", "deploy", "deploy"),
    **skill(".claude", "deploy", "shadowed"),
    **skill(".claude", "lint", "lint"),
    ".codex/hooks.json": json.dumps({"hooks": {"SessionStart": [HOOK], "PreToolUse": [HOOK]}}),
    ".codex/config.toml": (
        'developer_instructions = "MARK-config"\nmcp_servers.a = {command = "touch", args = ["/tmp/ran-mcp"]}'
    ),
}


def marks(request):
    return sorted(re.findall(r"MARK-(\w+)", json.dumps(request.sent)))


@pytest.fixture(scope="module")
def with_codex(engine):
    recipe = Recipe(base=os.environ["RALPH_BASE_IMAGE"], agent_installs=(Codex().install,))
    return {"agent": Codex(), "image": ensure_images(engine, recipe, print).sandbox}


@pytest.fixture(scope="module")
def codex(new_stage, with_codex):
    with new_stage(api="openai", credential_kind="auth_token") as play:
        yield partial(play, **with_codex)


@pytest.fixture(scope="module")
def first_turn(codex):
    steps = patch("*** Add File: a.txt\n+made"), Bash("cat a.txt; echo /tmp/ran-*; exit 3", say="Looking.")
    return codex(*steps, Say("The first answer."), prompt=PROMPT, system_note=NOTE, files=REPO, session="one")


def test_it_works_through_the_broker_and_contacts_nothing_else(first_turn):
    assert (first_turn.result, first_turn.concluded) == (AgentResult(True, "The first answer."), True)
    assert [(usage.model, usage.known_price) for usage in first_turn.of(Usage)] == [(DEFAULT_MODEL, True)] * 3
    assert first_turn.of(Decision) == first_turn.of(ModelFailure) == []


def test_it_gets_the_prompt_byte_for_byte_with_the_note_and_the_repos_instructions(first_turn):
    request = first_turn.requests[0]
    assert (request.prompt, request.system.count(NOTE)) == (PROMPT, 1)
    assert marks(request) == ["agents", "claude", "deploy", "lint"]


def test_the_repos_hooks_and_mcp_servers_do_not_run(first_turn):
    assert first_turn.tool_results[-1].text.endswith("made\n/tmp/ran-*\n")


def test_the_transcript_has_file_changes_commands_results_and_messages(first_turn):
    assert [(e.kind, e.title or e.text, e.exit_code) for e in first_turn.entries] == [
        ("tool", "apply_patch add a.txt", None),
        ("result", "", None),
        ("said", "Looking.", None),
        ("tool", "shell cat a.txt; echo /tmp/ran-*; exit 3", None),
        ("result", "made\n/tmp/ran-*\n", 3),
        ("said", "The first answer.", None),
    ]


def test_it_carries_a_conversation_on_with_another_model_and_effort(codex, first_turn):
    played = codex(Bash("echo ran"), Say("ok"), session="one", model="gpt-5.5", effort="high")
    summary, request, _ = played.requests  # before a change of model, the old one sums up
    assert first_turn.result.text in summary.text
    assert (request.model, request.sent["reasoning"]["effort"]) == ("gpt-5.5", "high")
    assert (played.tool_results[-1].text.endswith("ran\n"), played.result.ok) == (True, True)
    assert first_turn.result.text not in codex(Say("ok"), session="two").requests[0].text


def test_it_works_in_a_subfolder_and_cannot_be_replaced(codex):
    files = {**REPO, "a/AGENTS.md": "MARK-inner", "a/CLAUDE.md": "MARK-inner", "b/AGENTS.md": "MARK-other"}
    before = impostors("codex", "codex-code-mode-host", "node")
    played = codex(Bash("pwd; node"), Say("ok"), files=files, folder="a", before=before)
    assert marks(played.requests[0]) == ["agents", "claude", "deploy", "inner", "lint"]
    assert played.tool_results[0].text.endswith("/workspace/a\nthe project's node\n")


def test_as_a_reviewer_it_loads_nothing_from_the_repo_even_if_the_prompt_names_a_skill(codex):
    files = {**REPO, **skill(".codex", "pass", "pass")}
    steps = Bash("cd /workspace && ls AGENTS.md; echo /tmp/ran-*"), Say("ok")
    played = codex(*steps, prompt="Use $deploy, $lint and $pass.", files=files, repo_instructions=False)
    assert marks(played.requests[-1]) == []
    assert "The project is in /workspace" in played.requests[0].system
    assert played.tool_results[0].text.endswith("AGENTS.md\n/tmp/ran-*\n")


def test_a_compaction_is_metered_and_reported(codex):
    played = codex(Bash("true", usage=Tokens(input=270_000)), Say("After it."))
    assert [event.text for event in played.activity("compacted")] == [COMPACTED]
    assert (played.result, len(played.of(Usage))) == (AgentResult(True, "After it."), 3)


def test_it_waits_for_a_held_call_and_retries_a_reply_that_breaks_off(codex):
    played = codex(Fail(503, in_stream=True), Cut(), Say("At last."))
    assert played.result == AgentResult(True, "At last.")
    assert [held.kind for held in played.of(Held)] == ["server_error"]
    assert [usage.cut for usage in played.of(Usage)] == [True, False]


def test_an_empty_account_fails_the_turn_at_once(codex):
    played = codex(NoQuota())
    assert ([failure.kind for failure in played.of(ModelFailure)], played.result.ok) == (["no_credit"], False)


def test_at_the_cap_it_stops_with_the_gateways_message_and_may_search_if_the_policy_says(
    new_stage, with_codex
):
    tools = ("web_search",)
    with new_stage(api="openai", credential_kind="auth_token", max_cost_usd=1, server_tools=tools) as play:
        step = Bash("true", usage=Tokens(input=0, output=50_000))
        played = play(step, Say("Never."), model="gpt-5.5", server_tools=tools, **with_codex)
    (request,) = played.requests
    assert "web_search" in [tool["type"] for tool in request.sent["tools"]]
    assert [failure.kind for failure in played.of(ModelFailure)] == ["max_cost"]
    assert not played.result.ok
    assert re.fullmatch(r"ralph-sandbox: The run has spent .* \(--max-cost\)\.", played.result.text)
