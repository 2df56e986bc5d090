import time
from dataclasses import asdict

import click

from ralph_sandbox.cli.options import json_option
from ralph_sandbox.cli.setting_flags import setting_flags, typed_flags
from ralph_sandbox.cli.terminal import print_json
from ralph_sandbox.config import sources
from ralph_sandbox.core.text import one_line
from ralph_sandbox.core.units import parse_duration
from ralph_sandbox.engines.connect import open_engine
from ralph_sandbox.launch.clean import clean
from ralph_sandbox.store.runs import Store


@click.command()
@click.option(
    "--older-than",
    default="30d",
    metavar="TIME",
    help="Forget runs and downloads idle this long. [default: 30d]",
)
@click.option("--cache", is_flag=True, help="Empty the dependency cache, however new.")
@click.option("-n", "--dry-run", is_flag=True, help="Only say what would go.")
@setting_flags("engine")
@json_option
def command(older_than: str, cache: bool, dry_run: bool, as_json: bool, **flags: object) -> None:
    """Remove the containers and volumes that crashed runs left, old runs' records, and old downloads.

    It never touches a live run, work that is not yet on its branch, or any branch. To give such work up,
    remove the volumes that `docker volume ls -f label=ralph-sandbox.run=RUN` lists, with the run's whole id.
    It cleans one engine at a time.

    \b
    Examples:
      ralph-sandbox clean --dry-run
      ralph-sandbox clean --older-than 7d
    """
    try:
        before = time.time() - parse_duration(older_than)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--older-than") from error
    engine = open_engine(sources.users_own(typed_flags(flags)).cluster)
    verdicts = list(clean(Store(), engine, before, dry_run, whole_cache=cache))
    if as_json:
        print_json([asdict(verdict) for verdict in verdicts])
        return
    for verdict in verdicts:
        removal = f"{'would remove' if dry_run else 'removed'} {verdict.removed}"
        click.echo(
            one_line(f"{verdict.run_id}: {f'kept, since {verdict.kept}' if verdict.kept else removal}", 500)
        )
    if not verdicts:
        click.echo("There is nothing to clean.")
