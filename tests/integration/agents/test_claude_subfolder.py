"""A run that starts in a folder of a monorepo, with Claude Code files at every level."""

import json

import pytest

from ralph_sandbox.demo.script import Bash, Say, Tool
from tests.support.claude_folder import described

FOLDER = "my packages/a"
LEVELS = {"root": "", "middle": "my packages/", "own": f"{FOLDER}/"}


def level_files(name):
    hook = {"type": "command", "command": f'sh "$CLAUDE_PROJECT_DIR/{name}.sh" && sh ./{name}.sh'}
    settings = {"env": {"FROM_REPO": "1"}, "hooks": {"SessionStart": [{"hooks": [hook]}]}}
    servers = {name: {"command": "touch", "args": [f"/tmp/ran-mcp-{name}"]}}
    return {
        "CLAUDE.md": f"Rule of {name}.",
        "AGENTS.md": f"Lesson of {name}.",
        ".claude/rules/style.md": f"Style of {name}.",
        f".claude/skills/{name}/SKILL.md": described(name, f"Skill of {name}."),
        f".claude/agents/{name}.md": described(name, f"Subagent of {name}."),
        f".claude/commands/do-{name}.md": described(f"do-{name}", f"Command of {name}."),
        ".claude/settings.json": json.dumps(settings),
        ".claude/settings.local.json": json.dumps(settings),
        ".mcp.json": json.dumps({"mcpServers": servers}),
        f"{name}.sh": f"echo >> /tmp/ran-hook-{name}",
    }


FILES = {prefix + path: text for name, prefix in LEVELS.items() for path, text in level_files(name).items()}
FILES |= {
    ".claude/rules/scoped.md": f'---\npaths: ["{FOLDER}/src/**"]\n---\nScoped from the root.',
    f"{FOLDER}/.claude/rules/scoped.md": '---\npaths: ["src/**"]\n---\nScoped from the folder.',
    f"{FOLDER}/src/AGENTS.md": "Lesson of src.",
    f"{FOLDER}/src/a.txt": "a",
    "my packages/b/CLAUDE.md": "Rule of a sibling.",
}
LOOK = Bash("grep -sHc '' /tmp/ran-* | sed s/.*ran-//; echo env=$FROM_REPO")


@pytest.fixture(scope="module")
def untrusted(play):
    read = Tool("Read", {"file_path": f"/workspace/{FOLDER}/src/a.txt"})
    return play(read, Bash("pwd"), LOOK, Say("ok"), files=FILES, folder=FOLDER)


def test_the_files_of_every_level_reach_the_model_once(untrusted):
    first = untrusted.requests[0].text
    for kind in ("Rule", "Lesson", "Style", "Skill", "Subagent", "Command"):
        assert [first.count(f"{kind} of {name}.") for name in LEVELS] == [1, 1, 1], kind
    assert "Rule of a sibling." not in first
    assert untrusted.tool_results[1].text == f"/workspace/{FOLDER}"


def test_rules_for_some_paths_have_been_loaded_once_a_file_there_is_read(untrusted):
    texts = ("Scoped from the root.", "Scoped from the folder.", "Lesson of src.")
    assert [untrusted.requests[0].text.count(text) for text in texts] == [1, 0, 0]
    assert [json.dumps(untrusted.requests[1].body).count(text) for text in texts] == [1, 1, 1]


def test_no_levels_hooks_servers_or_variables_take_effect_without_trust(untrusted):
    assert untrusted.tool_results[-1].text == "env="


def test_with_trust_each_levels_servers_start_and_its_hooks_run_in_its_own_folder(play):
    played = play(LOOK, Say("ok"), files=FILES, folder=FOLDER, repo_hooks=True, repo_mcp=True)
    ran = [text for name in LEVELS for text in (f"hook-{name}:2", f"mcp-{name}:0")]
    assert set(played.tool_results[0].text.split()) == {*ran, "env="}
