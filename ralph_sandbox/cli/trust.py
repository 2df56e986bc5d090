from pathlib import Path

import click

from ralph_sandbox.cli.options import repo_option, yes_option
from ralph_sandbox.cli.terminal import ask
from ralph_sandbox.config import trust
from ralph_sandbox.config.locations import project_folder
from ralph_sandbox.config.merge import all_trust_requests
from ralph_sandbox.core.errors import UsageError


@click.command()
@repo_option
@yes_option
@click.option("--revoke", is_flag=True, help="Forget what this repository was trusted with.")
def command(repo: Path, yes: bool, revoke: bool) -> None:
    """Review and accept what a repo's own files ask for.

    A repo may tighten anything. Hosts, server-side tools, included files, higher limits and whatever shapes
    the image apply only once you have accepted them, and are asked about again when they change.

    \b
    Examples:
      ralph-sandbox trust
      ralph-sandbox trust --yes    # in CI
      ralph-sandbox trust --revoke
    """
    root = project_folder(repo)
    if revoke:
        trust.record(root, ())
        click.echo("This repository is now trusted with nothing.")
        return
    requests = all_trust_requests(root)
    pending = trust.untrusted(root, requests)
    if earlier := [request for request in requests if request not in pending]:
        click.echo(f"Trusted already:\n{trust.describe(earlier)}")
    if not pending:
        click.echo("This repository asks for nothing more.")
        return
    click.echo(trust.describe_question(pending))
    answer = yes or ask(trust.QUESTION)
    if not answer:
        raise UsageError("Nothing new was trusted.", "With no terminal, add --yes." if answer is None else "")
    trust.record(root, requests)
    click.echo("Trusted.")
