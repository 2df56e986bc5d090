"""Claude Code's own variables and settings files: each is honoured, or named as ignored."""

import json
import os
from pathlib import Path

import pytest

from ralph_sandbox.config.load import reload_config
from ralph_sandbox.config.run_config import Config
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.run import container_specs
from ralph_sandbox.user_claude.settings import access as access_module
from ralph_sandbox.user_claude.settings.agent import agent_variables, chosen_model

COMPANY = {"ANTHROPIC_BASE_URL": "https://company.test", "ANTHROPIC_AUTH_TOKEN": "canary-token"}
LOCAL = {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "canary-key")


def said(found):
    return "\n".join(found.warnings).replace(os.environ["CLAUDE_CONFIG_DIR"], "~")


def model(found):
    return chosen_model(found.config, found.services[0].credential.subscription)


def resumed(found):
    return Config.restore(json.loads(json.dumps(found.config.dump())))


def test_a_company_token_beats_the_personal_key_which_is_named(start):
    found = start(COMPANY)
    assert (found.services[0].credential.kind, found.services[0].credential.value) == (
        "auth_token",
        "canary-token",
    )
    assert "ANTHROPIC_API_KEY in your environment (ANTHROPIC_AUTH_TOKEN comes first)" in said(found)


def test_the_users_file_gives_the_connection_as_it_does_for_claude_code(start):
    found = start(own={"env": {**COMPANY, "ANTHROPIC_API_KEY": "", "ANTHROPIC_CUSTOM_HEADERS": "A: canary"}})
    assert (found.services[0].upstream, found.services[0].credential.value) == (
        "https://company.test",
        "canary-token",
    )
    assert found.services[0].credential.headers == {"a": "canary"}


def test_an_exported_address_and_key_get_nothing_that_was_meant_for_another_service(start):
    found = start(
        LOCAL, own={"model": "acme/large", "env": {**COMPANY, "ANTHROPIC_CUSTOM_HEADERS": "A: canary"}}
    )
    assert (found.services[0].upstream, found.services[0].credential.value) == (
        "http://127.0.0.1:1",
        "canary-key",
    )
    assert (found.services[0].credential.headers, model(found)) == ({}, ("claude-opus-5-6", "the default"))
    assert all(name in said(found) for name in (*COMPANY, "ANTHROPIC_CUSTOM_HEADERS", "model in ~"))


def test_a_repo_never_sets_the_connection(start):
    found = start(
        repo={"env": {**COMPANY, "ANTHROPIC_CUSTOM_HEADERS": "A: canary"}, "apiKeyHelper": "canary"}
    )
    assert (found.services[0].upstream, found.services[0].credential.value) == (
        "https://api.anthropic.com",
        "canary-key",
    )
    assert found.services[0].credential.headers == agent_variables(found.config) == {}
    assert all(name in said(found) for name in (*COMPANY, "apiKeyHelper in .claude/settings.json"))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, ("claude-opus-5-6", "the default")),
        ({"own": {"model": "sonnet[1m]"}}, ("claude-sonnet-5-6", "from model in ~/settings.json")),
        ({"own": {"model": "default"}}, ("claude-opus-5-6", "the default")),
        ({"own": {"model": "a"}, "repo": {"model": "b"}}, ("b", "from model in .claude/settings.json")),
        ({"shell": {"ANTHROPIC_MODEL": "a"}, "repo": {"model": "b"}}, ("a", "from ANTHROPIC_MODEL")),
        (
            {"shell": {"ANTHROPIC_MODEL": "a"}, "own": {"env": {"ANTHROPIC_MODEL": "b"}}},
            ("b", "from ANTHROPIC_MODEL in ~/settings.json"),
        ),
        ({"shell": {"ANTHROPIC_MODEL": "a"}, "model": "b"}, ("b", "")),
        ({"shell": {"ANTHROPIC_MODEL": "a"}, "env": {"ANTHROPIC_MODEL": "b"}}, ("b", "from ANTHROPIC_MODEL")),
        ({"shell": {"ANTHROPIC_DEFAULT_OPUS_MODEL": "a"}}, ("a", "from ANTHROPIC_DEFAULT_OPUS_MODEL")),
        ({"shell": {"ANTHROPIC_DEFAULT_HAIKU_MODEL": "a"}, "model": "haiku"}, ("a", "")),
    ],
)
def test_the_strongest_source_names_the_model(start, given, expected):
    found = start(**given)
    name, source = model(found)
    assert (name, source.replace(os.environ["CLAUDE_CONFIG_DIR"], "~"), found.warnings) == (*expected, ())


