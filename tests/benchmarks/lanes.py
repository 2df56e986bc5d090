"""A task list on several lanes, beside the same list on one.

Each figure is one whole run. Lanes wait for the model side by side, but they share the cores, start half a
second apart, and have no sandbox started ahead. A check runs in the lane and again on the merge, so one that
needs the CPU gains less on two cores than the `sleep` here does.
"""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from ralph_sandbox.demo.model import ScriptedModel
from tests.benchmarks.figures import Figure, Target, at_most, busy_seconds
from tests.benchmarks.runs import RALPH
from tests.support.repos import make_repo
from tests.support.task_agent import TaskAgent, finish

TASKS, CHAIN = 16, 4


def sooner(factor):
    return Target(f"{factor}x sooner", lambda ours, baseline: ours * factor <= baseline)


def measure(bench):
    think, check = bench.size(20, 1), ("--verify", f"sleep {bench.size(10, 1)}")
    free = {f"t{number}": [] for number in range(TASKS)}
    chain = {
        f"t{number}": [f"t{number - 1}"] * (number > TASKS - CHAIN) for number in range(TASKS - CHAIN, TASKS)
    }
    # These only wait for the model and the check, so they do not slow each other.
    with ThreadPoolExecutor() as pool:
        baselines = [
            pool.submit(timed, bench, think, *given) for given in ((free, 1), (chain, 1), (free, 1, *check))
        ]
    alone, chain_alone, checked_alone = (baseline.result() for baseline in baselines)

    def ours(needs, lanes, *flags):
        before = busy_seconds()
        seconds = timed(bench, think, needs, lanes, *flags)
        bench.note(
            f"{lanes} lanes: {seconds:.0f} s, and {(busy_seconds() - before) / TASKS:.1f} s of CPU a task"
        )
        return seconds

    yield Figure(f"{TASKS} independent tasks, 4 lanes", ours(free, 4), "One lane", alone, "s", sooner(3.2))
    yield Figure("The same, 8 lanes", ours(free, 8), "One lane", alone, "s", sooner(5))
    graph = ours(free | chain, 8)
    yield Figure(
        f"A longest chain of {CHAIN}, 8 lanes", graph, "That chain alone", chain_alone, "s", at_most(1.4)
    )
    yield Figure(
        "With a slow check, 8 lanes", ours(free, 8, *check), "One lane", checked_alone, "s", sooner(4)
    )


def timed(bench, think, needs, lanes, *flags):
    rows = [{"id": name, "title": name, "passes": False, "dependsOn": of} for name, of in needs.items()]
    repo = make_repo(bench.folder(), {"prd.json": json.dumps({"userStories": rows}, indent=2)})
    with ScriptedModel(TaskAgent(lambda name: finish(name, delay=think))) as model:
        env = os.environ | {"ANTHROPIC_API_KEY": model.key, "ANTHROPIC_BASE_URL": model.url}
        began = time.monotonic()
        command = [*RALPH, "run", f"--parallel={lanes}", "--json", *flags]
        done = subprocess.run(command, cwd=repo, env=env, capture_output=True, text=True, check=False)
        seconds = time.monotonic() - began
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["iterations"] == len(needs)
    return seconds
