import pytest

from ralph_sandbox.core.terms import Limits
from ralph_sandbox.run.agent_turn import command_timeouts


@pytest.mark.parametrize(
    ("verify", "iteration", "default", "most"),
    [(1800, 3600, 1800, 1800), (60, 3600, 60, 600), (1800, 300, 300, 300), (None, None, None, None)],
)
def test_a_command_gets_a_checks_time_within_the_iterations(verify, iteration, default, most):
    assert command_timeouts(Limits(verify_timeout=verify, iteration_timeout=iteration)) == (default, most)
