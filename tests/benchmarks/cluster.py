"""`make bench-cluster`: iterations on pods beside the same on Docker, and the API calls that they cost.

Pods and Docker's containers share no network, so each sample on the cluster is a process inside its network.

Gaps and starts are measured as in loop_speed.py, with 21 and 3 samples. Under `policy`, a sandbox spends
250 ms before each job waiting for the canary not to answer. The API calls are counted in the API server's
audit log: an iteration or a check creates a pod, opens a stream and deletes the pod. A run also renews its
one watch every four minutes. The controller's footprint is from /proc, with 1 and with 9 runs in a batch.

docs/performance.md works out 1,000 runs from these figures. It assumes iterations of five minutes with one
check each, and the kubelet's default of 110 pods a node: a hub reserves CPU and memory, but no places for
pods. Such runs would also need:

- 30 TB of claims. A cloud attaches only so many disks to a node.
- 1,000 watches, and 28 API calls a second, of which 8 renew the watches.
- 7 pod starts a second, but 5,000 at once if all runs start together. Those wait for the scheduler and the
  disks, so raise `start_timeout` or stagger the batches.
- 11,000 descriptors, 16,000 threads and 1.8 GB in the controllers. Batches do not share a budget.
"""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from functools import partial
from itertools import pairwise
from pathlib import Path

from ralph_sandbox.demo.model import ScriptedModel
from ralph_sandbox.demo.script import Bash, Hang
from tests.benchmarks.bench import open_bench
from tests.benchmarks.figures import HEADER, Figure, at_most, interleave, line, machine, mebibytes
from tests.benchmarks.runs import CHANGE, RALPH, openings, our_loop
from tests.cluster.start import running_cluster
from tests.cluster.suite import prepare
from tests.support import cluster

ROUNDS, ITERATIONS, MORE_RUNS = 3, 8, 8
MODES = {"policy": ("enforced-bench", "restricted"), "interface": ("bench", "privileged")}
# The short turn ends before the next sandbox is ready. The long one, like a real one, does not.
TOOL_SECONDS = (1, 5)


def main():
    with open_bench(False, print) as bench, running_cluster() as inside:

        def ask(*arguments):
            command = [*inside, sys.executable, "-m", __spec__.name, *map(str, arguments)]
            return json.loads(subprocess.check_output(command).splitlines()[-1])

        def gaps(mode, seconds):
            times = ask(mode, seconds, ITERATIONS)["times"] if mode else sample(bench, seconds, ITERATIONS)
            return [later - earlier - seconds for earlier, later in pairwise(times)]

        def start(mode):
            return (ask(mode, 0, 1)["times"] if mode else sample(bench, 0, 1))[0]

        ask("prepare")
        print(HEADER)
        for seconds in TOOL_SECONDS:
            docker, *pods = interleave(ROUNDS, *(partial(gaps, mode, seconds) for mode in (None, *MODES)))
            for mode, ours in zip(MODES, pods, strict=True):
                what = f"Iteration outside a tool call of {seconds} s, `{mode}`"
                print(Figure(what, ours, "Docker", docker, "s", at_most(3)))
        docker, *pods = interleave(ROUNDS, *(partial(start, mode) for mode in (None, *MODES)))
        for mode, ours in zip(MODES, pods, strict=True):
            print(Figure(f"Command to first model request, `{mode}`", ours, "Docker", docker, "s"))
        short, long = (Counter(ask("policy", 5, count)["calls"]) for count in (2, 2 + ITERATIONS))
        each = {call: count / ITERATIONS for call, count in (long - short).items()}
        print(line("API calls for each iteration", f"{sum(each.values()):g}", str(each), *[""] * 4))
        print(line("API calls for a run of two iterations", str(short.total()), str(dict(short)), *[""] * 4))
        one, many = (ask("policy", "batch", count) for count in (1, 1 + MORE_RUNS))
        for what in one:
            further = f"{(many[what] - one[what]) / MORE_RUNS:.3g}"
            print(
                line(
                    f"Each further run of a batch: {what}",
                    further,
                    "The first",
                    f"{one[what]:.3g}",
                    *[""] * 3,
                )
            )
        print(machine(bench))


def sample(bench, seconds, iterations, address="127.0.0.1"):
    return openings(our_loop(bench, bench.small_repo()), iterations, f"sleep {seconds} && {CHANGE}", address)


def footprint(bench, namespace, count):
    """What a batch holds while each of its runs waits for the model."""
    repo, file = bench.small_repo(), bench.folder() / "jobs.toml"
    file.write_text(
        "".join(f'[[job]]\nname = "{n}"\nrepo = "{repo}"\ntask = "Work."\n' for n in range(count))
    )
    with ScriptedModel([Bash("true"), Hang()], address=cluster.ADDRESS) as model:
        env = os.environ | {"ANTHROPIC_API_KEY": model.key, "ANTHROPIC_BASE_URL": model.url}
        env["RALPH_KUBERNETES__CPU_REQUEST"] = str(cluster.CPU_REQUEST)
        command = [*RALPH, "batch", file, f"--parallel={count}"]
        with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as batch:
            try:
                cluster.eventually(lambda: len(model.tool_results) == count)
                time.sleep(10)  # for each run's next sandbox to start
                own = Path(f"/proc/{batch.pid}")
                return {
                    "pods": len(cluster.pods(namespace)),
                    "the controller's MiB": mebibytes((own / "status").read_text(), "VmRSS"),
                    "its threads": len(list((own / "task").iterdir())),
                    "its descriptors": len(list((own / "fd").iterdir())),
                }
            finally:
                batch.terminate()


def in_cluster(mode, seconds="", count=""):
    if mode == "prepare":
        prepare()
        return [str(cluster.make_namespace(*each)) for each in MODES.values()]
    namespace = MODES[mode][0]
    with open_bench(False, print) as bench:
        os.environ.update(
            KUBECONFIG=str(cluster.kubeconfig(namespace)),
            RALPH_ENGINE="kubernetes",
            RALPH_KUBERNETES__NETWORK=mode,
            RALPH_KUBERNETES__REGISTRY=cluster.REGISTRY,
        )
        if seconds == "batch":
            return footprint(bench, namespace, int(count))
        before = len(cluster.api_calls(namespace))
        times = sample(bench, int(seconds), int(count), cluster.ADDRESS)
    return {"times": times, "calls": cluster.api_calls(namespace)[before:]}


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(in_cluster(*sys.argv[1:])))
    else:
        main()
