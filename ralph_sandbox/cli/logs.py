import sys
from collections.abc import Iterable
from dataclasses import asdict, replace
from itertools import takewhile
from pathlib import Path

import click

from ralph_sandbox.cli.options import repo_option, run_argument
from ralph_sandbox.cli.terminal import print_json, progress
from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.state import State
from ralph_sandbox.store import codec
from ralph_sandbox.store.journal import Reader
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.store.runs import Store
from ralph_sandbox.store.transcripts import read_transcript
from ralph_sandbox.views.console import Console
from ralph_sandbox.views.following import with_states
from ralph_sandbox.views.full_log import Transcript, step_words, with_transcripts
from ralph_sandbox.views.steps import NO_TRANSCRIPT, steps
from ralph_sandbox.views.words import Words

Item = tuple[ev.Event, State] | Transcript


@click.command()
@run_argument
@repo_option
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the run ends.")
@click.option("--full", is_flag=True, help="Print each conversation and each check's output, whole.")
@click.option(
    "-i",
    "--iteration",
    type=click.IntRange(0),
    metavar="N",
    help="Only this iteration and its checks; 0 is the set-up and the first checks.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the journal's events, one a line.")
def command(
    run_id: str | None, repo: Path, follow: bool, full: bool, iteration: int | None, as_json: bool
) -> None:
    """Print what a run did, as it was shown live. Ctrl-C leaves the run going.

    \b
    Examples:
      ralph-sandbox logs -f
      ralph-sandbox logs --full --iteration 3 | less
      ralph-sandbox logs 3fa9c1 --json | jq 'select(.type == "network_decided")'
    """
    run = Store().find(run_id, repo)
    if iteration and not (follow and run.is_live()) and iteration > (count := len(run.state().iterations)):
        raise UsageError(f"Run {run.id} has no iteration {iteration}.", f"Choose from 0 to {count}.")
    events = run.follow() if follow else Reader(run.journal).read()
    lanes = run.state().lanes.all if iteration else {}

    def is_wanted(event: ev.Event, state: State) -> bool:
        if iteration is None or not event.lane:
            return iteration in (None, state.standing)
        return event.lane in lanes and lanes[event.lane].work.number == iteration

    pairs = (pair for pair in with_states(events) if is_wanted(*pair))
    items: Iterable[Item] = with_transcripts(pairs) if full else pairs
    if as_json:
        _print_json(run, items)
        return
    _print(run, items, full)
    if (summary := run.summary()).status == "interrupted" and summary.resume_step:
        progress(f"The run's controller is gone. To go on: {summary.resume_step}")


def _print(run: RunDir, items: Iterable[Item], full: bool) -> None:
    console = Console(sys.stdout)
    for item in takewhile(lambda _: not console.abandoned, items):
        if not isinstance(item, Transcript):
            event, state = item
            if full and isinstance(event, ev.Checked) and event.commands:  # it has just been printed whole
                event = replace(event, output="", first_error="")
            console.show(event, state)
        elif item.name:
            console.print([Words(f"[{item.lane}] The transcript {item.name}:", "quiet")] * bool(item.lane))
            for step in steps(read_transcript(run.transcripts, item.name)):
                console.print(step_words(step))
        else:
            console.print([Words(NO_TRANSCRIPT, "warning")])


def _print_json(run: RunDir, items: Iterable[Item]) -> None:
    for item in items:
        if not isinstance(item, Transcript):
            print_json(codec.to_json(item[0]))
        elif item.name:
            for entry in read_transcript(run.transcripts, item.name):
                print_json({"type": "transcript", "name": item.name, **asdict(entry)})
