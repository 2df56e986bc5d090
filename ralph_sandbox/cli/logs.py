import sys
from itertools import takewhile
from pathlib import Path

import click

from ralph_sandbox.cli.options import repo_option, run_argument
from ralph_sandbox.cli.terminal import print_json, progress
from ralph_sandbox.store import codec
from ralph_sandbox.store.journal import Reader
from ralph_sandbox.store.runs import Store
from ralph_sandbox.views.console import Console


@click.command()
@run_argument
@repo_option
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the run ends.")
@click.option("--json", "as_json", is_flag=True, help="Print the journal's events, one a line.")
def command(run_id: str | None, repo: Path, follow: bool, as_json: bool) -> None:
    """Print what a run did, as it was shown live. Ctrl-C leaves the run going.

    \b
    Examples:
      ralph-sandbox logs -f
      ralph-sandbox logs 3fa9c1 --json | jq 'select(.type == "network_decided")'
    """
    run = Store().find(run_id, repo)
    events = run.follow() if follow else Reader(run.journal).read()
    if as_json:
        for event in events:
            print_json(codec.to_json(event))
        return
    console = Console(sys.stdout)
    console.replay(takewhile(lambda _: not console.abandoned, events))
    if run.summary().status == "interrupted":
        progress(f"The run's controller is gone. To go on: ralph-sandbox resume {run.id}")
