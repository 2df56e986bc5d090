from dataclasses import replace

import pytest

from ralph_sandbox.core.resources import Resources
from ralph_sandbox.core.units import MIB
from ralph_sandbox.sandbox.sandbox import OutputLimits
from tests.support.sandboxes import container_states, run_job

SMALL = Resources(memory=256 * MIB, cpus=0.5, processes=128, tmp=16 * MIB)
# The bomb has a depth and the hog a size, so that a broken limit fails a test and spares the machine.
FORK_BOMB = "bomb() { [ $1 = 0 ] || { bomb $(($1 - 1)) & bomb $(($1 - 1)) & }; sleep 60; }; bomb 8"
MEMORY_HOG = "python3 -c 'hog = b\"x\" * (1 << 30)'"


# The job goes on after its child has hit the limit, as an agent does.
@pytest.mark.parametrize(
    ("script", "cause"),
    [
        pytest.param(FORK_BOMB, "process limit reached (128 ", id="fork bomb"),
        pytest.param(f"{MEMORY_HOG}; sleep 60", "out of memory (the limit is 256 M", id="memory hog"),
        pytest.param("head -c 64M /dev/zero >/tmp/x; sleep 60", "full /tmp (it holds 16 M", id="full tmp"),
        pytest.param("head -c 64M /dev/zero >~/x; true", "full /home/agent", id="full home"),
        pytest.param("yes", "too much output (the limit is 50,000 lines)", id="endless lines"),
        pytest.param("yes $(printf %01000d 0) >&2", "too much output (the limit is 8 M", id="endless output"),
        pytest.param("cat /dev/zero", "over-long line of output", id="endless line"),
    ],
)
def test_a_runaway_job_ends_with_the_cause_named(engine, plan, script, cause):
    output = OutputLimits(line_bytes=MIB, total_bytes=8 * MIB, lines=50_000)
    ended = run_job(engine, replace(plan, resources=SMALL, output=output), script).ended
    assert (ended.cause or "").startswith(cause), ended
    assert ended.code != 0
    assert container_states(plan.run_id) == []
