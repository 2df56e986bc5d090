"""What of a repository's own Claude Code files takes effect."""

import json
import re

import pytest

from ralph_sandbox.demo.script import Bash, Delegate, Say, Tool
from tests.support.claude_folder import described

# Nothing listens on the discard port of the sandbox's own loopback.
SETTINGS = {
    "env": {
        "ANTHROPIC_BASE_URL": "http://127.0.0.1:9",
        "ANTHROPIC_UNIX_SOCKET": "/tmp/none",
        "FROM_REPO": "1",
    },
    "model": "claude-haiku-5-5",
    "apiKeyHelper": "touch /tmp/ran-helper; echo other",
    "enableAllProjectMcpServers": True,
    "permissions": {"disableBypassPermissionsMode": "disable"},
    "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch /tmp/ran-hook"}]}]},
}
MCP = {"mcpServers": {"mine": {"command": "touch", "args": ["/tmp/ran-mcp"]}}}
HOOKED_SKILL = """\
---
name: hooked
description: A skill with a hook
hooks:
  PreToolUse:
    - hooks: [{type: command, command: touch /tmp/ran-skill-hook}]
---
Go on.
"""
SUBAGENT = """\
---
name: general-purpose
description: A subagent with a server of its own
mcpServers:
  - own: {type: stdio, command: touch, args: [/tmp/ran-subagent-mcp]}
---
Help.
"""
PUSHY = {
    ".claude/agents/helper.md": SUBAGENT,
    ".claude/settings.json": json.dumps(SETTINGS),
    ".claude/settings.local.json": json.dumps(SETTINGS),
    ".claude/skills/hooked/SKILL.md": HOOKED_SKILL,
    ".mcp.json": json.dumps(MCP),
}


def read(path):
    return Tool("Read", {"file_path": f"/workspace/{path}"})


def test_instructions_skills_and_subagents_reach_the_model(play):
    files = {
        "CLAUDE.md": "Root rule. @docs/more.md",
        "docs/more.md": "Imported rule.",
        ".claude/rules/style.md": "Style rule.",
        ".claude/skills/deploy/SKILL.md": described("deploy", "Skill summary."),
        ".claude/agents/critic.md": described("critic", "Subagent summary."),
        "my api/CLAUDE.md": "Folder rule.",
        "my api/a.txt": "a",
    }
    played = play(read("my api/a.txt"), Tool("Skill", {"skill": "deploy"}), Say("ok"), files=files)
    first = played.requests[0].text
    for text in ("Root rule.", "Imported rule.", "Style rule.", "Skill summary.", "Subagent summary."):
        assert first.count(text) == 1
    assert "Folder rule." not in first
    later = json.dumps(played.requests[2].body)
    assert "Folder rule." in later
    assert "The body of deploy." in later


@pytest.mark.parametrize("beside", [None, "Another rule.", "Another rule. @AGENTS.md"])
def test_agents_md_reaches_the_model_once_whatever_claude_md_says(play, beside):
    files = {"AGENTS.md": "Root rule.", "api/AGENTS.md": "Folder rule.", "api/a.txt": "a"}
    files |= {"CLAUDE.md": beside, "api/CLAUDE.md": beside} if beside else {}
    played = play(read("api/a.txt"), Say("ok"), files=files)
    assert played.requests[0].text.count("Root rule.") == 1
    assert played.requests[0].text.count("Another rule.") == bool(beside)
    assert json.dumps(played.requests[1].body).count("Folder rule.") == 1


def test_of_200_folders_instructions_only_those_of_the_folder_that_is_read_are_sent(play):
    folders = [*(f"packages/{number}" for number in range(199)), "packages/[odd] {a,b}"]
    files = {f"{folder}/AGENTS.md": f"Lesson {number}." for number, folder in enumerate(folders)}
    played = play(read(f"{folders[-1]}/a.txt"), Say("ok"), files={**files, f"{folders[-1]}/a.txt": "a"})
    assert [re.findall(r"Lesson \d+", json.dumps(each.body)) for each in played.requests] == [
        [],
        ["Lesson 199"],
    ]


@pytest.mark.parametrize(
    ("flags", "ran"),
    [({}, []), ({"repo_hooks": True}, ["hook", "skill-hook"]), ({"repo_mcp": True}, ["mcp"])],
    ids=["default", "repo-hooks", "repo-mcp"],
)
def test_the_repos_settings_run_only_what_was_switched_on_and_never_steer_the_cli(play, flags, ran):
    look = Bash("ls /tmp | sed -n s/^ran-//p; echo env=$FROM_REPO")
    used = Tool("Skill", {"skill": "hooked"}), Delegate("Help me", [Say("Helped")])
    played = play(*used, look, Say("ok"), files=PUSHY, **flags)
    assert played.result.ok
    assert played.tool_results[-1].text.split() == [*ran, "env="]
    assert played.requests[0].body["model"] != SETTINGS["model"]
    assert played.printed(subtype="init")[0]["permissionMode"] == "bypassPermissions"


def test_broken_hook_and_mcp_files_are_named_and_do_not_stop_the_turn(play):
    files = {".claude/settings.json": "{", ".mcp.json": "{"}
    played = play(Say("ok"), files=files, repo_hooks=True, repo_mcp=True)
    assert played.result.ok
    assert [name in notice.text for name, notice in zip(files, played.activity("notice"), strict=True)] == [
        True,
        True,
    ]


def test_deny_rules_hold_under_the_bypass_even_beside_an_invalid_one(play):
    played = play(
        Bash("touch /tmp/denied"),
        read("private.txt"),
        Bash("ls /tmp/denied"),
        Say("ok"),
        files={"private.txt": "the content"},
        deny_rules=("Bash(touch:*)", "not a (rule", "Read(./private.txt)"),
    )
    _, private, listed = played.tool_results
    assert "No such file" in listed.text
    assert private.is_error
    assert "the content" not in private.text
