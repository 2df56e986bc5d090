from pathlib import Path

import click

from ralph_sandbox.cli.options import repo_option, run_argument
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.store.runs import Store


@click.command()
@run_argument
@repo_option
def command(run_id: str | None, repo: Path) -> None:
    """Hold a run once its current iteration and checks are done.

    A paused run spends nothing, and its clock stands still. `resume` lets it go on.

    \b
    Examples:
      ralph-sandbox pause
      ralph-sandbox pause 3fa9c1
    """
    run = Store().find(run_id, repo)
    if not run.is_live():
        raise UsageError(f"Run {run.id} is not running.", f"See `ralph-sandbox status {run.id}`.")
    run.request("pause")
    click.echo(
        f"Run {run.id} will pause after its current iteration. To go on: ralph-sandbox resume {run.id}"
    )