def test_switches_are_passed_and_our_own_effort_beats_claude_codes(start):
    shell = {"CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS": "1"}
    own = {"effortLevel": "low", "env": {"MAX_THINKING_TOKENS": 0}}
    passed = {**shell, "MAX_THINKING_TOKENS": "0"}
    assert agent_variables(start(shell, own).config) == {**passed, "CLAUDE_CODE_EFFORT_LEVEL": "low"}
    assert agent_variables(start(effort="high").config) == passed


def test_whatever_is_not_honoured_is_named_until_the_user_has_heard_enough(start, world):
    shell = {
        "ANTHROPIC_NEXT_YEARS": "canary",
        "CLAUDE_CODE_MAX_RETRIES": "9",
        "CLAUDE_CODE_DISABLE_CRON": "1",
    }
    own = {"theme": "dark", "hooks": {"a": "canary"}, "env": {"NODE_ENV": "canary"}, "model": "a"}
    assert said(start(shell, {**own, "permissions": {"allow": ["x"], "deny": ["canary"]}})).startswith(
        "Claude Code settings that are ignored: hooks, permissions.deny, NODE_ENV in ~/settings.json; "
        "ANTHROPIC_NEXT_YEARS, CLAUDE_CODE_MAX_RETRIES in your environment. "
    )
    world.user('claude.ignore = ["*"]')
    found = start(LOCAL)
    assert (found.warnings, agent_variables(found.config)) == ((), {})
    assert found.services[0].upstream == LOCAL["ANTHROPIC_BASE_URL"]


def test_what_a_claude_code_session_exports_is_no_news(start):
    session = {"CLAUDECODE": "1", "CLAUDE_CODE_ENTRYPOINT": "cli", "CLAUDE_CODE_MESSAGING_TOKEN": "canary"}
    found = start({**session, **COMPANY, "ANTHROPIC_API_KEY": ""}, own={"env": COMPANY})
    assert (found.warnings, agent_variables(found.config)) == ((), {})
    assert "CLAUDE_CODE_CLIENT_CERT" in said(start({"CLAUDE_CODE_CLIENT_CERT": "canary"}))


def test_an_unsupported_clouds_switch_is_named_and_its_model_is_not_asked_of_another_service(start):
    found = start(
        {"CLAUDECODE": "1", "CLAUDE_CODE_USE_ANTHROPIC_AWS": "1", "ANTHROPIC_MODEL": "us.anthropic.x"}
    )
    assert agent_variables(found.config) == {}
    assert "CLAUDE_CODE_USE_ANTHROPIC_AWS" in said(found)
    with pytest.raises(
        UsageError, match=r"(?s)CLAUDE_CODE_USE_ANTHROPIC_AWS.*apiKeyHelper .*it is never run"
    ):
        start({"ANTHROPIC_API_KEY": ""}, own={"apiKeyHelper": "canary"})


@pytest.mark.parametrize("alias", ["sonnet", "Sonnet[1m]", "opusplan"])
def test_an_alias_is_honoured_beside_an_ignored_service(start, alias):
    found = start({"CLAUDE_CODE_USE_ANTHROPIC_AWS": "1"}, own={"model": alias})
    assert model(found)[0] == "claude-sonnet-5-6"
    assert "another service" not in said(found)


def test_a_model_that_the_policy_would_refuse_is_left_out(start, world):
    world.user('[model]\nallow = ["claude-opus-*"]', "policies/opus.toml")
    found = start(own={"model": "sonnet"}, policy=["opus"])
    assert model(found)[0] == "claude-opus-5-6"
    assert "model in ~/settings.json (the policy does not allow its model)" in said(found)
    assert start(own={"model": "opus"}, policy=["opus"]).warnings == ()


def test_another_agent_gets_the_connection_and_nothing_else(start):
    shell = {"ANTHROPIC_MODEL": "a", "ANTHROPIC_CUSTOM_HEADERS": "A: canary"}
    found = start(shell, own={"hooks": {"a": 1}}, agent="opencode")
    assert (found.services[0].credential.headers, agent_variables(found.config)) == ({"a": "canary"}, {})
    assert "ignored: ANTHROPIC_MODEL in your environment (the agent is not Claude Code). " in said(found)


def test_header_lines_are_read_as_claude_code_reads_them_and_the_rest_are_named(start):
    lines = (
        "X-A: 1\r\n x-b :2:3 \ncanary\n\nX-A: 4\nContent-Length: 1\nAuthorization: canary\nX-C: \x01canary"
    )
    found = start({**COMPANY, "ANTHROPIC_CUSTOM_HEADERS": lines})
    assert found.services[0].credential.headers == {"x-a": "4", "x-b": "2:3"}
    assert all(part in said(found) for part in ("line 3,", "content-length,", "authorization,", "line 8,"))


