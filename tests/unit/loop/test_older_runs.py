"""A resumed run keeps its order, so today's controller must read the first release's."""

import json
from dataclasses import asdict
from pathlib import Path

from ralph_sandbox.config.run_config import Config
from ralph_sandbox.tasks.model import TaskSpec


def only_keys_of(old, new):
    """`new` without the keys that were added since `old`, at any depth."""
    if isinstance(old, dict):
        return {key: only_keys_of(value, new[key]) for key, value in old.items()}
    return [only_keys_of(*pair) for pair in zip(old, new, strict=True)] if isinstance(old, list) else new


def test_an_order_that_the_first_release_stored_is_restored_whole():
    stored = json.loads((Path(__file__).parent / "samples" / "first_order.json").read_bytes())
    task, config = TaskSpec.restore(stored["brief"]), Config.restore(stored["config"])
    assert (task.prompt, config.settings.verify) == ("Work.", ("test -f cut.txt",))
    assert only_keys_of(stored["config"], config.dump()) == stored["config"]
    assert set(asdict(task)) == {*stored["brief"], "promise_source", "issue", "only"}
