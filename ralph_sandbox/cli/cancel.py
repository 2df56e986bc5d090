from pathlib import Path

import click

from ralph_sandbox.cli.options import repo_option, run_argument
from ralph_sandbox.cli.terminal import progress
from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.store.runs import Store

PATIENCE = 200.0  # seconds: longer than a controller gives a checkpoint after a cancel
_IF_SUSPENDED = "If you suspended it with Ctrl-Z, type `fg` in its terminal."


@click.command()
@run_argument
@repo_option
@click.option("--now", is_flag=True, help="Stop the current iteration too, and wait until its work is saved.")
def command(run_id: str | None, repo: Path, now: bool) -> None:
    """End a run after its current iteration. Its work stays on its branch, and it can be resumed.

    \b
    Examples:
      ralph-sandbox cancel
      ralph-sandbox cancel --now 3fa9c1
    """
    run = Store().find(run_id, repo)
    if not run.is_live():
        click.echo(f"Run {run.id} is not running, so there is nothing to cancel.")
    elif now:
        run.request("cancel_now")
        if not run.wait(PATIENCE / 10):
            progress(f"The controller has not finished yet. {_IF_SUSPENDED}")
            if not run.wait(PATIENCE):
                cause = f"The controller of run {run.id} does not answer. It will cancel as soon as it can."
                raise InfrastructureError(cause, _IF_SUSPENDED)
        summary = run.summary()
        kept = f" Its work is on {summary.branch}." if summary.branch else ""
        if run.state().holds_work:
            kept += " Some files are only on the engine until you resume."
        click.echo(f"Run {run.id}: {summary.outcome or summary.status}.{kept}")
    else:
        run.request("cancel")
        click.echo(f"Run {run.id} will end after its current iteration. --now does not wait for that.")
