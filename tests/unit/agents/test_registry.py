import pytest

from ralph_sandbox.agents.custom import CustomAgent
from ralph_sandbox.agents.protocol import Turn
from ralph_sandbox.agents.registry import find_agent
from ralph_sandbox.core.errors import UsageError

MINE = {"mine": CustomAgent("mine", "my-agent", env=("MY_KEY", "UNSET"))}


def test_a_mistyped_name_gets_a_suggestion():
    with pytest.raises(
        UsageError, match=r"Did you mean opencode\? Choose from claude, codex, opencode, mine"
    ):
        find_agent("OpenCod", MINE)


def test_a_custom_agent_cannot_take_a_built_in_name():
    with pytest.raises(UsageError, match="name of a built-in"):
        find_agent("claude", {"claude": MINE["mine"]})


def test_an_unbrokered_agent_gets_the_variables_it_names_and_no_placeholder(monkeypatch):
    monkeypatch.setenv("MY_KEY", "secret")
    monkeypatch.setenv("OTHER", "unnamed")
    agent = find_agent("mine", MINE)
    job = agent.job(Turn("task", "note", "stand-in", "api_key"))
    assert job.env["MY_KEY"] == "secret"
    assert not {"unnamed", "stand-in"} & set(job.env.values())
    assert "secret" not in repr(agent) + repr(job)


def test_a_users_own_codex_still_wins_over_the_built_in_one():
    own = CustomAgent("codex", "codex exec -")
    assert find_agent("codex", {"codex": own}) is own
