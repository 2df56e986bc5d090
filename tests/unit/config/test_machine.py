import pytest

from ralph_sandbox.config.policy import Key
from ralph_sandbox.config.run_config import Config
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.gateway.egress.rules import Verdict
from ralph_sandbox.gateway.names import Target


def test_no_flag_lifts_a_denial(world):
    world.machine('[network]\ndeny = ["**.bad.test"]\n[model]\nallow = ["claude-haiku-*"]')
    world.repo('model.allow = ["*"]', "p.toml")
    policy = world.load(policy=("public", "p.toml"), allow=("a.bad.test",)).policy
    assert policy.rules().decide(Target("a.bad.test")).verdict is Verdict.DENIED
    assert policy.models == ("claude-haiku-*",)


def test_no_policy_replaces_the_machines_runtime(world):
    world.machine('sandbox.runtime = "runsc"')
    world.repo('sandbox.runtime = "runc"', "p.toml")
    assert world.load(policy=("p.toml",)).policy.runtime == "runsc"


def test_a_denial_may_cover_a_whole_top_level_domain_and_an_allowance_may_not(world):
    world.machine('[network]\ndeny = ["**.internal"]')
    world.repo('{"permissions": {"deny": ["WebFetch(domain:*.invalid)"]}}', ".claude/settings.json")
    rules = world.load(policy=("public",), deny=("**.test",)).policy.rules()
    assert {rules.decide(Target(f"a.b.{top}")).verdict for top in ("internal", "invalid", "test")} == {
        Verdict.DENIED
    }
    assert "anyone can register" in world.refusal(allow=("**.test",))


def test_no_flag_default_task_file_or_subscription_lifts_a_ceiling(world):
    world.machine('[ceilings]\nmax_cost = 5\nmax_iterations = 4\nmax_tokens = "1M"\nmemory = "1GB"')
    world.repo('resources.memory = "8GB"', "p.toml")
    asked = world.load(max_cost="100", max_iterations="0", policy=("p.toml",))
    assert asked.policy.resources.memory == 1 << 30
    assert "max_cost is held to $5.00 by" in " ".join(asked.warnings)
    for limits in (
        asked.limits(),
        asked.amend({"max_cost": "200"}).limits(),
        world.load().limits(subscription=True, open_tasks=50),
        world.load().limits(task_iterations=0),
    ):
        assert (limits.max_cost, limits.max_iterations, limits.max_tokens) == (5, 4, 1_000_000)
    assert world.load(max_cost="2").limits().max_cost == 2


@pytest.mark.parametrize(
    ("feature", "flags"), [("public", {"policy": ("public",)}), ("in_place", {"in_place": True})]
)
def test_a_forbidden_feature_is_refused_at_the_start_and_on_resume(world, feature, flags):
    earlier = world.load(**flags).dump()
    world.machine(f'forbid = ["{feature}"]')
    assert f"forbids {feature} on this machine" in world.refusal(**flags)
    with pytest.raises(UsageError, match="forbids"):
        world.load().amend(flags)
    with pytest.raises(UsageError, match="forbids"):
        Config.restore(earlier)


def test_a_run_that_works_in_place_cannot_pass_a_later_ban_by_saying_that_it_does_not(world):
    earlier = world.load(in_place=True).dump()
    world.machine('forbid = ["in_place"]')
    with pytest.raises(UsageError, match="forbids"):
        Config.restore(earlier, {"in_place": False})


def test_forbidding_private_addresses_leaves_a_registry_its_public_ones(world, monkeypatch):
    monkeypatch.setenv("npm_config_registry", "https://npm.test/")
    world.machine('forbid = ["private"]')
    policy = Config.restore(world.load(policy=("npm",)).dump()).policy
    assert (policy.values(Key.ALLOW), policy.values(Key.PRIVATE)) == (("npm.test",), ())


def test_a_spending_ceiling_refuses_an_agent_that_is_not_metered_and_free_prices(world):
    world.machine("[ceilings]\nmax_cost = 5")
    world.user('[agents.amp]\ncommand = "amp"')
    assert "not metered" in world.refusal(agent="amp")
    world.user("[prices.mine]\ninput = 0\noutput = 0")
    assert "forbids prices of your own" in world.refusal()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[network]\nprivate = ["a.test"]', "machine.toml:2: network.private is not a denial or a ceiling"),
        ("[ceilings]\nmax_cots = 5", "machine.toml:2: ceilings.max_cots is not a known key"),
        ('extends = "github"', "machine.toml:1: extends is not allowed here"),
        ("[network", "machine.toml:1: this is not valid TOML"),
    ],
)
def test_a_broken_machine_policy_stops_every_run(world, text, message):
    world.machine(text)
    assert message in world.refusal()
