from pathlib import Path

import click

from ralph_sandbox.cli.options import repo_option
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.events import NoteDropped
from ralph_sandbox.core.text import one_line
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.store.runs import Store


@click.command()
@click.argument("words", metavar="[RUN] NOTE", nargs=-1)
@repo_option
@click.option("--keep", is_flag=True, help="Give the note to every later iteration, not only the next.")
@click.option("--list", "listing", is_flag=True, help="List the notes that are kept or waiting.")
@click.option(
    "--drop", type=click.IntRange(1), metavar="N", help="Withdraw the note with this number in --list."
)
def command(words: tuple[str, ...], repo: Path, keep: bool, listing: bool, drop: int | None) -> None:
    """Leave a note for a run's next iteration, which gets it after the prompt.

    A run that has stopped gets it when it is resumed.

    \b
    Examples:
      ralph-sandbox steer "Leave the CSS alone; the parser is the problem."
      ralph-sandbox steer 3fa9c1 --keep "Use the fixtures in tests/data."
      ralph-sandbox steer --list
      ralph-sandbox steer --drop 1
    """
    store = Store()
    if listing or drop:
        if keep or len(words) > 1 or (listing and drop):
            raise click.UsageError("--list and --drop each go alone, with at most a run's id.")
        run = store.find(words[0] if words else None, repo)
        if drop:
            _drop(run, drop)
        else:
            _list(run)
        return
    if not words:
        raise click.UsageError("Give the note, in quotes.")
    *run_id, note = words
    if len(run_id) > 1:
        raise click.UsageError("Put the note in quotes.")
    if not run_id and any(note in (run.id, run.id.rpartition("-")[2]) for run in store.runs()):
        raise click.UsageError("That is a run's id. Give the note after it.")
    run = store.find(run_id[0] if run_id else None, repo)
    run.steer(note, keep)
    resume = None if run.is_live() else run.summary().resume_step
    when = f", after `{resume}`" if resume else ""
    click.echo(f"{'Every later' if keep else 'The next'} iteration of run {run.id} gets the note{when}.")


def _list(run: RunDir) -> None:
    notes = run.notes()
    for number, note in enumerate(notes, 1):
        click.echo(
            f"{number}  {'every iteration' if note.kept else 'next iteration '}  {one_line(note.text, 2000)}"
        )
    if not notes:
        click.echo(f"Run {run.id} has no note that is kept or waiting.")


def _drop(run: RunDir, number: int) -> None:
    notes = run.notes()
    if number > len(notes):
        raise UsageError(f"Run {run.id} has no note {number}.", f"See `ralph-sandbox steer {run.id} --list`.")
    run.send(NoteDropped(notes[number - 1].text))
    click.echo(f"Dropped: {one_line(notes[number - 1].text)}")
