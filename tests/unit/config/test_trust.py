import shutil

import pytest

from ralph_sandbox.config.load import load_config
from ralph_sandbox.config.policy import Key
from ralph_sandbox.core.errors import UsageError

UNTRUSTED = "ralph-sandbox trust"
NAMES_POLICY = 'policy = "p.toml"'


@pytest.mark.parametrize(
    ("settings", "policy", "shown"),
    [
        ('allow = ["a.test"]', "", "network.allow = a.test  [ralph.toml:1]"),
        ('policy = "npm"', "", "network.registries = npm"),
        ('policy = "public"', "", "network.public = true"),
        ('include = [".env"]', "", "include = .env"),
        ('prompt = ".env"', "", "prompt = .env"),
        ('prompt = "token.txt"', "", "prompt = token.txt"),
        ('prompt = ".git/notes.md"', "", "prompt = .git/notes.md"),
        ("max_cost = 25.001", "", "max_cost = $25.00"),
        ("max_iterations = 0", "", "max_iterations = no limit"),
        ('max_time = "9h"', "", "max_time = 9h"),
        ("min_free_space = 0", "", "min_free_space = 0 B"),
        ("allow_overage = true", "", "allow_overage = true"),
        ("repo_hooks = true", "", "repo_hooks = true"),
        ('agent = "opencode"', "", "agent = opencode"),
        ('image.base = "node:22"', "", "image.base = node:22"),
        ('image.apt = ["jq"]', "", "image.apt = jq"),
        (NAMES_POLICY, 'model.server_tools = ["web_search"]', "model.server_tools = web_search"),
        (NAMES_POLICY, 'network.private = ["db.test"]', "network.private = db.test"),
        (NAMES_POLICY, 'resources.memory = "8GB"', "resources.memory = 8 GB"),
        (NAMES_POLICY, 'sandbox.runtime = "other"', "sandbox.runtime = other"),
    ],
)
def test_what_widens_is_refused_unattended_until_it_is_trusted(world, settings, policy, shown):
    world.repo(settings)
    world.repo(policy, "p.toml")
    refusal = world.refusal()
    assert shown in refusal
    assert UNTRUSTED in refusal
    assert shown in world.cli("trust", "--yes").stdout
    world.load()


def test_a_repo_tightens_and_sets_its_own_commands_with_no_trust(world):
    world.repo('resources.memory = "1GB"\nsandbox.hidden = ["keys"]\nsandbox.runtime = "runsc"', "p.toml")
    world.repo(f'{NAMES_POLICY}\ndeny = ["a.test"]\nmax_cost = 5\nsetup = "make"\nverify = "make test"')
    config = world.load()
    assert (config.limits().max_cost, config.settings.verify) == (5, ("make test",))
    assert (config.policy.resources.memory, config.policy.hidden) == (1 << 30, ("keys",))


def test_widening_is_measured_against_the_users_own_settings(world):
    world.user('max_cost = 2\npolicy = "github"')
    world.repo('policy = "github"')
    world.load()
    world.repo("max_cost = 5")
    assert UNTRUSTED in world.refusal()
    assert world.load(max_cost="1").limits().max_cost == 1


def test_a_repos_policy_cannot_lift_the_users_restrictions(world):
    mine = 'resources.cpus = 1\nnetwork.deny = ["bad.test"]\n[sandbox]\nhidden = ["keys"]\nruntime = "runsc"'
    world.user(mine, "policies/mine.toml")
    world.user('policy = "mine"\nprotect = "tests"')
    world.repo('policy = "strict"\ndeny = []\nprotect = []')
    config = world.load()
    assert (config.policy.values(Key.DENY), config.policy.hidden) == (("bad.test",), ("keys",))
    assert (config.policy.runtime, config.policy.resources.cpus) == ("runsc", 1)
    assert config.settings.protect == ("tests",)
    world.repo('sandbox.runtime = "runc"', "p.toml")
    world.repo(NAMES_POLICY)
    assert "sandbox.runtime = runc" in world.refusal()


def test_a_policy_flag_sets_aside_what_an_untrusted_repos_policy_would_widen(world):
    world.repo('extends = "public"\nresources.memory = "8GB"\nsandbox.hidden = ["keys"]', "p.toml")
    world.repo(NAMES_POLICY)
    policy = world.load(policy=("strict",)).policy
    assert (policy.public, policy.resources.memory, policy.hidden) == (False, 4 << 30, ("keys",))


