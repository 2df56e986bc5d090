"""Whole runs on the npm project of npm_install.py: what a set-up costs once its downloads are cached.

The bytes are the gateway's count. The time is from the journal. It includes copying the cache in and, for the
clean checkout, making that checkout.

`npm ci` deletes `node_modules` and unpacks every package again. So the cache saves only its downloads, which
cost little on the loopback. The same holds for every set-up but a plain `npm install`.
"""

import json
import os
import statistics
import subprocess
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
from tests.support.repos import git, make_repo

INSTALL, CI = "npm install --no-audit --no-fund", "npm ci --no-audit --no-fund"


def measure(bench):
    packages = bench.size(300, 10)
    with registry(bench, packages) as local:
        rounds = [one_round(bench, local, packages) for _ in range(bench.size(3, 1))]
    for name in rounds[0]:
        samples = ((*cached, *first) for cached, first in (found[name] for found in rounds))
        size, seconds, first_size, first_seconds = map(statistics.median, zip(*samples, strict=True))
        what = f"Downloads for {packages} packages, {name}"
        yield Figure(what, size / 1024, "First run", first_size / 1024, "KiB", at_most(0.05))
        yield Figure("That set-up's time", seconds, "First run", first_seconds, "s", at_most(0.4))


def one_round(bench, local, packages):
    """Each cached set-up, beside the first one of its kind. The round begins with an empty cache."""
    folder, host = bench.folder(), f"{NAME}:{local.routes.port}"
    (folder / "policy.toml").write_text(f'[network]\nallow = ["{host}"]\nprivate = ["{host}"]\n')
    files = {
        "package.json": json.dumps({"name": "project", "dependencies": {"package-0": "1"}}),
        ".npmrc": f"registry={local.env['REGISTRY']}\ncafile=/workspace/ca.pem\n",
        "ca.pem": local.env["AUTHORITIES"],
    }
    repo, store = make_repo(folder / "repo", files), Store(folder / "state")
    verify = f'test -f work.txt && test "$(ls node_modules | wc -l)" = {packages}'
    run = ("run", PROMPT, "--policy", folder / "policy.toml", "--verify", verify, "--setup")

    def ralph(*arguments):
        with ScriptedModel([Bash(CHANGE), Say("<promise>COMPLETE</promise>")]) as model:
            env = os.environ | {
                "ANTHROPIC_API_KEY": model.key,
                "ANTHROPIC_BASE_URL": model.url,
                "RALPH_STATE_DIR": store.root,
                f"RALPH_ADD_HOSTS__{NAME}": "127.0.0.1",
            }
            done = subprocess.run([*RALPH, *arguments], cwd=repo, env=env, capture_output=True, check=False)
        assert done.returncode == 0, done
        return list(set_ups(store.runs()[-1]))

    first, clean = ralph(*run, INSTALL)
    second, _ = ralph(*run, INSTALL)
    resumed = ralph("resume", "--prompt", PROMPT)[2]
    git(repo, "checkout", store.runs()[-1].state().branch, "--", "package-lock.json")
    first_locked, second_locked = ralph(*run, CI)[0], ralph(*run, CI)[0]
    return {
        "a second run's `npm install`": (second, first),
        "a resume's": (resumed, first),
        "the clean checkout's": (clean, first),
        "a second run's `npm ci`": (second_locked, first_locked),
    }


def set_ups(run):
    """The bytes that the gateway carried in, and the seconds since the end of the step before."""
    events = list(Reader(run.journal).read())
    steps = [n for n, event in enumerate(events) if isinstance(event, ev.CheckStarted | ev.Checked)]
    for start, end in pairwise(steps):
        if isinstance(events[start], ev.CheckStarted) and events[start].command in (INSTALL, CI):
            size = sum(event.received for event in events[start:end] if isinstance(event, ev.Transferred))
            yield size, events[end].at - events[start - 1].at
