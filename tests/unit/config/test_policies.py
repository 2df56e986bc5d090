import json
import re

import pytest

from ralph_sandbox.assets import asset_dir
from ralph_sandbox.config.credentials import Credential
from ralph_sandbox.config.policy import Key
from ralph_sandbox.config.policy_files import descriptions
from ralph_sandbox.config.services import ModelService
from ralph_sandbox.core.resources import Resources
from ralph_sandbox.engines.protocol import Mount
from ralph_sandbox.gateway.names import Target
from ralph_sandbox.run import container_specs

PRESETS = {"strict", "npm", "pip", "apt", "github", "cargo", "go", "maven", "rubygems", "composer", "public"}
EVERYTHING = """
[network]
allow = ["Docs.Example.test.", "git.test:8443"]
deny = ["bad.test"]
private = ["git.test"]
[model]
allow = ["claude-sonnet-*"]
deny = ["claude-sonnet-4*"]
server_tools = ["web_search"]
[resources]
memory = "1GB"
cpus = 0.5
processes = 64
tmp = "64MB"
[sandbox]
hidden = ["./secrets/"]
pass_env = ["TZ", "NOT_SET"]
mounts = [{ source = "data", target = "/mnt/data" }]
runtime = "runsc"
[claude]
deny = ["Bash(sudo:*)"]
"""


def allows(config, host):
    return config.policy.rules().decide(Target.parse(host)).allowed