@pytest.mark.parametrize(
    ("settings", "policy", "message"),
    [
        ('upstream = "https://a.test"', "", "come only from your environment"),
        ('api_key = "dummy"', "", "come only from your environment"),
        ('notify = ["json://a.test"]', "", "notify is not a repository's to set"),
        ('[agents.mine]\ncommand = "x"', "", "agents is not a repository's to set"),
        ('proxy = "http://a.test"', "", "proxy is not a repository's to set"),
        ('extra_ca = "ca.pem"', "", "extra_ca is not a repository's to set"),
        ('add_hosts."a.test" = "127.0.0.1"', "", "add_hosts is not a repository's to set"),
        ("prices.any.input = 0", "", "prices is not a repository's to set"),
        ('base_image = "theirs"', "", "base_image is not a repository's to set"),
        ("in_place = true", "", "in_place is not a repository's to set"),
        ('prompt = "../home/notes.md"', "", "prompt leads outside the repository"),
        ('image.dockerfile = "../Dockerfile"', "", "image.dockerfile leads outside the repository"),
        (NAMES_POLICY, 'sandbox.pass_env = ["TOKEN"]', "pass_env is not a repository's to set"),
        (NAMES_POLICY, 'sandbox.mounts = [{source = "~", target = "/mnt"}]', "mounts is not a repository's"),
        (NAMES_POLICY, 'extends = "mine"', "pass_env is not a repository's to set"),
    ],
)
def test_some_things_are_never_a_repos_to_set(world, settings, policy, message):
    world.user('sandbox.pass_env = ["TOKEN"]', "policies/mine.toml")
    world.repo(settings)
    world.repo(policy, "p.toml")
    with pytest.raises(UsageError, match=message):
        world.trusted()


def test_a_terminal_is_asked_once_and_no_means_no(world):
    world.repo('allow = ["a.test"]')
    with pytest.raises(UsageError, match="was not trusted"):
        load_config(world.root, {}, lambda question: False)
    questions = []
    for _ in range(2):
        load_config(world.root, {}, lambda question: questions.append(question) or True)
    assert len(questions) == 1
    assert "network.allow = a.test" in questions[0]


def test_asking_for_more_needs_trust_again_and_asking_for_less_does_not(world):
    world.repo('allow = ["a.test", "b.test"]')
    world.trusted()
    world.repo('# A comment\nallow = ["b.test"]\nverify = "true"')
    world.load()
    world.repo('allow = ["b.test", "c.test"]')
    refusal = world.refusal()
    assert "c.test" in refusal
    assert "b.test" not in refusal


def test_any_change_to_a_policy_file_that_widens_needs_trust_again(world):
    world.repo(NAMES_POLICY)
    world.repo('network.allow = ["*.a.test"]\nnetwork.deny = ["upload.a.test"]', "p.toml")
    world.trusted()
    world.repo('network.allow = ["*.a.test"]', "p.toml")
    assert UNTRUSTED in world.refusal()


@pytest.mark.parametrize("name", ["Dockerfile", "step.sh"])
def test_trust_covers_a_dockerfile_and_what_it_copies_to_the_byte(world, name):
    files = {"Dockerfile": "FROM node:22\nCOPY step.sh /\n#1", "step.sh": "echo \x1b[2K\n#1"}
    world.repo('image.dockerfile = "Dockerfile"')
    for path, text in files.items():
        world.repo(text, path)
    shown = world.cli("trust", "--yes").stdout
    assert "| FROM node:22" in shown
    assert "| echo \\x1b[2K" in shown
    world.load()
    world.repo(files[name].replace("#1", "#2"), name)
    assert UNTRUSTED in world.refusal()


def test_trust_belongs_to_one_folder_and_can_be_revoked(world):
    world.repo('allow = ["a.test"]')
    world.trusted()
    with pytest.raises(UsageError, match=UNTRUSTED):
        load_config(shutil.copytree(world.root, world.home / "copy"), {})
    world.cli("trust", "--revoke")
    assert UNTRUSTED in world.refusal()


def test_the_trust_command_accepts_nothing_unattended_without_yes(world):
    world.repo('allow = ["a.test"]')
    assert "add --yes" in str(world.cli("trust").exception)
    assert UNTRUSTED in world.refusal()


def test_trust_is_kept_in_the_run_store_however_that_is_written(world, monkeypatch):
    monkeypatch.setenv("RALPH_STATE_DIR", "~/state")  # as systemd or a CI job passes it: unexpanded
    world.repo('allow = ["example.test"]')
    world.trusted()
    assert len(list((world.home / "state" / "trust").iterdir())) == 1
    assert [path.name for path in world.root.iterdir()] == ["ralph.toml"]
