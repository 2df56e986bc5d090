"""Read-only hosts, path prefixes and the machine's allow list, as they are configured."""

import json
import subprocess
import sys

import pytest

from ralph_sandbox.config.load import reload_config
from ralph_sandbox.config.policy import Key
from ralph_sandbox.config.run_config import Config
from ralph_sandbox.gateway.egress.inspection import Inspection
from ralph_sandbox.gateway.names import Target
from ralph_sandbox.run import container_specs

READ_ONLY_POLICY = '[network]\nallow = ["git.test"]\nread_only = true\n'


def test_a_flag_a_variable_or_a_policy_switches_it_on(world, monkeypatch):
    world.user(READ_ONLY_POLICY, "policies/team.toml")
    assert not world.load(allow="git.test").policy.read_only
    assert world.load(policy="team").policy.headline == "team: the model, git.test; read-only"
    assert container_specs.inspection(world.load(allow="git.test", read_only=True)).command.read_only
    monkeypatch.setenv("RALPH_READ_ONLY", "1")
    assert world.load().policy.read_only


def test_a_repo_switches_it_on_freely_and_never_off(world):
    world.repo("read_only = true")
    assert world.load(policy="github").policy.read_only
    world.user("read_only = true")
    world.repo('read_only = false\npolicy = "strict"')
    config = world.trusted()
    assert config.policy.read_only
    assert "ralph.toml:1: a repository cannot switch read_only off" in config.warnings[0]


def test_the_user_switches_it_off_for_a_run_or_a_resume(world):
    world.repo("read_only = true")
    assert not world.load(read_only=False).policy.read_only
    stored = json.loads(json.dumps(world.load().dump()))
    assert Config.restore(stored, {"policy": "github"}).policy.read_only
    lifted = Config.restore(stored, {"read_only": False})
    assert not lifted.policy.read_only
    assert not reload_config(lifted, world.root, {}, None).policy.read_only


def test_a_repo_that_was_trusted_to_read_must_ask_again_to_write(world):
    world.repo('allow = "git.test"\nread_only = true')
    assert "network.allow = git.test (read-only)" in world.refusal()
    world.trusted()
    world.repo('allow = "git.test"')
    assert "network.allow = git.test  [" in world.refusal()
    world.trusted()
    world.repo('allow = ["git.test", "new.test"]')
    world.trusted()
    world.repo('allow = "new.test"\nread_only = true')
    assert world.load().policy.values(Key.ALLOW) == ("new.test",)


def test_each_list_of_paths_reaches_the_gateway_so_a_repo_cannot_widen_the_users(world):
    world.user('[network.paths]\n"Git.test" = ["team/", "/docs"]', "policies/team.toml")
    world.user('policy = "team"\nallow = "git.test"')
    world.repo('[network.paths]\n"git.test" = "/rival"', "own.toml")
    world.repo('policy = "own.toml"')
    assert container_specs.inspection(world.load()).command.paths == [
        "git.test /team /docs",
        "git.test /rival",
    ]
    said = world.cli("policy", "check", "git.test").output
    assert "Read-only: network.paths = git.test /team /docs  [policy team" in said


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('git.test = ["/team"]', "in quotes"),
        ('git.test = "/team"', "in quotes"),
        ('"git.test/team" = ["/"]', "write the host alone"),
        ('"git.test" = []', "at least 1"),
        *(
            (f'"git.test" = "{path}"', "not a path prefix")
            for path in ("/", "/a/*", "/a/../b", "https://a/b")
        ),
    ],
)
def test_paths_that_would_not_narrow_as_meant_are_refused(world, line, cause):
    world.user(f"[network.paths]\n{line}", "policies/team.toml")
    refusal = world.refusal(policy="team")
    assert cause in refusal
    assert "policy team:" in refusal


def test_the_machine_can_require_it(world):
    world.machine("[network]\nread_only = true")
    config = world.load(allow="git.test", read_only=False)
    assert container_specs.inspection(config).command.read_only
    assert "Hosts stay read-only" in config.warnings[0]


@pytest.mark.parametrize(
    ("flags", "left"),
    [
        ({}, []),
        ({"allow": "a.corp.test,evil.test,a.corp.test:22"}, ["a.corp.test"]),
        ({"allow": "**.corp.test,*.forge.test"}, ["*.corp.test", "git.forge.test"]),
        ({"policy": "public"}, ["*.corp.test", "git.forge.test"]),
    ],
)
def test_the_machines_allow_list_opens_nothing_and_bounds_what_others_open(world, flags, left):
    world.machine('[network]\nallow = ["*.corp.test", "git.forge.test", "db.test:5432"]')
    config = world.load(**flags)
    configure = container_specs.gateway_config(config, (), config.limits())
    assert (configure.allow, configure.allow_public) == (left, False)
    assert any("machine.toml allows" in warning for warning in config.warnings) == bool(flags)


def test_an_empty_allow_list_allows_nothing_and_no_flag_is_suggested(world):
    world.machine("[network]\nallow = []")
    assert not world.load(allow="git.test").policy.rules().decide(Target("git.test")).allowed
    assert "not on the allow list" in world.cli("policy", "check", "git.test").output


@pytest.mark.parametrize(
    ("flags", "hosts"),
    [
        ({"allow": "a.test"}, set()),
        ({"read_only": True}, set()),
        ({"read_only": True, "allow": "a.test:8443,*.b.test"}, {"a.test", "b.test"}),
        ({"read_only": True, "policy": "public"}, None),
    ],
)
def test_the_ca_is_for_the_hosts_that_need_it(world, flags, hosts):
    assert world.load(**flags).policy.inspected_hosts == hosts


def test_a_run_that_inspects_nothing_does_not_load_cryptography(world):
    script = """
import pathlib, sys
from ralph_sandbox.cli import run
from ralph_sandbox.config.load import load_config
from ralph_sandbox.run.container_specs import inspection
for read_only in (False, True):
    inspection(load_config(pathlib.Path.cwd(), {"allow": "a.test", "read_only": read_only}))
    print("cryptography" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "True"]


def test_a_repo_that_was_trusted_with_some_paths_must_ask_again_to_drop_them(world):
    world.repo('[network.paths]\n"git.test" = ["/team"]', "p.toml")
    world.repo('allow = "git.test"\npolicy = "./p.toml"')
    world.trusted()
    world.repo('allow = "git.test"')
    assert "network.allow = git.test" in world.refusal()


def test_paths_that_cover_no_allowed_host_are_named_and_a_loopbacks_cover_its_alias(world):
    world.repo('[network.paths]\n"gti.test" = ["/team"]\n"localhost" = ["/team"]', "p.toml")
    config = world.trusted(
        policy=[str(world.root / "p.toml")], allow=["git.test", "host.ralph.internal:8443"]
    )
    (warning,) = (text for text in config.warnings if "narrow" in text)
    assert "gti.test" in warning
    guard = Inspection(container_specs.inspection(config).command).guard_for(
        Target("host.ralph.internal", 8443)
    )
    assert [rule.allows("/rival") for rule in guard.paths] == [False]
