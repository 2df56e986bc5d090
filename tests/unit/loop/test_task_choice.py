"""What `--parallel` and `--task` say before a run starts."""

from types import SimpleNamespace as Fake

import pytest

from ralph_sandbox.config.load import load_config
from ralph_sandbox.config.services import ModelService
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.launch.build_spec import build_spec
from ralph_sandbox.launch.task_choice import memory_warnings
from ralph_sandbox.workspace.repo import Repo
from tests.support.repos import make_repo

LIST = {"PRD.md": "- [ ] a\n- [ ] b\n"}


@pytest.fixture
def spec(tmp_path):
    def build(files, task=None, **flags):
        root = make_repo(tmp_path, files)
        return build_spec(Repo.open(root), load_config(root, flags), task, root, service=ModelService())

    return build


@pytest.mark.parametrize(
    ("files", "flags", "words"),
    [
        (LIST, {"parallel": 2, "in_place": True}, "each lane of --parallel needs its own"),
        ({"PROMPT.md": "Work."}, {"parallel": 2}, "--parallel works on a task list"),
        ({"PROMPT.md": "Work."}, {"task_ids": ["a"]}, "--task picks from a task list"),
        (LIST, {"parallel": 0}, "--parallel"),
    ],
)
def test_what_cannot_work_is_refused(spec, files, flags, words):
    with pytest.raises(UsageError, match=words):
        spec(files, **flags)


@pytest.mark.parametrize(("text", "count"), [("- [ ] a\n- [ ] b\n", 1), ("- [ ] [P] a\n- [ ] [P] b\n", 0)])
def test_a_list_that_says_nothing_of_dependencies_is_warned_of_once(spec, text, count):
    assert "".join(spec({"PRD.md": text}, parallel=2).warnings).count("says nothing of dependencies") == count


def test_lanes_that_could_fill_the_memory_are_warned_of(spec):
    four = spec(LIST, parallel=4)
    needed = 4 * four.config.policy.resources.memory
    assert memory_warnings(four, Fake(memory=lambda: needed)) == []
    assert "Lower --parallel" in memory_warnings(four, Fake(memory=lambda: needed - 1))[0]