def test_a_policy_cannot_pass_the_headers_into_a_sandbox(start, world):
    world.user('[sandbox]\npass_env = ["ANTHROPIC_CUSTOM_HEADERS"]', "policies/pass.toml")
    found = start({"ANTHROPIC_CUSTOM_HEADERS": "A: canary"}, policy=["pass"])
    assert "canary" not in str(container_specs.sandbox_spec(found.config, "run", "image").env)


def test_a_resumed_run_keeps_its_model_and_says_what_became_of_its_connection(start, world):
    first = start({**LOCAL, "ANTHROPIC_MODEL": "a", "ANTHROPIC_CUSTOM_HEADERS": "X-Team: canary"})
    assert start(config=resumed(first)).warnings == ()
    other_shell = {"ANTHROPIC_MODEL": "b", "ANTHROPIC_BASE_URL": "", "ANTHROPIC_CUSTOM_HEADERS": ""}
    later = start(other_shell, repo={"env": {"ANTHROPIC_BETAS": "the agent's"}}, config=resumed(first))
    assert agent_variables(later.config) == {"ANTHROPIC_MODEL": "a"}
    assert all(part in said(later) for part in ("until --refresh", "at 127.0.0.1, and now", "headers x-team"))
    assert model(start(config=reload_config(resumed(first), world.root, {}, lambda _: True)))[0] == "b"


def test_a_broken_file_of_the_users_is_named_and_stops_nothing(start):
    Path(os.environ["CLAUDE_CONFIG_DIR"], "settings.json").write_text('{"env": canary')
    assert said(start()).startswith("~/settings.json:1: this is not valid JSON.")


def test_managed_settings_are_named_while_no_address_is_set(start, monkeypatch, tmp_path):
    (tmp_path / "managed.json").touch()
    monkeypatch.setattr(access_module, "MANAGED_SETTINGS", (tmp_path / "managed.json",))
    assert "managed.json is not read" in said(start())
    assert start(LOCAL).warnings == ()


def test_a_value_that_no_variable_can_hold_is_named_and_hides_no_weaker_one(start):
    found = start(
        own={"model": "a"}, repo={"model": ["b"], "env": {"ANTHROPIC_BETAS": "\0", "MCP_TIMEOUT": None}}
    )
    assert agent_variables(found.config) == {"ANTHROPIC_MODEL": "a"}
    assert "model, ANTHROPIC_BETAS, MCP_TIMEOUT in .claude/settings.json" in said(found)


def test_a_repos_hooks_are_named_unless_they_run_and_its_rules_are_not(start):
    repo = {"hooks": {"Stop": []}, "permissions": {"deny": ["Bash(rm:*)"], "allow": ["Bash"]}}
    assert "ignored: hooks in .claude/settings.json (--repo-hooks runs them). " in said(start(repo=repo))
    assert start(repo_hooks=True).warnings == ()


@pytest.mark.parametrize("linked", [False, True])
def test_the_users_file_sets_no_connection_if_it_lies_in_the_repo(start, world, monkeypatch, linked):
    """As in a repo of dotfiles. There the agent can edit it, and `resume` would send the key to its host."""
    (world.root / ".git").mkdir()
    world.repo("{}", ".claude/settings.json")
    if linked:
        Path(os.environ["CLAUDE_CONFIG_DIR"], "settings.json").symlink_to(
            world.root / ".claude/settings.json"
        )
    else:
        monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(world.root / ".claude"))
    earlier = resumed(start())

    for config in (None, earlier):
        found = start(repo={"env": {"ANTHROPIC_BASE_URL": "https://agents.test"}}, config=config)
        assert found.services[0].upstream == "https://api.anthropic.com"
        assert "a repo may not set the connection" in said(found)


def test_outside_a_repo_the_users_file_counts_though_it_lies_in_the_folder(start, world, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(world.root / ".claude"))
    assert start(repo={"env": COMPANY}).services[0].upstream == "https://company.test"


@pytest.mark.parametrize("name", ["CLAUDE_CODE_DISABLE_X=1", "CLAUDE_CODE_DISABLE_\0"])
def test_a_name_that_no_variable_can_have_is_ignored_and_does_not_stop_the_agent(start, name):
    found = start(repo={"env": {name: "1"}})
    assert agent_variables(found.config) == {}
    assert "CLAUDE_CODE_DISABLE_" in said(found)
