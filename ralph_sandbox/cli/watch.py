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
@click.option("--web", is_flag=True, help="Serve the runs as live pages, on the loopback.")
@click.option(
    "--control", is_flag=True, help="Let those pages pause, resume, cancel, steer and raise limits."
)
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="For --web. [default: the last one]")
@click.option("--new-address", is_flag=True, help="For --web: make a new token, in place of the last one.")
def command(
    run_id: str | None, repo: Path, web: bool, control: bool, port: int | None, new_address: bool
) -> None:
    """Follow a run in a dashboard, where keys pause, resume, cancel and steer it.

    Quitting leaves the run going. Up, Down, PgUp and PgDn scroll the activity, and End follows it again.

    \b
    Examples:
      ralph-sandbox watch
      ralph-sandbox watch 3fa9c1
      ralph-sandbox watch --web --control --port 8420
    """
    # Imported here, since they take many times as long to load as all that --help and completion need.
    from ralph_sandbox.views.dashboard.app import Dashboard
    from ralph_sandbox.views.web.server import WebServer

    if (port is not None or control or new_address) and not web:
        raise click.UsageError("--control, --port and --new-address go with --web.")
    store = Store()
    run = store.find(run_id, repo)
    if web:
        with WebServer(store, port, _resume if control else None, new_address) as server:
            click.echo(server.url(run))
            may = "read and control" if control else "read"
            click.echo(
                f"Whoever has that address can {may} all your runs. Ctrl-C ends this, not a run.", err=True
            )
            server.serve_forever()
    elif sys.stdin.isatty() and sys.stdout.isatty():
        dashboard = Dashboard(store, run, _resume)
        dashboard.run()
        sys.exit(dashboard.return_code)
    else:
        instead = f"Use `ralph-sandbox logs -f {run.id}`, or `ralph-sandbox watch --web {run.id}`."
        raise UsageError("The dashboard needs a terminal.", instead)


def _resume(run_id: str, settings: dict[str, str]) -> None:
    api.resume(run_id, prompt=None, refresh=False, **settings)
