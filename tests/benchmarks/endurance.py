"""Whether a run slows down, swells or leaks: over many iterations, and under a flood of output."""

import json
import shlex
import time
from dataclasses import dataclass

from ralph_sandbox.core import events as ev
from tests.benchmarks.figures import FLAT, NO_MORE, Figure, at_most, interleave
from tests.benchmarks.runs import CHANGE, stepped

SETTLE_SECONDS = 2  # for the last sandbox to be removed
LINE_BYTES = 1000


@dataclass(frozen=True)
class Census:
    memory: dict[str, float]
    descriptors: int
    holdings: int


def long_run(bench):
    """Iterations around the 500th take turns with those around the 10th of a second run.

    So a drift of the machine affects both times. Memory, descriptors, containers and volumes are counted
    while the model holds iterations 10 and 500 of the long run.
    """
    early, late, window = bench.size(10, 2), bench.size(500, 4), bench.size(18, 2)
    with stepped(bench, bench.small_repo(), late - 1 + window) as old:
        advance(old, early - 1)
        before = census(bench, old.run)
        advance(old, late - early)
        after = census(bench, old.run)
        with stepped(bench, bench.small_repo(), window + 1) as young:
            young.step()
            aged, fresh = interleave(window, old.step, young.step)
    against = f"Iteration {early}"
    yield Figure(f"Iteration {late}: time", aged, against, fresh, "s", FLAT)
    for part, memory in after.memory.items():
        yield Figure(f"The {part}'s memory", memory, against, before.memory[part], "MiB", FLAT)
    yield Figure("Their open descriptors", after.descriptors, against, before.descriptors, "", NO_MORE)
    yield Figure("Containers and volumes", after.holdings, against, before.holdings, "", NO_MORE)
    yield Figure("The same, after the run", old.leftovers, "Before it", 0, "", NO_MORE)


def advance(turnstile, steps):
    for _ in range(steps):
        turnstile.step()


def census(bench, run) -> Census:
    time.sleep(SETTLE_SECONDS)

    def look():
        return {"controller": run.footprint()} | {
            r: bench.footprint(run.id, r) for r in ("gateway", "keeper")
        }

    # The disk watchdog holds a few descriptors for an instant. One that has leaked is there every time.
    looks = [look() for _ in range(3)]
    descriptors = sum(min(parts[part].descriptors for parts in looks) for part in looks[0])
    memory = {part: footprint.memory for part, footprint in looks[-1].items()}
    return Census(memory, descriptors, sum(bench.holdings(run.id)))


def flood(bench):
    """The CLI cuts a tool's result short, so the tool writes lines of the CLI's own format to its output.

    The lines hold 1 kB each, and the check prints random lines of 100 characters. The time is that of the
    whole iteration, fixed costs included. Output is searched for secrets, compressed and stored as it
    arrives, so a job that prints faster than that waits.
    """
    size, peaks = bench.size(100, 10), {}
    empty = json.dumps({"type": "assistant", "message": {"content": [{"type": "text", "text": "@"}]}})
    line = shlex.quote(empty.replace("@", ("word " * LINE_BYTES)[: LINE_BYTES - len(empty)]))

    def pour(megabytes):
        command = f"yes {line} | head -n {int(megabytes * 10**6 // LINE_BYTES)} >/proc/$PPID/fd/1 && {CHANGE}"
        with stepped(bench, bench.small_repo(), 1) as turnstile:
            seconds = turnstile.step(command)
            peaks[megabytes] = max(peaks.get(megabytes, 0), turnstile.run.footprint().peak)
            assert "word word" in turnstile.run.output
        return seconds

    pour(0.01)  # not counted: the first run with cold caches peaks 7 MiB higher, whatever it prints
    whole, tenth = interleave(bench.size(3, 1), lambda: pour(size), lambda: pour(size // 10))
    against = f"{size // 10} MB"
    yield Figure(f"An iteration with {size} MB of output", whole, against, tenth, "s", at_most(10))
    yield Figure("The controller's peak memory", peaks[size], against, peaks[size // 10], "MiB", FLAT)
    whole, tenth = interleave(
        bench.size(3, 1), lambda: _check_peak(bench, size), lambda: _check_peak(bench, size // 10)
    )
    yield Figure(f"The same, for a check with {size} MB of output", whole, against, tenth, "MiB", FLAT)


def _check_peak(bench, megabytes):
    check = f"test -e work.txt || base64 -w 100 /dev/urandom | head -c {megabytes * 10**6}"
    with stepped(bench, bench.small_repo(), 0, "--verify", check) as turnstile:
        assert [checked.ok for checked in turnstile.run.events(ev.Checked)] == [True]
        return turnstile.run.footprint().peak
