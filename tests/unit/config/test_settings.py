import os

import pytest

from ralph_sandbox.config.credentials import DEFAULT_UPSTREAM, find_credential, upstream
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.terms import Limits
from ralph_sandbox.run import container_specs
from ralph_sandbox.sandbox.job import LocalService


def test_the_defaults_are_finite_and_reach_the_model_only(world):
    config = world.load()
    assert config.limits() == Limits(10, 25, None, 8 * 3600, 3, None, None, 3600, 900, 1800)
    assert config.policy.headline == "strict: the model only"
    assert config.warnings == ()


def test_flags_beat_variables_beat_the_repo_beats_the_user(world, monkeypatch):
    world.user('model = "user"\neffort = "user"\nsetup = "user"\ncompletion_promise = "user"')
    world.repo('model = "repo"\neffort = "repo"\nsetup = "repo"')
    monkeypatch.setenv("RALPH_MODEL", "variable")
    monkeypatch.setenv("RALPH_EFFORT", "variable")
    config = world.load(model="flag")
    found = config.settings
    assert (found.model, found.effort) == ("flag", "variable")
    assert (found.setup, found.completion_promise) == ("repo", "user")
    assert config.explicit == {"model", "effort"}


def test_protected_paths_add_up_and_checks_are_replaced(world):
    world.user('protect = "a"\nverify = "user"')
    world.repo('protect = ["b"]\nverify = ["repo"]')
    found = world.load(protect=("c",), verify=("flag",)).settings
    assert (found.protect, found.verify) == (("a", "b", "c"), ("flag",))


def test_tables_merge_key_by_key(world, monkeypatch):
    world.user('[image]\nbase = "node:22"')
    monkeypatch.setenv("RALPH_IMAGE__APT", "jq, postgresql")
    recipe = container_specs.recipe(world.load())
    assert (recipe.project_base, recipe.apt) == ("node:22", ("jq", "postgresql"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('["a", "b"]', ("a", "b")),
        ("grep '5\u00a0kg' out", ("grep '5\u00a0kg' out",)),
        ("make test, twice", ("make test, twice",)),
        ('[ "$CI" = "1" ]', ('[ "$CI" = "1" ]',)),
    ],
)
def test_a_variable_holds_one_command_or_a_json_list(world, monkeypatch, text, expected):
    monkeypatch.setenv("RALPH_VERIFY", text)
    assert world.load().settings.verify == expected


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ('"90s"', "max_time", 90),
        ('"1h30m"', "max_time", 5400),
        ("5", "max_cost", 5),
        ('"$5"', "max_cost", 5),
        ("5.00", "max_cost", 5),
        ('"200k"', "max_tokens", 200_000),
        ('"2GB"', "max_workspace_size", 2 << 30),
    ],
)
def test_amounts_are_read_as_people_write_them(world, text, name, value):
    world.repo(f"{name} = {text}")
    assert getattr(world.load().settings, name) == value


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(world, encoding, newline):
    text = '# Настройки\n\tverify\t=\t["échec 試験"]  \nsetup = """\na\nb"""\n'
    (world.root / "ralph.toml").write_bytes(text.replace("\n", newline).encode(encoding))
    found = world.load().settings
    assert (found.verify, found.setup) == (("échec 試験",), "a\nb")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "\nmax_iteratons = 3",
            "ralph.toml:2: max_iteratons is not a known key. Did you mean max_iterations?",
        ),
        ("max-cost = 3", "ralph.toml:1: max-cost is not a known key. Did you mean max_cost?"),
        ('[image]\n\natp = ["jq"]', "ralph.toml:3: image.atp is not a known key. Did you mean apt?"),
        ('[image]\nverify = "x"', "ralph.toml:2: image.verify is not a known key. Move it above the first"),
        ('apt = ["jq"]', "ralph.toml:1: apt is not a known key. It belongs under [image]."),
        ('[services.db]\ncomand = "x"', "ralph.toml:2: services.db.comand is not a known key. Did you mean"),
        ("[services.db]\nport = 5432", "ralph.toml:1: services.db.command is missing."),
        ('[network]\nallow = ["a.test"]', "ralph.toml:1: network is not a known key. It goes in a policy"),
        ('\n\nmax_time = "soon"', "ralph.toml:3: max_time: 'soon' is not a duration"),
        ('max_cost = "5,00"', "ralph.toml:1: max_cost: '5,00' is not a cost"),
        ("max_cost = 0", "ralph.toml:1: max_cost: it must be more than zero"),
        ("max_cost = nan", "ralph.toml:1: max_cost: it must be more than zero"),
        ("max_cost = true", "ralph.toml:1: max_cost: 'True' is not a cost"),
        ("max_iterations = 2.5", "ralph.toml:1: max_iterations: "),
        ("max_iterations = -1", "ralph.toml:1: max_iterations: "),
        ('keep_context = "maybe"', "ralph.toml:1: keep_context must be true or false."),
        ('completion_promise = " "', "ralph.toml:1: completion_promise: it is empty."),
        ('allow = ["https://a.test/"]', "ralph.toml:1: allow: 'https://a.test/' is not a host rule"),
        ('protect = ["!tests"]', "ralph.toml:1: protect: '!tests' makes an exception"),
        ('[image]\napt = ["-o=x"]', "ralph.toml:2: image.apt: '-o=x' is not the name of an apt package"),
        ("\nmax_time = 1h", "ralph.toml:2: this is not valid TOML"),
        *(
            pytest.param(
                f"\n{form.format(key * 20_000 + 'a')}",
                "toml:2: this is not valid TOML (a dotted key has more than 32 parts)",
                id=form + key,
            )
            for form in ("{} = 1", "[{}]", "env = {{ {} = 1 }}")
            for key in ("a.", '"\\"" . ')
        ),
        ("setup = \u201cmake\u201d", "Replace the curly quotes"),
        ('verify = ["npm\u00a0test"]', "ralph.toml:1: verify: it holds an invisible or non-breaking space"),
        ("```toml\nmax_cost = 1\n```", "Remove the Markdown fence"),
        ('setup = "a"\nsetup = "b"', "ralph.toml:2: this is not valid TOML"),
        ('_env_file = ".env"', "ralph.toml:1: _env_file is not a known key."),
    ],
)
def test_a_mistake_is_named_with_its_file_line_and_cause(world, text, message):
    world.repo(text)
    assert message in world.refusal()


