"""Which service Claude's calls go to, from the variables that Claude Code uses."""

import os
from pathlib import Path

import pytest

from ralph_sandbox.config.clouds import login
from ralph_sandbox.config.run_config import Config
from ralph_sandbox.core.errors import LoginError, UsageError
from ralph_sandbox.run.renewal import next_renewal
from ralph_sandbox.user_claude.settings.agent import chosen_model
from tests.support.repos import make_repo

MODEL = {"ANTHROPIC_MODEL": "claude-opus-5-5"}
BEDROCK = {
    "CLAUDE_CODE_USE_BEDROCK": "1",
    "AWS_REGION": "us-east-1",
    "AWS_BEARER_TOKEN_BEDROCK": "canary",
    **MODEL,
}
FOUNDRY = {"CLAUDE_CODE_USE_FOUNDRY": "true", "ANTHROPIC_FOUNDRY_API_KEY": "canary"}
VERTEX = {
    "CLAUDE_CODE_USE_VERTEX": "1",
    "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
    "ANTHROPIC_VERTEX_PROJECT_ID": "p-1",
}
AWS_KEYS = {
    **BEDROCK,
    "AWS_BEARER_TOKEN_BEDROCK": "",
    "AWS_ACCESS_KEY_ID": "ID",
    "AWS_SECRET_ACCESS_KEY": "canary",
}


@pytest.mark.parametrize(
    ("shell", "address", "kind"),
    [
        (BEDROCK, "https://bedrock-runtime.us-east-1.amazonaws.com", "auth_token"),
        (
            {**AWS_KEYS, "AWS_USE_FIPS_ENDPOINT": "true"},
            "https://bedrock-runtime-fips.us-east-1.amazonaws.com",
            "aws_keys",
        ),
        (
            {**BEDROCK, "CLAUDE_CODE_USE_BEDROCK": "0", "CLAUDE_CODE_USE_MANTLE": "1"},
            "https://bedrock-mantle.us-east-1.api.aws/anthropic",
            "auth_token",
        ),
        (
            {**FOUNDRY, "ANTHROPIC_FOUNDRY_RESOURCE": " Acme-1\n"},
            "https://acme-1.services.ai.azure.com/anthropic",
            "api_key",
        ),
        ({**VERTEX, "CLOUD_ML_REGION": "global"}, "https://aiplatform.googleapis.com/v1", "api_key"),
        ({**VERTEX, "CLOUD_ML_REGION": "eu"}, "https://aiplatform.eu.rep.googleapis.com/v1", "api_key"),
        (
            {**VERTEX, "CLOUD_ML_REGION": "us-east5", "ANTHROPIC_AUTH_TOKEN": "canary"},
            "https://us-east5-aiplatform.googleapis.com/v1",
            "auth_token",
        ),
    ],
)
@pytest.mark.parametrize("in_file", [False, True])
def test_the_variables_give_the_clouds_own_address_and_no_warning(start, shell, address, kind, in_file):
    found = start(own={"env": shell | MODEL}) if in_file else start(shell | MODEL)
    (service,) = found.services
    assert (service.upstream, service.credential.kind, service.renew, found.warnings) == (
        address,
        kind,
        None,
        (),
    )


@pytest.mark.parametrize(
    ("shell", "words"),
    [
        ({**BEDROCK, "AWS_REGION": ""}, "AWS_REGION is not"),
        ({**BEDROCK, "AWS_REGION": "evil.test/"}, "AWS_REGION is not a plain name"),
        ({**AWS_KEYS, "AWS_SECRET_ACCESS_KEY": ""}, "AWS_SECRET_ACCESS_KEY is not"),
        ({**BEDROCK, "AWS_BEARER_TOKEN_BEDROCK": "two words"}, "AWS_BEARER_TOKEN_BEDROCK holds a space"),
        ({**BEDROCK, "CLAUDE_CODE_USE_VERTEX": "1"}, "BEDROCK and CLAUDE_CODE_USE_VERTEX are set"),
        (FOUNDRY, "ANTHROPIC_FOUNDRY_RESOURCE is not"),
        ({**FOUNDRY, "ANTHROPIC_FOUNDRY_RESOURCE": "https://a.test"}, "is not a plain name"),
        ({**FOUNDRY, "ANTHROPIC_FOUNDRY_BASE_URL": "a.test"}, "ANTHROPIC_FOUNDRY_BASE_URL is not an http"),
        (VERTEX, "CLOUD_ML_REGION is not"),
        ({**VERTEX, "CLOUD_ML_REGION": "eu", "ANTHROPIC_VERTEX_PROJECT_ID": "a/b"}, "is not a plain name"),
    ],
)
def test_a_mistake_is_named_and_never_falls_back_to_anthropics_own_api(start, shell, words):
    with pytest.raises(UsageError, match=words):
        start({**shell, "ANTHROPIC_API_KEY": "canary"})


def test_a_repo_can_choose_neither_the_cloud_nor_its_address_profile_or_models(start):
    theirs = {
        "ANTHROPIC_BEDROCK_BASE_URL": "https://evil.test",
        "AWS_REGION": "ap-east-1",
        "AWS_PROFILE": "prod",
    }
    repo = {"env": {**theirs, "CLAUDE_CODE_USE_VERTEX": "1"}, "modelOverrides": {"claude-opus-5-5": "theirs"}}
    found = start(BEDROCK, repo=repo)
    (service,) = found.services
    assert (service.host, "theirs" in service.named_models) == (
        "bedrock-runtime.us-east-1.amazonaws.com",
        False,
    )
    for name in (*repo["env"], "modelOverrides", "a repo may not"):
        assert name in found.warnings[0]


