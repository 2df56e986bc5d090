from pathlib import Path

import click

from ralph_sandbox.cli.options import repo_option
from ralph_sandbox.store.runs import Store


@click.command()
@click.argument("words", metavar="[RUN] NOTE", nargs=-1, required=True)
@repo_option
def command(words: tuple[str, ...], repo: Path) -> None:
    """Leave a note for a run's next iteration, which gets it after the prompt.

    A run that has stopped gets it when it is resumed.

    \b
    Examples:
      ralph-sandbox steer "Leave the CSS alone; the parser is the problem."
      ralph-sandbox steer 3fa9c1 "Use the fixtures in tests/data."
    """
    *run_id, note = words
    if len(run_id) > 1:
        raise click.UsageError("Put the note in quotes.")
    store = Store()
    if not run_id and any(note in (run.id, run.id.rpartition("-")[2]) for run in store.runs()):
        raise click.UsageError("That is a run's id. Give the note after it.")
    run = store.find(run_id[0] if run_id else None, repo)
    run.request("steer", note)
    when = "" if run.is_live() else f", after `ralph-sandbox resume {run.id}`"
    click.echo(f"The next iteration of run {run.id} gets the note{when}.")
