"""Options that several commands share. Those that are settings come from setting_flags.py."""

from functools import partial
from pathlib import Path

import click

from ralph_sandbox.store.runs import Store


def _complete_run(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    return [run.id for run in reversed(Store().runs()) if run.id.startswith(start)]


run_argument = click.argument("run_id", metavar="[RUN]", required=False, shell_complete=_complete_run)
repo_option = click.option(
    "-C",
    "--repo",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    metavar="DIR",
    help="The repository, or a project's folder in it. [default: .]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask.")
detach_option = partial(
    click.option, "--detach", is_flag=True, help="Run in the background, and survive logout."
)
