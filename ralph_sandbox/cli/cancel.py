from pathlib import Path

import click

from ralph_sandbox.cli.options import repo_option, run_argument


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
    from ralph_sandbox.store.runs import Store

    run = Store().find(run_id, repo)
    if not run.is_live():
        click.echo(f"Run {run.id} is not running, so there is nothing to cancel.")
    elif now:
        run.request("cancel_now")
        run.wait()
        summary = run.summary()
        kept = f" Its work is on {summary.branch}." if summary.branch else ""
        if run.state().holds_work:
            kept += " Some files are only on the engine until you resume."
        click.echo(f"Run {run.id}: {summary.outcome or summary.status}.{kept}")
    else:
        run.request("cancel")
        click.echo(f"Run {run.id} will end after its current iteration. --now does not wait for that.")
