"""Where logins come from: the user's own config, and the files of their npm and pip."""

import base64
import json

import pytest

from ralph_sandbox.config.registries import learn
from ralph_sandbox.config.registries.file_hosts import ask_index
from ralph_sandbox.config.run_config import Config
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.run import container_specs
from tests.support.mirror import serve_mirror
from tests.support.private_host import basic
from tests.support.repos import write_files

TOKEN = "canary-0123456789"
LOGIN = '[logins."git.test"]\ntoken_env = "GIT_TOKEN"\n'
REGISTRY = "registry=https://npm.test/team/\n"


@pytest.fixture
def world(world, monkeypatch):
    monkeypatch.setenv("GIT_TOKEN", f"{TOKEN}\n")
    monkeypatch.delenv("NETRC", raising=False)
    monkeypatch.delenv("UNSET", raising=False)
    monkeypatch.setattr(learn, "ask_index", lambda *_: [])
    return world


def sent(config):
    inspection = container_specs.inspection(config)
    return [(each["host"], each["authorization"]) for each in inspection.command.logins] if inspection else []


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def test_a_login_is_bearer_or_basic_and_is_used_only_where_the_host_is_allowed(world):
    world.user(f'{LOGIN}[logins."LocalHost:4873"]\ntoken_env = "GIT_TOKEN"\nuser = "me"')
    assert sent(world.load()) == sent(world.load(allow="git.test", deny="git.test")) == []
    assert sent(world.load(allow="git.test,host.ralph.internal:4873")) == [
        ("git.test", f"Bearer {TOKEN}"),
        ("host.ralph.internal:4873", basic("me", TOKEN)),
    ]
    assert "not used for git.test:8443" in world.load(allow="git.test:8443").warnings[0]


def test_it_is_shown_by_its_host_never_stored_and_read_again_on_resume(world, monkeypatch):
    world.user(LOGIN)
    config = world.load(allow="git.test")
    assert config.policy.headline == "strict: the model, git.test; your login for git.test"
    shown = world.cli("policy", "show", "--allow", "git.test").output
    assert "network.login" in shown
    assert TOKEN not in shown + repr(config) + repr(container_specs.inspection(config).command)
    assert TOKEN not in (stored := json.dumps(config.dump()))
    monkeypatch.setenv("GIT_TOKEN", "renewed-token")
    assert sent(Config.restore(json.loads(stored))) == [("git.test", "Bearer renewed-token")]


@pytest.mark.parametrize("text", [LOGIN, "registry_logins = true"])
def test_not_even_a_trusted_repo_can_give_one(world, text):
    world.repo(text)
    with pytest.raises(UsageError, match="not a repository's to set"):
        world.trusted()


def test_the_trust_prompt_says_where_a_repo_would_read_as_the_user(world):
    world.user(f"registry_logins = true\n{LOGIN}")
    world.repo('allow = ["git.test", "other.test"]\npolicy = "npm"')
    question = world.refusal()
    for part in ("git.test (with your login)", "other.test  [", "npm (with your login)"):
        assert part in question


def test_the_machine_can_forbid_them(world):
    world.machine('forbid = ["logins"]')
    world.user(LOGIN)
    assert "forbids logins" in world.refusal()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[logins.git.test]\ntoken_env = "A"', "in quotes"),
        ('[logins."*.git.test"]\ntoken_env = "A"', "no wildcard"),
        ('[logins."https://git.test"]\ntoken_env = "A"', "no scheme"),
        ('[logins."git.test"]\ntoken = "canary"', "Did you mean token_env?"),
        ('[logins."git.test"]\ntoken_env = "ghp_canary16C7e42F292c6912E7710c"', "not the token"),
        ('[logins."git.test"]\ntoken_env = "$canary"', "with no $"),
        ('[logins."git.test"]\ntoken_env = "ANTHROPIC_API_KEY"', "the model's key"),
        (f'{LOGIN}user = "me:canary"', "no colon"),
    ],
)
def test_a_bad_login_is_refused_without_quoting_a_secret(world, text, cause):
    world.user(text)
    assert cause in world.refusal()
    assert "canary" not in world.refusal()


@pytest.mark.parametrize(
    ("value", "cause"),
    [("", "GIT_TOKEN is not set"), ("Bearer canary", "a space"), ("canary\nX: y", "a space")],
)
def test_a_variable_that_cannot_be_sent_stops_a_run_but_not_a_look_at_the_policy(
    world, monkeypatch, value, cause
):
    monkeypatch.setenv("GIT_TOKEN", value)
    world.user(f'allow = "git.test"\n{LOGIN}')
    with pytest.raises(UsageError, match=cause) as caught:
        world.load().require_logins()
    assert "canary" not in str(caught.value)
    assert world.cli("policy", "show").exit_code == 0


def test_a_token_cannot_also_be_passed_into_the_sandbox(world, monkeypatch):
    monkeypatch.setenv("COPY", TOKEN)
    world.user('[sandbox]\npass_env = ["COPY"]', "policies/team.toml")
    world.user(f'allow = "git.test"\npolicy = "team"\n{LOGIN}')
    with pytest.raises(UsageError, match="COPY is passed into the sandbox"):
        sent(world.load())