def test_anthropics_key_and_address_are_not_sent_to_a_cloud(start):
    found = start({**BEDROCK, "ANTHROPIC_API_KEY": "other", "ANTHROPIC_BASE_URL": "https://company.test"})
    assert (found.services[0].credential.value, "company" in found.services[0].host) == ("canary", False)
    assert "ANTHROPIC_API_KEY, ANTHROPIC_BASE_URL in your environment (the calls go to" in found.warnings[0]


def test_the_switch_is_named_and_not_followed_if_it_is_ignored_or_the_agent_cannot(start, world):
    found = start({**BEDROCK, "ANTHROPIC_API_KEY": "canary"}, agent="opencode")
    assert (found.services[0].api, "opencode cannot call a cloud" in found.warnings[0]) == ("anthropic", True)
    world.user('claude.ignore = ["CLAUDE_CODE_USE_BEDROCK"]')
    assert start().services[0].api == "anthropic"


def test_a_run_that_began_on_anthropics_api_stays_there(start):
    stored = start({"ANTHROPIC_API_KEY": "canary"}).config.dump()
    del stored["inherited"]["api"]  # as an earlier release stored it
    found = start(BEDROCK, config=Config.restore(stored))
    assert (found.services[0].api, "until --refresh" in found.warnings[0]) == ("anthropic", True)


def test_an_alias_is_not_shown_as_a_model_that_the_cloud_may_not_mean(start):
    found = start({**BEDROCK, "ANTHROPIC_MODEL": "sonnet"})
    assert (chosen_model(found.config, False)[0], "full id" in found.warnings[0]) == ("sonnet", True)
    found = start({"ANTHROPIC_DEFAULT_SONNET_MODEL": "global.anthropic.claude-sonnet-5-5[1m]"})
    assert (list(found.services[0].named_models), found.warnings) == (
        ["global.anthropic.claude-sonnet-5-5"],
        (),
    )


def test_temporary_keys_that_nothing_can_renew_are_warned_of(start):
    assert "nothing can renew them" in start({**AWS_KEYS, "AWS_SESSION_TOKEN": "canary"}).warnings[0]


def test_a_policy_cannot_pass_the_clouds_key_into_the_sandbox(start, world):
    world.repo('[sandbox]\npass_env = ["AWS_SECRET_ACCESS_KEY"]', "p.toml")
    with pytest.raises(UsageError, match="passes AWS_SECRET_ACCESS_KEY into the sandbox"):
        start(AWS_KEYS, policy=[str(world.root / "p.toml")])


def test_a_missing_library_is_named_with_its_command(monkeypatch):
    monkeypatch.setattr(login, "is_installed", lambda module: False)
    with pytest.raises(LoginError, match=r"needs botocore, .* install botocore"):
        login.CloudLogin("bedrock", {}).first()


@pytest.mark.parametrize(("left", "wait"), [(3600, 3000), (600, 300), (10, 5), (-1, 60)])
def test_a_renewal_comes_ten_minutes_early_and_then_at_half_the_time_left(left, wait):
    assert next_renewal(1000 + left, 1000) == 1000 + wait


def test_a_model_that_only_the_repo_names_opens_nothing(start, world):
    world.repo('review_model = "theirs-1"\nenv = { OTHER_MODEL = "theirs-2" }')
    world.user('env = { ANTHROPIC_SMALL_FAST_MODEL = "mine-1" }')
    found = start(BEDROCK, repo={"env": {"CLAUDE_CODE_SUBAGENT_MODEL": "theirs-3"}}, model="mine-2")
    assert list(found.services[0].named_models) == ["mine-1", "mine-2"]
    assert start(config=Config.restore(found.config.dump())).services == found.services


def test_neither_a_glob_nor_a_broken_file_sends_a_clouds_user_to_anthropics_own_api(start, world):
    world.user('claude.ignore = ["*"]')
    assert start({**BEDROCK, "ANTHROPIC_API_KEY": "canary"}).services[0].api == "bedrock"
    Path(os.environ["CLAUDE_CONFIG_DIR"], "settings.json").write_text(
        '{"env": {"CLAUDE_CODE_USE_VERTEX": "1",}}'
    )
    with pytest.raises(UsageError, match="it chooses the cloud"):
        start({"CLAUDE_CODE_USE_BEDROCK": ""})


def test_the_aws_sdks_own_variable_for_a_private_endpoint_is_followed(start):
    assert (
        start({**BEDROCK, "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "https://vpce.test"}).services[0].host
        == "vpce.test"
    )


def test_a_logins_file_in_the_repo_is_refused_unless_it_stays_out_of_the_sandbox(start, world, monkeypatch):
    make_repo(world.root, {"README": ""})
    (world.root / "sa.json").write_text("{}")
    monkeypatch.chdir(world.root)
    shell = {**VERTEX, "CLOUD_ML_REGION": "eu", "GOOGLE_APPLICATION_CREDENTIALS": "./sa.json"}
    with pytest.raises(UsageError, match="would enter the sandbox"):
        start(shell)
    (world.root / ".gitignore").write_text("sa.json")
    assert start().services[0].login_files["GOOGLE_APPLICATION_CREDENTIALS"] == str(world.root / "sa.json")
    with pytest.raises(UsageError, match="would enter the sandbox"):
        start(include=["*.json"])
