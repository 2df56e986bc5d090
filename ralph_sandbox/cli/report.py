from pathlib import Path

import click

from ralph_sandbox.cli.options import repo_option, run_argument
from ralph_sandbox.cli.terminal import progress
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.store.runs import Store
from ralph_sandbox.views.report.write import Form, render, write_report

_BY_SUFFIX: dict[str, Form] = {".md": "md", ".json": "json"}


@click.command()
@run_argument
@repo_option
@click.option(
    "--format",
    "form",
    type=click.Choice(["html", "md", "json"]),
    help="A page, a pull-request description, or the data. [default: by FILE's suffix, else html]",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    metavar="FILE",
    help="Where to write it; - is standard output.",
)
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
def command(run_id: str | None, repo: Path, form: Form | None, output: Path | None, as_json: bool) -> None:
    """Write a run's report: whether it finished and was verified, its cost, and what to look at.

    Without --output, the page goes to the run's directory and its path is printed; md and json are printed.
    The run may be live or crashed. The JSON holds no diffs or transcripts.

    \b
    Examples:
      open "$(ralph-sandbox report)"
      ralph-sandbox report 3fa9c1 --output night.html
      ralph-sandbox report --json | jq .summary.attention
    """
    if as_json and form not in (None, "json"):
        raise UsageError(f"--json and --format {form} ask for different things.", "Give only one of them.")
    form = "json" if as_json else form
    run = Store().find(run_id, repo)
    form = form or _BY_SUFFIX.get(output.suffix.lower() if output else "", "html")
    if output is None and form == "html":
        write_report(run)
        click.echo(run.report)
        return
    data = render(run, form).encode()
    if output is None or str(output) == "-":
        click.echo(data, nl=False)
        return
    try:
        output.write_bytes(data)
    except OSError as error:
        raise UsageError(
            f"{output} cannot be written: {error.strerror}.", "Give another --output."
        ) from error
    progress(f"Wrote {output}.")
