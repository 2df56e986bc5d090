"""Whole runs on the npm project of npm_install.py: what a set-up costs once its downloads are cached."""

import json
import os
import statistics
import subprocess
from collections import defaultdict
from itertools import pairwise

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.model import ScriptedModel
from ralph_sandbox.demo.script import Bash, Say
from ralph_sandbox.store.journal import Reader
from ralph_sandbox.store.runs import Store
from tests.benchmarks.figures import Figure, at_most
from tests.benchmarks.npm_install import registry
from tests.benchmarks.routes import NAME
from tests.benchmarks.runs import CHANGE, PROMPT, RALPH
from tests.support.repos import make_repo

SETUP = "npm install --no-audit --no-fund"


def measure(bench):
    packages = bench.size(300, 10)
    samples = defaultdict(list)
    with registry(bench, packages) as local:
        for _ in range(bench.size(5, 1)):
            for name, sample in one_round(bench, local, packages).items():
                samples[name].append(sample)
    medians = {
        name: list(map(statistics.median, zip(*taken, strict=True))) for name, taken in samples.items()
    }
    first_bytes, first_seconds = medians.pop("first")
    for name, (size, seconds) in medians.items():
        what = f"Downloads for the set-up of {packages} packages: {name}"
        yield Figure(what, size / 1024, "First run", first_bytes / 1024, "KiB", at_most(0.05))
        yield Figure("Its time", seconds, "First run", first_seconds, "s", at_most(0.4))


def one_round(bench, local, packages):
    """A run, a second one, and a resume of that, beginning with an empty cache."""
    folder, host = bench.folder(), f"{NAME}:{local.routes.port}"
    (folder / "policy.toml").write_text(f'[network]\nallow = ["{host}"]\nprivate = ["{host}"]\n')
    files = {
        "package.json": json.dumps({"name": "project", "dependencies": {"package-0": "1"}}),
        ".npmrc": f"registry={local.env['REGISTRY']}\ncafile=/workspace/ca.pem\n",
        "ca.pem": local.env["AUTHORITY"],
    }
    repo = make_repo(folder / "repo", files)
    verify = f'test -f work.txt && test "$(ls node_modules | wc -l)" = {packages}'
    flags = ("--policy", folder / "policy.toml", "--setup", SETUP, "--verify", verify)
    with ScriptedModel([Bash(CHANGE), Say("<promise>COMPLETE</promise>")]) as model:
        env = {
            "ANTHROPIC_API_KEY": model.key,
            "ANTHROPIC_BASE_URL": model.url,
            "RALPH_STATE_DIR": folder / "state",
            "RALPH_ADD_HOSTS__" + NAME: "127.0.0.1",
        }
        for command in (("run", PROMPT, *flags), ("run", PROMPT, *flags), ("resume", "--prompt", PROMPT)):
            done = subprocess.run(
                [*RALPH, *command],
                cwd=repo,
                env=os.environ | env,
                capture_output=True,
                text=True,
                check=False,
            )
            assert done.returncode == 0, done.stdout + done.stderr
    first, second = (list(set_ups(run)) for run in Store(folder / "state").runs())
    return {
        "first": first[0],
        "a second run": second[0],
        "a resume": second[2],
        "the clean checkout": first[1],
    }


def set_ups(run):
    """The bytes that the gateway carried in, and the seconds, from the end of the step before each set-up."""
    events = list(Reader(run.journal).read())
    steps = [n for n, event in enumerate(events) if isinstance(event, ev.CheckStarted | ev.Checked)]
    for start, end in pairwise(steps):
        if isinstance(events[start], ev.CheckStarted) and events[start].command == SETUP:
            size = sum(event.received for event in events[start:end] if isinstance(event, ev.Transferred))
            yield size, events[end].at - events[start - 1].at
