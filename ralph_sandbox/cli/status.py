import sys
import time
from pathlib import Path

import click

from ralph_sandbox.cli.options import json_option, repo_option, run_argument
from ralph_sandbox.cli.terminal import print_json, progress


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
    from ralph_sandbox.core.summary import summarise
    from ralph_sandbox.store.runs import Store

    store = Store()
    if everything and run_id:
        raise click.UsageError("Give a run's id or --all, not both.")
    if everything or not (run_id or as_json or store.runs(repo)):
        _list(as_json)
        return
    run = store.find(run_id, repo)
    state, live = run.look()
    summary = summarise(state, live, time.time())
    if as_json:
        print_json(summary.to_json())
        return
    from ralph_sandbox.views.console import Console
    from ralph_sandbox.views.overview import standing

    Console(sys.stdout).print_block(standing(state, summary))


def _list(as_json: bool) -> None:
    from ralph_sandbox.core.errors import RalphError
    from ralph_sandbox.store.runs import Store
    from ralph_sandbox.views.overview import listing

    summaries = []
    for run in Store().runs():
        try:
            summaries.append(run.summary())
        except RalphError as error:
            progress(f"Warning: {error}")
    if as_json:
        print_json([summary.to_json() for summary in summaries])
    elif summaries:
        click.echo("\n".join(listing(summaries, with_repo=len({run.repo for run in summaries}) > 1)))
    else:
        click.echo('No runs yet. Start one with `ralph-sandbox run "TASK"`, or try `ralph-sandbox demo`.')
