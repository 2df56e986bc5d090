import json

import pytest

from ralph_sandbox.config.policy import Key, Policy, PolicyEntry


def write(world, values, name="settings.json"):
    world.repo(json.dumps(values, indent=2), f".claude/{name}")


def test_fetch_rules_and_sandbox_domains_become_network_rules(world):
    write(world, {"permissions": {"allow": ["Bash(ls)", "WebFetch(domain:docs.test)"]}})
    local = {"permissions": {"deny": ["WebFetch(domain:bad.test)"]}}
    write(world, {**local, "sandbox": {"network": {"allowedDomains": ["*.cdn.test"]}}}, "settings.local.json")
    assert "network.allow = docs.test  [.claude/settings.json:5]" in world.refusal()
    policy = world.trusted().policy
    assert policy.values(Key.ALLOW) == ("docs.test", "**.cdn.test")
    assert policy.values(Key.DENY) == ("bad.test",)


def test_read_denials_hide_files_and_the_rest_are_guard_rails_with_no_trust_needed(world):
    inside = f"Read(/{world.root}/keys/**)"
    rules = ["Read(./.env)", "Read(**/*.pem)", inside, "Read(~/.ssh/**)", "Bash(sudo:*)", "WebFetch"]
    write(world, {"permissions": {"deny": rules}})
    policy = world.load().policy
    assert policy.hidden == (".env", "**/*.pem", "/keys/**")
    # A manifest under keys/ would stay in the workspace, so that rule is a guard rail too.
    assert policy.claude_deny == ("Read(~/.ssh/**)", "Bash(sudo:*)", "WebFetch", "Read(//workspace/keys/**)")


def test_a_denial_that_an_earlier_release_stored_is_not_new_to_a_refresh(world):
    stored = Policy(
        tuple(PolicyEntry(Key.HIDDEN, glob, "", imported=True) for glob in ("/.env", "secrets/**"))
    )
    write(world, {"permissions": {"deny": ["Read(./.env)", "Read(secrets/**)", "Read(./new)"]}})
    entries = [entry for entry in world.load().policy.entries if entry.key is Key.HIDDEN]
    assert [stored.hides_already(entry) for entry in entries] == [True, True, False]


def test_a_domain_that_is_too_wide_opens_nothing_and_warns(world):
    write(world, {"permissions": {"allow": ["WebFetch(domain:*)"]}})
    config = world.load()
    assert config.policy.values(Key.ALLOW) == ()
    assert ".claude/settings.json:4: this did not become a network rule" in config.warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"permissions": nope}', ".claude/settings.json:2: this is not valid JSON"),
        ('{"permissions": {\n"deny": "Read(./.env)"}}', ":2: permissions.deny must be a list of strings"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=["syntax", "shape", "depth"],
)
def test_unreadable_rules_stop_the_run_since_they_may_be_denials(world, text, message):
    world.repo(text, ".claude/settings.json")
    assert message in world.refusal()


def test_settings_saved_on_windows_are_read(world):
    write(world, {})
    text = '{\r\n"permissions": {"deny": ["Read(./.env)"]}}'
    (world.root / ".claude/settings.json").write_bytes(text.encode("utf-16"))
    assert world.load().policy.hidden == (".env",)
