import json

import pytest

from ralph_sandbox.config.load import reload_config
from ralph_sandbox.config.policy import Key
from ralph_sandbox.config.run_config import Config
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.run import container_specs


def stored(config):
    return json.loads(json.dumps(config.dump()))


def test_a_run_keeps_its_settings_whatever_the_files_say_later(world, monkeypatch):
    monkeypatch.setenv("npm_config_registry", "https://npm.test/")
    world.repo('verify = "make test"\npolicy = "npm"\nimage.apt = ["jq"]\nservices.db.command = "serve"')
    config = world.trusted(max_cost="3")
    data = stored(config)
    world.repo('verify = "true"\nallow = ["a.test"]')
    world.user('model = "other"')
    monkeypatch.setenv("RALPH_MAX_COST", "99")
    monkeypatch.setenv("npm_config_registry", "https://other.test/")
    assert Config.restore(data) == config


def test_no_secret_is_stored_or_shown_and_each_is_read_again_on_restore(world, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://me:canary@proxy.test:3128")
    monkeypatch.setenv("npm_config_registry", "https://me:canary@npm.test/?token=canary")
    monkeypatch.setenv("TOKEN", "canary")
    world.user('notify = ["json://hook.test/canary"]\npolicy = ["npm", "./p.toml"]')
    world.user('sandbox.pass_env = ["TOKEN"]', "p.toml")
    config = world.load()
    assert "canary" not in f"{config.dump()} {config.policy.describe()} {config!r}"
    restored = Config.restore(stored(config))
    assert restored.settings.proxy == "http://me:canary@proxy.test:3128"
    assert restored.settings.notify == ("json://hook.test/canary",)
    assert container_specs.sandbox_spec(restored, "run", "image").env["TOKEN"] == "canary"


def test_a_notify_flag_is_not_stored_so_resume_asks_for_it_again(world):
    flags = {"notify": ("json://hook.test/canary",)}
    data = stored(world.load(**flags))
    assert "began with `notify` set" in Config.restore(data).warnings[0]
    assert Config.restore(data, flags).warnings == ()


def test_resume_takes_raised_limits_and_a_wider_policy_and_keeps_the_denials(world):
    data = stored(
        world.load(policy=("go",), allow=("a.test",), deny=("bad.test",), max_cost="1", max_time="1h")
    )
    config = Config.restore(data, {"max_cost": "9", "allow": ("b.test",)})
    assert (config.limits().max_cost, config.limits().max_time) == (9, 3600)
    go = ("proxy.golang.org", "sum.golang.org", "storage.googleapis.com")
    assert config.policy.values(Key.ALLOW) == (*go, "a.test", "b.test")
    assert config.amend({"policy": ("strict",)}).policy.headline == (
        "strict: the model, a.test, b.test; 1 deny rule"
    )


@pytest.mark.parametrize(("name", "value"), [("tasks", "other.md"), ("from_", "main"), ("in_place", True)])
def test_resume_names_a_keyword_that_cannot_change_and_keeps_the_old_value(world, name, value):
    began = world.load()
    config = Config.restore(stored(began), {name: value})
    assert config.settings == began.settings
    assert config.warnings == (f"The run keeps the `{name}` that it began with.",)
    assert Config.restore(stored(world.load(**{name: value})), {name: value}).warnings == ()


@pytest.mark.parametrize(("name", "value"), [("from_", "main"), ("in_place", True)])
def test_a_refresh_also_names_what_cannot_change_and_only_if_it_did(world, name, value):
    began = world.load()
    config = reload_config(Config.restore(stored(began)), world.root, {name: value}, lambda _: True)
    assert config.settings == began.settings
    assert config.warnings == (f"The run keeps the `{name}` that it began with.",)
    unchanged = Config.restore(stored(world.load(**{name: value})))
    assert reload_config(unchanged, world.root, {}, lambda _: True).warnings == ()


def test_resume_does_not_pretend_to_hide_a_file_that_is_already_inside(world):
    world.repo('sandbox.hidden = ["keys"]', "p.toml")
    with pytest.raises(UsageError, match="keys cannot be hidden from a run that has begun"):
        world.load().amend({"policy": ("p.toml",)})
