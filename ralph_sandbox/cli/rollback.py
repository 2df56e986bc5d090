import sys
from pathlib import Path

import click

from ralph_sandbox.cli.options import repo_option, run_argument, yes_option
from ralph_sandbox.cli.terminal import ask, progress
from ralph_sandbox.core.errors import RalphError, UsageError
from ralph_sandbox.store.runs import Store
from ralph_sandbox.views.account import read_account
from ralph_sandbox.views.console import Console
from ralph_sandbox.views.overview import status_block
from ralph_sandbox.views.wording import checkpoint_name, in_iterations


@click.command()
@run_argument
@repo_option
@click.option(
    "--to",
    "number",
    type=click.IntRange(0),
    required=True,
    metavar="N",
    help="The iteration; 0 is the start.",
)
@yes_option
def command(run_id: str | None, repo: Path, number: int, yes: bool) -> None:
    """Return a stopped run to an iteration's checkpoint, task list included.

    The later work stays on a branch of its own, and its cost, time and iterations still count. `resume` goes
    on from the checkpoint. If you change your mind, give an undone iteration as --to.

    \b
    Examples:
      ralph-sandbox rollback --to 4
      ralph-sandbox rollback 3fa9c1 --to 0 --yes
    """
    # Imported here, since they take twice as long to load as all that --help and completion need.
    from ralph_sandbox.launch.ending import store_report
    from ralph_sandbox.launch.rollback import plan_rollback, roll_back

    run = Store().find(run_id, repo)
    if run.is_live():
        raise UsageError(
            f"Run {run.id} has not stopped.", f"End it first: ralph-sandbox cancel --now {run.id}"
        )
    plan, name = plan_rollback(run, number), checkpoint_name(number)
    if plan.changes_nothing:
        click.echo(f"Run {run.id} is at {name} already.")
        return
    if plan.undone:
        progress(f"This undoes {in_iterations(plan.undone)}. Their work is kept on another branch.")
    for warning in plan.warnings:
        progress(f"Warning: {warning}")
    answer = yes or ask(f"Roll run {run.id} back to {name} ({plan.event.commit[:7]})?")
    if answer is None:
        raise UsageError("Nothing was rolled back: there is no terminal to ask on.", "Add --yes to go ahead.")
    if not answer:
        raise RalphError("Nothing was rolled back.")
    with run.lock():
        roll_back(run, plan_rollback(run, number), progress, ask)  # afresh: the question may have stood long
    if failure := store_report(run):
        progress(failure)
    Console(sys.stdout).print_block(status_block(*read_account(run)))
