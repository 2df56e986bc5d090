import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import click

from ralph_sandbox.cli.options import json_option, repo_option, run_argument
from ralph_sandbox.cli.terminal import print_json, progress
from ralph_sandbox.core.errors import RalphError
from ralph_sandbox.core.summary import summarise
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.store.runs import Store
from ralph_sandbox.views.account import read_account
from ralph_sandbox.views.console import Console
from ralph_sandbox.views.listing import row, table
from ralph_sandbox.views.overview import status_block

Read = TypeVar("Read")


@click.command()
@run_argument
@repo_option
@click.option("-a", "--all", "everything", is_flag=True, help="List the runs of every repo.")
@json_option
def command(run_id: str | None, repo: Path, everything: bool, as_json: bool) -> None:
    """Show how a run stands: by default, the repo's latest.

    RUN is a run's id, or its start or end.

    \b
    Examples:
      ralph-sandbox status
      ralph-sandbox status --all
      ralph-sandbox status 3fa9c1 --json | jq .cost_usd
    """
    if everything and run_id:
        raise click.UsageError("Give a run's id or --all, not both.")
    store = Store()
    if everything and as_json:
        _list_as_json(store)
    elif everything:
        _list(store)
    elif run_id is not None or as_json:
        _show(store.find(run_id, repo), as_json)
    elif own := store.runs(repo):
        _show(own[-1], as_json)
    else:
        _list(store)


def _show(run: RunDir, as_json: bool) -> None:
    state, account = read_account(run)
    if as_json:
        print_json(account.summary.to_json())
        return
    Console(sys.stdout).print_block(status_block(state, account))


def _list(store: Store) -> None:
    if rows := list(_readable(store, _row)):
        sys.stdout.writelines(f"{line}\n" for line in table(rows))
        sys.stdout.flush()
    else:
        click.echo('No runs yet. Start one with `ralph-sandbox run "TASK"`, or try `ralph-sandbox demo`.')


def _list_as_json(store: Store) -> None:
    sys.stdout.write("[")
    for index, (_, account) in enumerate(_readable(store, read_account)):
        sys.stdout.write((", " if index else "") + json.dumps(account.summary.to_json()))
    print("]", flush=True)


def _row(run: RunDir) -> dict[str, str]:
    state, live = run.state_and_liveness()
    return row(state, summarise(state, live, time.time()))


def _readable(store: Store, read: Callable[[RunDir], Read]) -> Iterator[Read]:
    """Reads the runs that can be read, one at a time, so that memory does not grow with the store."""
    for run in store.runs():
        try:
            yield read(run)
        except RalphError as error:
            progress(f"Warning: {error}")
