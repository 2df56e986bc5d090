"""What a whole run hands to its agent: the user's own Claude files, the project's folder, and time."""

from ralph_sandbox.config import locations
from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Bash, Say
from tests.support import claude_folder as own
from tests.support.command import ever_longer

DONE = Say("<promise>COMPLETE</promise>")
NO_COPIES = "test ! -e ~/.claude"


def test_the_users_copies_reach_the_agent_in_a_subfolder_and_nothing_else(ralph, repo, script, tmp_path):
    server = {"command": "true", "env": {"TOKEN": "A private token."}}
    files = {"CLAUDE.md": "A private rule.", ".claude.json": {"mcpServers": {"mine": server}}}
    folder = own.write(tmp_path / "claude", files)
    own.install_plugin(folder, "kit", {"skills/a/SKILL.md": own.described("a", "A private skill.")}, None)
    project = {
        "ralph.toml": f'setup = "{NO_COPIES}"\nverify = "{NO_COPIES}"',
        "AGENTS.md": "Folder rule.",
        ".claude/settings.json": {"enabledPlugins": {"kit@shop": True}},
    }
    ralph.repo = own.write(repo / "packages/a", project)
    own.write(locations.user_dir(), {"config.toml": '[claude]\nload = "all"\nmcp_servers = ["mine"]'})
    model = script([Bash("pwd | tee work.txt"), DONE])
    done = ralph("run", "Work.", "--max-iterations", 1, "--json", env={"CLAUDE_CONFIG_DIR": str(folder)})
    assert (done.code, done.json["outcome"]) == (0, "completed"), done.stderr
    assert all(
        text in model.requests[0].text for text in ("A private rule.", "A private skill.", "Folder rule.")
    )
    assert model.tool_results == ["/workspace/packages/a"]
    assert {"setup", "clean"} <= {check.stage for check in ralph.events(ev.Checked)}
    kept = [path for path in ralph.run.path.rglob("*") if path.is_file()]
    assert {ralph.run.spec_file, ralph.run.journal} <= set(kept)
    assert [path for path in kept if b"A private" in path.read_bytes()] == []


def test_a_command_that_outlasts_the_idle_timeout_is_not_idleness(ralph, script):
    for seconds in ever_longer(4):
        model = script([Bash(f"sleep {seconds + 2}; echo $BASH_DEFAULT_TIMEOUT_MS"), DONE])
        ralph("run", "Work.", "--idle-timeout", f"{seconds}s", "--max-iterations", 1)
        if model.requests:
            break
    assert model.tool_results == [str(30 * 60 * 1000)]


def test_a_company_gateway_gets_what_claude_code_would_send_and_nothing_keeps_its_secrets(ralph, script):
    model = script([Bash("env; cat /proc/1/environ; date > work.txt"), DONE], variable="ANTHROPIC_AUTH_TOKEN")
    env = {
        "ANTHROPIC_API_KEY": "canary-personal",
        "ANTHROPIC_MODEL": "acme/large",
        "ANTHROPIC_CUSTOM_HEADERS": "X-Team: canary-team\nX-App: canary-app",
        "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS": "1",
    }
    done = ralph("run", "Work.", "--max-iterations", 1, env=env)
    assert done.code == 0, done.stderr
    assert "claude, acme/large (from ANTHROPIC_MODEL)" in done.stdout + done.stderr
    for request in model.requests:
        sent = [request.headers.get(name) for name in ("authorization", "x-api-key", "x-team", "x-app")]
        assert sent == [f"Bearer {model.key}", None, "canary-team", "canary-app"]
        assert request.body["model"] == "acme/large"
        assert "context-management" not in request.headers["anthropic-beta"]
    kept = [path.read_text(errors="replace") for path in ralph.run.path.rglob("*") if path.is_file()]
    assert "ANTHROPIC_MODEL=acme/large" in model.tool_results[0]
    assert "canary" not in str([*kept, *model.tool_results, done.stdout, done.stderr])
