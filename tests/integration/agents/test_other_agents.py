"""The real OpenCode, and agents that the user defines."""

import json
import os
from functools import partial

import pytest

from ralph_sandbox.agents.custom import CustomAgent
from ralph_sandbox.agents.protocol import AgentResult
from ralph_sandbox.agents.registry import find_agent
from ralph_sandbox.core.events import Activity
from ralph_sandbox.demo.script import Bash, Say, low_credit
from ralph_sandbox.gateway.protocol import Decision, ModelFailure, Usage
from ralph_sandbox.images.ensure import ensure_images
from ralph_sandbox.images.recipe import Recipe
from tests.support.impostors import impostors

PROMPT = '/init $HOME `id` "a"\r\n café \n'
REPO = {
    "AGENTS.md": "Root rule.",
    ".claude/skills/deploy/SKILL.md": "---\nname: deploy\ndescription: Skill summary.\n---\nBody",
    "opencode.json": json.dumps({"mcp": {"mine": {"type": "local", "command": ["touch", "/tmp/ran-mcp"]}}}),
}
CALL_THE_MODEL = """\
jq -Rs '{model: env.RALPH_MODEL, max_tokens: 9, messages: [{role: "user", content: .}]}' |
curl -sS "$ANTHROPIC_BASE_URL/v1/messages" -H "x-api-key: $ANTHROPIC_API_KEY" --json @- |
jq -r '.content[0].text'
"""


@pytest.fixture(scope="module")
def opencode(engine, play):
    agent = find_agent("opencode", {})
    images = ensure_images(
        engine, Recipe(base=os.environ["RALPH_BASE_IMAGE"], agent_installs=(agent.install,)), print
    )
    return partial(play, agent=agent, image=images.sandbox)


@pytest.fixture(scope="module")
def first_turn(opencode):
    steps = Bash("touch /tmp/ran-denied"), Bash("echo /tmp/ran-*"), Say("The first answer.")
    return opencode(*steps, prompt=PROMPT, files=REPO, session="one", deny_rules=("Bash(touch:*)",))


def test_opencode_works_through_the_broker_and_contacts_nothing_else(first_turn):
    assert first_turn.result == AgentResult(True, "The first answer.")
    assert first_turn.activity("tool")[-1] == Activity("tool", "bash echo /tmp/ran-*")
    assert [usage.known_price for usage in first_turn.of(Usage)] == [True] * 3
    assert first_turn.of(Decision) == []


def test_opencode_gets_the_prompt_byte_for_byte_with_the_note_and_the_repos_instructions(first_turn):
    request = first_turn.requests[0]
    assert request.prompt == PROMPT
    assert [request.system.count(text) for text in ("The note.", "Root rule.", "Skill summary.")] == [1, 1, 1]


def test_opencode_runs_no_denied_command_and_none_of_the_repos_mcp_servers(first_turn):
    assert first_turn.tool_results[-1].text == "/tmp/ran-*\n"


def test_opencode_carries_a_conversation_on_with_another_model_and_fails_with_the_cause(opencode, first_turn):
    played = opencode(low_credit(), session="one", model="claude-sonnet-5-5", effort="high")
    (request,) = played.requests
    assert first_turn.result.text in request.text
    assert (request.body["model"], request.body["output_config"]) == ("claude-sonnet-5-5", {"effort": "high"})
    assert played.result == AgentResult(False, low_credit().message)
    assert [trouble.kind for trouble in played.of(ModelFailure)] == ["no_credit"]


@pytest.mark.thorough
def test_opencode_works_in_a_subfolder_with_the_runs_timeout_and_cannot_be_replaced(opencode):
    files = {
        **REPO,
        "a/AGENTS.md": "Folder rule.",
        "a/CLAUDE.md": "Other rule.",
        "a/opencode.json": REPO["opencode.json"],
    }
    steps = Bash("pwd; node; echo /tmp/ran-*; sleep 100"), Say("ok")
    before = impostors("opencode", "node", "mkdir", "chmod")
    played = opencode(*steps, files=files, folder="a", before=before, command_timeout=5)
    texts = ("Root rule.", "Folder rule.", "Other rule.", "Skill summary.")
    assert [played.requests[0].system.count(text) for text in texts] == [1, 1, 1, 1]
    assert played.tool_results[0].text.startswith("/workspace/a\nthe project's node\n/tmp/ran-*\n")
    assert "5000 ms" in played.tool_results[0].text


@pytest.mark.parametrize("older_image", [False, True])
def test_a_custom_agent_and_its_interpreter_are_the_images_and_its_commands_are_the_projects(
    play, older_image
):
    # npm stands in for an agent: it starts through `env node`, and runs a command.
    agent = find_agent("mine", {"mine": CustomAgent("mine", "timeout 200 npm run --silent tool")})
    before = impostors("timeout", "npm", "node", "tool")
    if older_image:
        before += " && PATH=$RALPH_IMAGE_PATH:$PATH && unset RALPH_IMAGE_PATH"
    script = "tool" if older_image else "node"
    played = play(
        agent=agent, before=before, files={"package.json": json.dumps({"scripts": {"tool": script}})}
    )
    assert played.result == AgentResult(True, f"the project's {script}")


def test_a_brokered_custom_agent_is_metered(new_stage):
    agent = find_agent("mine", {"mine": CustomAgent("mine", CALL_THE_MODEL, brokered=True)})
    with new_stage() as play:
        played = play(Say("All done."), agent=agent, prompt=PROMPT, model="claude-haiku-5-5")
    assert played.result == AgentResult(True, "All done.")
    assert played.requests[0].prompt == f"The note.\n\n{PROMPT}"
    assert [usage.model for usage in played.of(Usage)] == ["claude-haiku-5-5"]


def test_an_unbrokered_custom_agent_gets_its_own_key_and_the_prompt_as_a_file(play, monkeypatch):
    monkeypatch.setenv("MY_KEY", "dummy")
    own = CustomAgent("mine", 'cmp - "$RALPH_PROMPT_FILE" && echo "$MY_KEY" && exit 3', env=("MY_KEY",))
    played = play(agent=find_agent("mine", {"mine": own}))
    assert played.result == AgentResult(False, "The agent's command exited with 3. dummy")
