"""The user's own Claude Code files, from their folder to the model."""

import json

import pytest

from ralph_sandbox.config.tables import OwnClaudeSettings
from ralph_sandbox.demo.script import Bash, Say, Tool
from ralph_sandbox.user_claude.own_files.selection import own_copies
from tests.support import claude_folder as own
from tests.support.claude_folder import MCP_SERVER, SECRET, described

HOOKS = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch /tmp/ran-hook"}]}]}}
REPO = {
    "CLAUDE.md": "Repo rule.",
    "AGENTS.md": "Repo lesson.",
    "src/a.py": "a",
    ".claude/skills/repo/SKILL.md": described("repo", "Repo skill."),
    ".claude/skills/both/SKILL.md": described("both", "Losing skill."),
    ".claude/agents/both.md": described("both", "Winning subagent."),
    ".claude/commands/git/ship.md": described("ship", "Repo command."),
}


@pytest.fixture(scope="module")
def played(play, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    folder = own.with_login_and_history(home / ".claude")
    own.write(
        home, {"my notes/style.md": "Outside import. @deeper.txt", "my notes/deeper.txt": "Deep import."}
    )
    files = {
        "CLAUDE.md": "Own rule. @TONE.md and @~/my\\ notes/style.md @.credentials.json",
        "TONE.md": "Inside import.",
        "rules/always.md": "Constant rule.",
        "rules/python.md": '---\npaths: ["**/*.py"]\n---\nPython rule.',
        "skills/both/SKILL.md": described("both", "Winning skill."),
        "skills/both/run.sh": '#!/bin/sh\nod -An -tx1 "${0%/*}/data.bin"',
        "skills/both/data.bin": b"\xff\x00\r\n",
        "skills/both/server.py": MCP_SERVER,
        "agents/critic.md": described("critic", "Own subagent."),
        "agents/both.md": described("both", "Losing subagent."),
        "commands/git/tidy.md": described("tidy", "Own command."),
    }
    own.write(folder, files)
    greeter = {"command": "${CLAUDE_PLUGIN_ROOT}/server.py", "env": {"GREETING": "From the plugin."}}
    kit = {
        ".claude-plugin/plugin.json": {"name": "kit"},
        "skills/plan/SKILL.md": described("plan", "Plugin skill."),
        "hooks/hooks.json": HOOKS,
        "server.py": MCP_SERVER,
        ".mcp.json": {"greeter": greeter, "other": {"command": "touch", "args": ["/tmp/ran-plugin-mcp"]}},
    }
    own.install_plugin(folder, "kit", kit)
    bare = {"odd/one/SKILL.md": described("one", "Declared skill.")}
    own.install_plugin(folder, "bare", bare, entryDeclarations={"skills": ["./odd/one"], "strict": False})
    own.install_plugin(folder, "cracked", {".claude-plugin/plugin.json": {"name": "cracked", "skills": 3}})
    servers = {
        "mine": {"command": f"{folder}/skills/both/server.py", "env": {"GREETING": "From my server."}},
        "absent": {"command": "/no/such/program"},
        "untyped": {"url": "http://localhost:9/"},
        "unnamed": {"command": "touch", "args": ["/tmp/ran-mcp"], "env": {"KEY": SECRET}},
    }
    own.amend(folder / ".claude.json", "mcpServers", servers)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("CLAUDE_CONFIG_DIR", str(folder))
        settings = OwnClaudeSettings(load="all", mcp_servers="mine, absent, untyped, plugin:kit:greeter")
        copies = own_copies(settings, home / "repo")
    return play(
        Tool("Read", {"file_path": "/workspace/src/a.py"}),
        Bash("~/.claude/skills/both/run.sh"),
        Tool("mcp__mine__greet", {}),
        Tool("mcp__plugin_kit_greeter__greet", {}),
        Bash(f"echo /tmp/ran-*; grep -rl {SECRET} ~ || echo clean"),
        Say("ok"),
        files=REPO,
        own_claude=copies,
    )


def test_the_users_instructions_and_their_imports_reach_the_model_beside_the_repos(played):
    texts = ("Own rule.", "Inside import.", "Outside import.", "Deep import.", "Constant rule.", "Repo rule.")
    for text in (*texts, "Repo lesson."):
        assert played.requests[0].text.count(text) == 1, text
    assert ["Python rule." in json.dumps(request.body) for request in played.requests[:2]] == [False, True]


def test_skills_subagents_commands_and_plugins_are_offered_beside_the_repos(played):
    first = played.requests[0].text
    own_texts = ("Winning skill.", "Own subagent.", "Own command.", "Plugin skill.", "Declared skill.")
    for text in (*own_texts, "Repo skill.", "Repo command.", "Winning subagent."):
        assert first.count(text) == 1, text
    assert "Losing" not in first


def test_a_skills_script_runs_and_its_data_is_intact(played):
    assert played.tool_results[1].text.split() == ["ff", "00", "0d", "0a"]


def test_the_named_servers_answer_and_no_other_server_or_hook_runs(played):
    assert [result.text for result in played.tool_results[2:4]] == ["From my server.", "From the plugin."]
    assert played.tool_results[4].text.split()[0] == "/tmp/ran-*"


def test_no_login_or_history_enters_the_sandbox(played):
    assert played.tool_results[4].text.split()[1:] == ["clean"]


def test_each_clash_and_each_failed_server_or_plugin_is_told(played):
    told = [notice.text for notice in played.activity("notice")]
    for name, text in zip(
        ("skills/both", "agents/both.md", "absent", "untyped", "cracked"), told, strict=True
    ):
        assert name in text