def test_a_mistaken_flag_or_variable_is_named_as_it_was_typed(world, monkeypatch):
    assert world.refusal(max_time="soon").startswith("--max-time: 'soon' is not a duration")
    monkeypatch.setenv("RALPH_MAX_COST", "lots")
    assert world.refusal().startswith("RALPH_MAX_COST: 'lots' is not a cost")
    monkeypatch.setenv("RALPH_MAX_COTS", "5")
    assert world.refusal() == "RALPH_MAX_COTS is not a setting. Did you mean RALPH_MAX_COST?"


def test_another_tools_variable_only_warns(world, monkeypatch):
    monkeypatch.setenv("RALPH_SOUND_EFFECTS", "1")
    assert world.load().warnings == (
        "RALPH_SOUND_EFFECTS is not a setting of ralph-sandbox, and is ignored.",
    )


def test_the_repos_dotenv_is_never_read(world):
    world.repo("RALPH_MAX_COST=999", ".env")
    assert world.load().settings.max_cost is None


def test_a_fifo_or_a_huge_file_is_refused_without_waiting(world):
    world.repo("#" * (2 << 20))
    assert "larger than 1 MB" in world.refusal()
    (world.root / "ralph.toml").unlink()
    os.mkfifo(world.root / "ralph.toml")
    assert "not a regular file" in world.refusal()


def test_a_subscription_has_no_dollar_cap_unless_one_is_set(world):
    subscription = find_credential({"CLAUDE_CODE_OAUTH_TOKEN": "dummy"}).subscription
    assert world.load().limits(subscription).max_cost is None
    assert world.load(max_cost="25").limits(subscription).max_cost == 25
    assert world.load().limits(find_credential({"ANTHROPIC_AUTH_TOKEN": "dummy"}).subscription).max_cost == 25


def test_iterations_follow_the_flag_then_the_task_file_then_the_settings_then_the_list(world):
    assert world.load().limits(open_tasks=8).max_iterations == 16
    world.repo("max_iterations = 4")
    assert world.load().limits(open_tasks=8).max_iterations == 4
    assert world.load().limits(task_iterations=7).max_iterations == 7
    assert world.load(max_iterations="0").limits(task_iterations=7).max_iterations is None


def test_services_reach_the_blueprint(world):
    world.repo(
        '[services.db]\ncommand = "serve"\nport = 5432\ntimeout = "1m"\nenv = { PGHOST = "localhost" }'
    )
    services = container_specs.sandbox_spec(world.load(), "run", "image").services
    assert services == (LocalService("db", "serve", None, 5432, {"PGHOST": "localhost"}, 60),)


def test_a_custom_agent_brings_its_install_step_and_keeps_its_key_to_itself(world, monkeypatch):
    monkeypatch.setenv("AMP_KEY", "dummy")
    world.user('[agents.amp]\ninstall = "get amp"\ncommand = "amp -x"\nenv = ["AMP_KEY"]')
    config = world.load(agent="amp")
    assert container_specs.recipe(config).agent_installs == ("get amp",)
    assert not container_specs.agent(config).brokered
    assert "AMP_KEY" not in container_specs.sandbox_spec(config, "run", "image").env


def test_only_the_certificates_of_an_extra_ca_file_are_taken(world):
    certificate = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    world.user('extra_ca = "ca.pem"')
    assert "is missing, or holds no certificate" in world.refusal()
    world.user(f"-----BEGIN PRIVATE KEY-----\nBBBB\n-----END PRIVATE KEY-----\n{certificate}", "ca.pem")
    assert container_specs.recipe(world.load()).extra_ca == certificate


def test_a_mistyped_price_is_refused_before_anything_starts(world):
    world.user("[prices.mine]\ninput = 1\nouptut = 2")
    assert "Did you mean `output`?" in world.refusal()


def test_the_api_key_is_preferred_and_never_shown():
    credential = find_credential({"CLAUDE_CODE_OAUTH_TOKEN": "other", "ANTHROPIC_API_KEY": " canary\n"})
    assert (credential.kind, credential.value) == ("api_key", "canary")
    assert "canary" not in repr(credential)
    assert upstream({}) == DEFAULT_UPSTREAM


@pytest.mark.parametrize(
    ("read", "env"),
    [
        (find_credential, {}),
        (find_credential, {"ANTHROPIC_API_KEY": "canary\nX-Other: 1"}),
        (upstream, {"ANTHROPIC_BASE_URL": "https://me:canary@models.test"}),
        (upstream, {"ANTHROPIC_BASE_URL": "canary.test"}),
    ],
)
def test_a_bad_credential_or_upstream_is_refused_without_being_repeated(read, env):
    with pytest.raises(UsageError, match="ANTHROPIC_") as caught:
        read(env)
    assert "canary" not in str(caught.value)


@pytest.mark.parametrize("name", ["gcc zip", "-oDebug=1", "gcc;id", "*", "./local.deb", "", "libc6:AMD_64"])
def test_a_package_name_is_only_a_name(world, name):
    with pytest.raises(UsageError, match="not the name of an apt package"):
        world.load(image={"apt": [name]})