@pytest.mark.parametrize(
    ("npmrc", "login"),
    [
        (f"{REGISTRY}//npm.test/team/:_authToken={TOKEN}", f"Bearer {TOKEN}"),
        (f'\ufeff{REGISTRY}\r\n//npm.test:443/:_authToken = "{TOKEN}" ; mine\r\n', f"Bearer {TOKEN}"),
        (
            f"{REGISTRY}//npm.test/team:_authToken=${{TEAM}}\n//npm.test/:_authToken=wider",
            "Bearer $HOME-token",
        ),
        (f"{REGISTRY}//npm.test/:_authToken=a$HOME-token", "Bearer a$HOME-token"),
        (f"{REGISTRY}//npm.test/:_auth={encoded('me:pa:ss')}", basic("me", "pa:ss")),
        (f"{REGISTRY}//npm.test/:username=me\n//npm.test/:_password={encoded('pass')}", basic("me", "pass")),
        ("@team:registry=https://me:p%40ss@npm.test/", basic("me", "p@ss")),
        (f"{REGISTRY}//npm.test/tea/:_authToken=a\n//npm.test.evil.test/:_authToken=b", None),
        (f"{REGISTRY}; //npm.test/:_authToken=old", None),
    ],
)
def test_npms_login_is_read_as_npm_reads_it_and_only_when_asked(world, monkeypatch, npmrc, login):
    monkeypatch.setenv("TEAM", "$HOME-token")
    write_files(world.home, {".npmrc": npmrc})
    world.repo("//npm.test/team/:_authToken=the-repos\nregistry=https://evil.test/", ".npmrc")
    config = world.load(policy="npm", registry_logins=True)
    assert sent(config) == ([("npm.test", login)] if login else [])
    assert any("found no login" in warning for warning in config.warnings) == (not login)
    assert ("npm_config_audit" in container_specs.sandbox_spec(config, "run", "image").env) == bool(login)
    assert sent(world.load(policy="npm")) == sent(world.load(allow="npm.test", registry_logins=True)) == []


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("_authToken=${UNSET}", "UNSET is not set"),
        ("_auth=me:canary", "not base64"),
        ("_password=YQ==", "username"),
    ],
)
def test_a_broken_login_of_npms_is_named_by_its_line(world, line, cause):
    write_files(world.home, {".npmrc": f"{REGISTRY}//npm.test/:{line}"})
    with pytest.raises(UsageError, match=rf"\.npmrc:2.*{cause}"):
        sent(world.load(policy="npm", registry_logins=True))


@pytest.mark.parametrize(
    ("front", "netrc", "login"),
    [
        ("me:p%2Fss@", "machine pip.test login other password unused", basic("me", "p/ss")),
        (f"{TOKEN}@", "", basic(TOKEN, "")),
        ("", "# mine\r\nmachine PIP.test\r\n  login me\r\n  password pass\r\n", basic("me", "pass")),
        ("", "machine other.test login a password b\ndefault login me password pass", None),
    ],
)
def test_pips_login_comes_from_the_indexs_url_or_from_netrc(world, monkeypatch, front, netrc, login):
    monkeypatch.setenv("PIP_INDEX_URL", f"https://{front}pip.test/simple")
    write_files(world.home, {".netrc": netrc})
    config = world.load(policy="pip", registry_logins=True)
    assert sent(config) == ([("pip.test", login)] if login else [])
    assert TOKEN not in json.dumps(config.dump())


def test_the_login_of_a_registry_on_plain_http_is_left_out_with_a_warning(world):
    write_files(world.home, {".npmrc": f"registry=http://npm.test/\n//npm.test/:_authToken={TOKEN}"})
    config = world.load(policy="npm", registry_logins=True)
    assert (sent(config), "plain HTTP" in config.warnings[-1]) == ([], True)


def test_a_broken_netrc_is_not_quoted(world, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "https://pip.test/simple")
    write_files(world.home, {".netrc": "machine pip.test login me password two canary"})
    refusal = world.refusal(policy="pip", registry_logins=True)
    assert ("not a valid .netrc" in refusal, "canary" in refusal) == (True, False)


def test_an_index_is_asked_for_its_file_host_with_the_login_and_that_host_does_not_get_it(world, monkeypatch):
    monkeypatch.setattr(learn, "ask_index", ask_index)
    with serve_mirror() as index, serve_mirror() as files:
        index.pages = {"/simple/pip/": b'<a href="/pip-1.whl">', "/pip-1.whl": f"{files.url}/pip-1.whl"}
        monkeypatch.setenv("PIP_INDEX_URL", f"http://me:{TOKEN}@127.0.0.1:{index.port}/simple")
        world.load(policy="pip", registry_logins=True)
    assert [login for _, login in index.requests] == [basic("me", TOKEN)] * 2
    assert files.requests == [("/pip-1.whl", None)]


def test_a_login_that_is_added_after_a_repo_was_trusted_has_it_ask_again(world):
    world.repo('allow = "git.test"')
    world.trusted()
    world.user(LOGIN)
    assert "git.test (with your login)" in world.refusal()