def test_every_key_reaches_the_gateway_or_the_sandbox(world, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    world.repo(EVERYTHING, "mine/all.toml")
    (world.root / "mine/data").mkdir()
    config = world.load(policy=("mine/all.toml",), max_cost="3")

    gateway = container_specs.gateway_config(
        config, [ModelService(credential=Credential("api_key", "dummy", "ANY"))], config.limits(), spent_usd=1
    )
    assert gateway.allow == ["docs.example.test", "git.test:8443"]
    assert (gateway.deny, gateway.private, gateway.allow_public) == (["bad.test"], ["git.test"], False)
    assert (gateway.models, gateway.denied_models) == (["claude-sonnet-*"], ["claude-sonnet-4*"])
    assert (gateway.server_tools, gateway.max_cost_usd, gateway.spent_usd) == (["web_search"], 3, 1)
    sandbox = container_specs.sandbox_spec(config, "run", "image")
    assert sandbox.resources == Resources(1 << 30, 0.5, 64, 64 << 20)
    assert sandbox.mounts == (Mount(world.root / "mine/data", "/mnt/data", writable=False),)
    assert (sandbox.env, sandbox.runtime) == ({"TZ": "UTC"}, "runsc")
    assert (config.policy.hidden, config.policy.claude_deny) == (("/secrets/",), ("Bash(sudo:*)",))
    assert config.warnings == ("The policy passes NOT_SET into the sandbox, but it is not set.",)


def test_the_presets_are_valid_and_each_says_whether_it_takes_uploads():
    assert set(descriptions()) == PRESETS
    for name in PRESETS - {"strict"}:
        assert "# Uploads: " in (asset_dir("policies") / f"{name}.toml").read_text()


def test_the_example_in_the_strict_preset_is_a_valid_policy(world):
    example = (asset_dir("policies") / "strict.toml").read_text().partition('only"\n')[2]
    world.repo(re.sub(r"(?m)^# ", "", example), "copy.toml")
    world.repo("", "company.toml")
    (world.home / "datasets").mkdir()
    assert allows(world.load(policy=("copy.toml",)), "docs.example.com")


def test_strict_allows_nothing_and_a_users_policy_cannot_take_its_name(world):
    world.user("[network]\npublic = true", "policies/strict.toml")
    assert not allows(world.load(policy=("strict",)), "example.test")


def test_public_warns_and_still_obeys_denials(world):
    config = world.load(policy=("public",), deny=("bad.test",))
    assert allows(config, "example.test")
    assert not allows(config, "bad.test")
    assert "any public host" in config.warnings[0]


def test_a_policy_extends_presets_files_and_the_users_named_ones(world):
    world.user('[network]\ndeny = ["github.com"]\n[resources]\ncpus = 1', "policies/company.toml")
    world.repo('extends = ["github", "company"]\n[resources]\ncpus = 3', "p/base.toml")
    world.repo('extends = "base.toml"\n[network]\nallow = "a.test"', "p/top.toml")
    config = world.load(policy=("p/top.toml",))
    assert [allows(config, host) for host in ("a.test", "codeload.github.com", "github.com")] == [1, 1, 0]
    assert config.policy.resources.cpus == 3


def test_a_stronger_policy_closes_what_a_weaker_one_opened_and_keeps_its_denials(world):
    world.user('extends = "github"\n[network]\ndeny = ["bad.test"]', "policies/mine.toml")
    world.user('policy = "mine"\nallow = ["docs.test"]')
    config = world.load(policy=("go",), allow=("bad.test",))
    hosts = ("proxy.golang.org", "docs.test", "github.com", "bad.test")
    assert [allows(config, host) for host in hosts] == [True, True, False, False]


def test_lists_of_models_only_narrow_each_other(world):
    world.repo('[model]\nallow = ["claude-sonnet-*", "claude-haiku-*"]', "a.toml")
    world.repo('[model]\nallow = ["claude-sonnet-5-6", "claude-opus-*"]', "b.toml")
    world.repo('[model]\nallow = ["claude-opus-*"]', "c.toml")
    assert world.load(policy=("a.toml", "b.toml")).policy.models == ("claude-sonnet-5-6",)
    assert "No model is allowed by all of" in world.refusal(policy=("a.toml", "c.toml"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[network]\ndenny = ["a.test"]', "p.toml:2: network.denny is not a known key. Did you mean deny?"),
        ('allow = ["a.test"]', "p.toml:1: allow is not a known key. It belongs under [network]."),
        ('[network]\nallow = ["*.com"]', "p.toml:2: network.allow: '*.com' is not a host rule"),
        ('[network]\nprivate = ["*.corp.test"]', "only an exact host may have a private address"),
        ("[model]\nallow = []", "p.toml:2: model.allow: "),
        (
            '[model]\nserver_tools = ["websearch"]',
            "p.toml:2: model.server_tools: Input should be 'web_search'",
        ),
        ('[resources]\ncpus = "1,5"', "p.toml:2: resources.cpus: '1,5' is not a number"),
        ("[resources]\nmemory = 4", "p.toml:2: resources.memory: 4 bytes is too little"),
        ('[sandbox]\npass_env = ["ANTHROPIC_API_KEY"]', "ANTHROPIC_API_KEY stays outside the sandbox"),
        ('[sandbox]\nmounts = [{ source = ".", target = "/mnt/../workspace" }]', "would cover /workspace"),
        ('[sandbox]\nmounts = [{ source = "gone", target = "/mnt/a" }]', "there is no file or folder"),
        ('extends = ["./p.toml"]', "policies extend each other in a circle: p.toml -> p.toml"),
        ('\nextends = ["gihtub"]', "p.toml:2: there is no policy named 'gihtub'. Did you mean github?"),
        ('extends = ["gone.toml"]', "p.toml:1: there is no policy file"),
    ],
)
def test_a_broken_policy_is_refused_with_its_line(world, text, message):
    world.repo(text, "p.toml")
    assert message in world.refusal(policy=("p.toml",))


def test_show_says_where_each_rule_came_from(world):
    world.repo('\ndeny = ["bad.test"]')
    world.machine("[ceilings]\nmax_cost = 5")
    rows = [
        re.split(r"  +", row) for row in world.cli("policy", "show", "--policy", "go").stdout.splitlines()
    ]
    assert ["network.allow", "sum.golang.org", "policy go (from --policy)"] in rows
    assert ["network.deny", "bad.test", "ralph.toml:2"] in rows
    assert ["resources.memory", "4 GB", "default"] in rows
    assert rows[-1][:2] == ["ceilings.max_cost", "$5.00"]


def test_show_sets_apart_what_is_not_trusted(world):
    world.repo('allow = ["a.test"]')
    shown = json.loads(world.cli("policy", "show", "--json").stdout)
    assert shown["untrusted"] == [{"key": "network.allow", "value": "a.test", "source": "ralph.toml:1"}]
    assert Key.ALLOW not in [rule["key"] for rule in shown["rules"]]
    assert world.cli("policy", "check", "a.test").exit_code == 1


@pytest.mark.parametrize(
    ("host", "code", "said"),
    [
        ("A.cdn.test", 0, "a.cdn.test:443 is allowed.\nRule: network.allow = *.cdn.test  [--allow]"),
        ("https://a.cdn.test/path", 0, "a.cdn.test:443 is allowed."),
        ("up.cdn.test", 1, "up.cdn.test:443 is refused.\nRule: network.deny = up.cdn.test  [ralph.toml:1]"),
        ("a.cdn.test:22", 1, "--allow a.cdn.test:22"),
        ("api.anthropic.com", 1, "only through the gateway's metered routes"),
    ],
)
def test_check_names_the_deciding_rule_with_no_lookup(world, monkeypatch, host, code, said):
    monkeypatch.setattr("socket.getaddrinfo", lambda *args, **named: pytest.fail("a name was looked up"))
    monkeypatch.setenv("PIP_INDEX_URL", "https://index.test/simple")
    world.repo('deny = ["up.cdn.test"]')
    result = world.cli("policy", "check", host, "--allow", "*.cdn.test", "--policy", "pip")
    assert result.exit_code == code
    assert said in result.stdout
