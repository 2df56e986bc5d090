"""The real agents' own timers run for minutes, so only waits of real length show that none of them fires.

Every limit is at its default. Each test prints its figures for docs/performance.md.
"""

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Bash, Delegate, Fail, Say, Tool, overloaded
from tests.support.outages import DONE, REMEMBER, survives

MINUTE = 60
pytestmark = pytest.mark.timeout(90 * MINUTE)


def measure(ralph, model, *flags, calls, at_least):
    survives(ralph, model, *flags, calls=calls)
    seconds = ralph.events(ev.IterationEnded)[0].at - ralph.events(ev.IterationStarted)[0].at
    charged = len(ralph.events(ev.ModelCalled))
    waits = len(ralph.events(ev.Waiting))
    print(f"{seconds:.0f} s, {len(model.requests)} requests, {charged} charged, {waits} waits shown")
    assert seconds >= at_least
    return waits


@pytest.mark.parametrize("agent", ["claude", "opencode"])
def test_ten_minutes_of_529(ralph, script, agent):
    model = script([REMEMBER, overloaded(10 * MINUTE), DONE])
    waits = measure(ralph, model, "--agent", agent, calls=2, at_least=10 * MINUTE)
    assert len(model.requests) == 2 + waits  # the agent never gave up and asked again


def test_ten_minutes_of_503_with_codex(ralph, openai_script):
    model = openai_script([REMEMBER, Fail(503, lasts=10 * MINUTE), DONE])
    waits = measure(ralph, model, "--agent", "codex", calls=2, at_least=10 * MINUTE)
    assert len(model.requests) == 2 + waits


def test_ten_minutes_of_overloads_inside_the_stream(ralph, script):
    model = script([REMEMBER, overloaded(10 * MINUTE, in_stream=True), DONE])
    assert measure(ralph, model, calls=None, at_least=10 * MINUTE)


def test_a_paced_hour(ralph, script):
    model = script([REMEMBER, DONE])
    assert measure(ralph, model, "--max-calls-per-hour", 1, calls=2, at_least=60 * MINUTE)


def test_a_paced_hour_in_a_subagent(ralph, script):
    model = script([REMEMBER, Delegate("Help.", [Bash("true"), Say("Helped.")]), DONE])
    assert measure(ralph, model, "--max-calls-per-hour", 3, calls=5, at_least=60 * MINUTE)
    assert "Helped." in model.tool_results[-1]


def test_a_reply_that_streams_for_twenty_minutes(ralph, script):
    model = script([REMEMBER, Say("word " * 20 * MINUTE + f"\n{DONE.text}", pace=1)])
    measure(ralph, model, calls=2, at_least=20 * MINUTE)


def test_twenty_minutes_of_pings_before_a_write(ralph, script):
    write = Tool("Write", {"file_path": "/workspace/large.txt", "content": "text"}, pings=20 * MINUTE)
    measure(ralph, script([REMEMBER, write, DONE]), calls=3, at_least=20 * MINUTE)
