"""How quickly the everyday commands answer."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest.mock import patch

from ralph_sandbox.core import events as ev
from tests.benchmarks.figures import FLAT, Figure, at_most, interleave, seconds_of
from tests.benchmarks.runs import RALPH
from tests.support import journals

ITERATIONS, CALLS = 10, 10  # of each stored run

# A child's peak begins at its parent's, so a small process has to do the spawning.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def start_up(bench):
    """With bytecode compiled and 10 stored runs, over 31 samples.

    Imports limit the figures. `run --help` loads pydantic, since the flags are made from the settings'
    declarations.
    """
    repo = bench.small_repo()
    env = stored_runs(bench, repo, 10)
    targets = {"--help": (at_most(3),), "status": (at_most(3),), "run --help": ()}
    commands = (*((*RALPH, *words.split()) for words in targets), (sys.executable, "-c", "import click"))
    timers = [partial(seconds_of, *argv, cwd=repo, env=env) for argv in commands]
    *ours, click = interleave(bench.size(31, 3), *timers)
    for (words, target), seconds in zip(targets.items(), ours, strict=True):
        yield Figure(f"`{words}`", seconds, '`python -c "import click"`', click, "s", *target)


def large_store(bench):
    """`status --all` reads every journal to its end.

    Plain `status` reads only the first line of each run that it does not show.
    """
    runs, repo = bench.size(1000, 20), bench.small_repo()
    stores = [stored_runs(bench, repo, count) for count in (runs, runs // 10)]
    against = f"{runs // 10} runs"
    for arguments in (("status",), ("status", "--all")):
        argv = (*RALPH, *arguments)
        whole, tenth = interleave(3, *(partial(seconds_of, *argv, cwd=repo, env=env) for env in stores))
        yield Figure(f"`{' '.join(arguments)}` over {runs:,} runs", whole, against, tenth, "s", at_most(10))
        whole, tenth = (
            float(subprocess.check_output([sys.executable, "-S", "-c", PEAK, *argv], cwd=repo, env=env))
            for env in stores
        )
        yield Figure("Its peak memory", whole, against, tenth, "MiB", FLAT)


def stored_runs(bench, repo: Path, count: int) -> dict[str, str]:
    """The environment of a user who has made this many runs in `repo`."""
    with patch.dict(os.environ, RALPH_STATE_DIR=str(bench.folder())):
        for _ in range(count):
            journals.long_run(repo, ITERATIONS, CALLS).add(ev.Ended("completed", "It ended."))
        return dict(os.environ)
