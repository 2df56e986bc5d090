"""A resumed run keeps its order and its images, so today's controller must still suit the first release's."""

import json
from dataclasses import fields
from pathlib import Path

from ralph_sandbox.config.load import Config
from ralph_sandbox.gateway.protocol import Close, Configure, Open
from ralph_sandbox.run.order import Brief
from ralph_sandbox.workspace.orders import orders
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.rules import Rules
from tests.support.repos import make_repo

# Both programs refuse a field that they do not know. Send a new one only to an image that has it.
FIRST_GATEWAY = {
    Configure: """upstream credential_kind credential allow deny private allow_public server_tools models
        denied_models proxy no_proxy extra_ca prices max_cost_usd max_tokens spent_usd spent_tokens
        max_calls_per_hour recent_calls allow_overage""",
    Open: "placeholder max_context",
    Close: "",
}
FIRST_KEEPER = """hidden protect guard_ignored only always withheld dependencies markers ignore settings lfs
    in_place limit"""


def only_keys_of(old, new):
    """`new` without the keys that were added since `old`, at any depth."""
    if isinstance(old, dict):
        return {key: only_keys_of(value, new[key]) for key, value in old.items()}
    return [only_keys_of(*pair) for pair in zip(old, new, strict=True)] if isinstance(old, list) else new


def test_an_order_that_the_first_release_stored_is_restored_whole():
    stored = json.loads((Path(__file__).parent / "samples" / "first_order.json").read_bytes())
    brief, config = Brief.restore(stored["brief"]), Config.restore(stored["config"])
    assert (brief.prompt, config.settings.verify) == ("Work.", ("test -f cut.txt",))
    assert only_keys_of(stored["config"], config.dump()) == stored["config"]


def test_the_first_gateway_knows_every_field_of_todays_commands():
    for command, known in FIRST_GATEWAY.items():
        assert {field.name for field in fields(command)} == set(known.split())


def test_the_first_keeper_knows_every_one_of_todays_rules(tmp_path):
    repo = Repo.open(make_repo(tmp_path, {"a": ""}))
    assert set(orders(repo, Rules(), [], 1)) == set(FIRST_KEEPER.split())
