"""`python -m tests.benchmarks [ROW...] [--quick]`.

docs/performance.md has the figures, and the docstrings of the modules in `ROWS` the rest of each method. It
needs Linux, a local engine, the `docker` command and an idle machine.
"""

import os
import signal
import time
from functools import partial

import click

from tests.benchmarks import (
    big_repo,
    commands,
    dependency_cache,
    endurance,
    gateway_speed,
    lanes,
    loop_speed,
    npm_install,
    token_delay,
)
from tests.benchmarks.bench import open_bench
from tests.benchmarks.figures import HEADER, cpu_ticks, machine

ROWS = {
    "iteration": loop_speed.iteration,
    "start": loop_speed.start,
    "lanes": lanes.measure,
    "big-repo": big_repo.measure,
    "npm": npm_install.measure,
    "cache": dependency_cache.measure,
    "tunnel": gateway_speed.tunnel,
    "token": token_delay.token,
    "endurance": endurance.long_run,
    "output": endurance.flood,
    "store": commands.large_store,
    "commands": commands.start_up,
}

note = partial(click.echo, err=True)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(ROWS)))
@click.option("--quick", is_flag=True, help="Tiny sizes, to see that it works. The figures mean little.")
def main(names: tuple[str, ...], quick: bool) -> None:
    """Measures ralph-sandbox beside its baselines, and prints a Markdown table.

    A missed target is a result, not a failure: the exit code is 0 unless a measurement could not be made.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it clears up then too
    load = os.getloadavg()[0]
    with open_bench(quick, note) as bench:
        began, ticks = time.monotonic(), cpu_ticks()
        click.echo(HEADER)
        for name in names or ROWS:
            for figure in ROWS[name](bench):
                click.echo(figure)
        minutes = (time.monotonic() - began) / 60
        spent = [after - before for before, after in zip(ticks, cpu_ticks(), strict=True)]
        sizes = " at --quick sizes" if quick else ""
        click.echo(
            f"\nMeasured on {time.strftime('%Y-%m-%d')} in {minutes:.0f} min{sizes}, with a load average of"
            f" {load:.2f} at the start and {spent[-1] / sum(spent):.0%} of CPU time stolen by the hypervisor."
            f"\n{machine(bench)}"
        )


if __name__ == "__main__":
    main(prog_name="python -m tests.benchmarks")
