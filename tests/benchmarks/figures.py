"""Takes samples in turn, and sets a figure beside its baseline and its target."""

import os
import platform
import re
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

HEADER = "| What | Ours | Baseline | | Ratio | Target | Result |\n|---|--:|---|--:|--:|---|---|"


@dataclass(frozen=True)
class Target:
    text: str
    holds: Callable[[float, float], bool]  # given ours and the baseline


def at_most(ratio: float) -> Target:
    return Target(f"at most {ratio}x", lambda ours, baseline: ours <= ratio * baseline)


FLAT = at_most(1.1)
NO_MORE = Target("no more", lambda ours, baseline: ours <= baseline)


@dataclass(frozen=True)
class Figure:
    """`str` gives its line of the table. Without a target it is there for comparison."""

    what: str
    ours: float
    against: str
    baseline: float
    unit: str = ""
    target: Target | None = None

    def __str__(self) -> str:
        ratio = f"{self.ours / self.baseline:.2f}x" if self.baseline else ""
        verdict = ("none", "")
        if self.target:
            verdict = (
                self.target.text,
                "met" if self.target.holds(self.ours, self.baseline) else "**missed**",
            )
        return line(
            self.what, self._amount(self.ours), self.against, self._amount(self.baseline), ratio, *verdict
        )

    def _amount(self, value: float) -> str:
        if self.unit == "s" and value < 1:
            return f"{value * 1000:.3g} ms"
        return f"{value:{',.0f' if value >= 100 else '.3g'}} {self.unit}".strip()


def line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def interleave(rounds: int, *contenders: Callable[[], float | Sequence[float]]) -> list[float]:
    """The median of each contender's samples. They take turns, and another goes first in each round."""
    samples = [[] for _ in contenders]
    for first in range(rounds):
        for turn in range(len(contenders)):
            which = (first + turn) % len(contenders)
            taken = contenders[which]()
            samples[which] += taken if isinstance(taken, Sequence) else [taken]
    return [statistics.median(taken) for taken in samples]


def seconds_of(*argv: object, **options) -> float:
    began = time.perf_counter()
    subprocess.run(list(map(str, argv)), stdout=subprocess.DEVNULL, check=True, **options)
    return time.perf_counter() - began


def mebibytes(status: str, field: str) -> float:
    """From the text of /proc/PID/status: `VmRSS` is the memory in use, `VmHWM` its peak."""
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


def cpu_ticks() -> list[int]:
    """The cores' time so far, by its use. The last is what the hypervisor gave to other machines."""
    return list(map(int, Path("/proc/stat").read_text().split()[1:9]))


def busy_seconds() -> float:
    """Of all cores together, so far."""
    user, nice, system, _idle, _disk, interrupts, soft_interrupts, _stolen = cpu_ticks()
    return (user + nice + system + interrupts + soft_interrupts) / os.sysconf("SC_CLK_TCK")


def machine(bench) -> str:
    processor = (
        re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1] or platform.machine()
    )
    memory = mebibytes(Path("/proc/meminfo").read_text(), "MemTotal") / 1024
    git = subprocess.check_output(["git", "--version"], text=True).split()[2]
    claude = subprocess.check_output([*bench.docker_run(), "claude", "--version"], text=True).split()[0]
    return (
        f"{os.cpu_count()} cores ({processor}), {memory:.0f} GiB, Linux {platform.release().split('-')[0]},"
        f" {bench.engine.describe()}, Python {platform.python_version()}, git {git}, Claude Code {claude}."
    )
