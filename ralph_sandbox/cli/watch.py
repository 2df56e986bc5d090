import sys
from pathlib import Path

import click

from ralph_sandbox import api
from ralph_sandbox.cli.options import repo_option, run_argument
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.store.runs import Store


@click.command()
@run_argument
@repo_option
@click.option("--web", is_flag=True, help="Serve the report, live and read-only, on the loopback.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="For --web. [default: a free one]")
def command(run_id: str | None, repo: Path, web: bool, port: int | None) -> None:
    """Follow a run in a dashboard, where keys pause, resume, cancel and steer it.

    Quitting leaves the run going.

    \b
    Examples:
      ralph-sandbox watch
      ralph-sandbox watch 3fa9c1
      ralph-sandbox watch --web --port 8420
    """
    # Imported here, since they take many times as long to load as all that --help and completion need.
    from ralph_sandbox.views.dashboard.app import Dashboard
    from ralph_sandbox.views.web import serve

    if port is not None and not web:
        raise click.UsageError("--port goes with --web.")
    store = Store()
    run = store.find(run_id, repo)
    if web:
        serve(run, port or 0, _announce)
    elif sys.stdin.isatty() and sys.stdout.isatty():
        dashboard = Dashboard(store, run, api.resume)
        dashboard.run()
        sys.exit(dashboard.return_code)
    else:
        instead = f"Use `ralph-sandbox logs -f {run.id}`, or `ralph-sandbox watch --web {run.id}`."
        raise UsageError("The dashboard needs a terminal.", instead)


def _announce(url: str) -> None:
    click.echo(url)
    click.echo("Whoever has that address can read the report. Ctrl-C ends this, not the run.", err=True)
