"""The short forms of tests/long, and failures that waiting does not cure."""

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Fail, Say, Tool, overloaded
from tests.support.command import ever_longer
from tests.support.outages import DONE, REMEMBER, survives


def test_an_outage_costs_time_and_not_the_conversation(ralph, script):
    model = script([REMEMBER, overloaded(3), Fail(429, retry_after=2), DONE])
    done = survives(ralph, model, calls=2)
    assert "the model service is failing or overloaded (Overloaded)" in done.stderr
    assert model.requests[-1].clock - model.requests[-2].clock >= 2
