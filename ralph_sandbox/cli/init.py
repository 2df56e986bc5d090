import shlex
from pathlib import Path

import click

from ralph_sandbox.cli import check
from ralph_sandbox.cli.options import repo_option
from ralph_sandbox.cli.terminal import attended
from ralph_sandbox.core.text import plain
from ralph_sandbox.starter.files import can_check, folder_to_start, start_project


@click.command()
@repo_option
def command(repo: Path) -> int:
    """Write a ralph.toml and a prompt for this project.

    It picks the set-up, checks, policy and toolchain versions from the project's files, overwrites nothing,
    and trusts what it writes. In a subfolder with a manifest of its own, it writes that folder's files. On a
    terminal it then offers to run `check`.

    \b
    Examples:
      ralph-sandbox init
      ralph-sandbox init -C ~/src/shop/api
    """
    home = folder_to_start(repo)
    for line in start_project(home):
        click.echo(plain(line))
    there = "" if repo.resolve() == Path.cwd() else f" -C {shlex.quote(str(repo))}"
    if not can_check(home):
        click.echo(plain(f"Next: set `verify`, and try it with `ralph-sandbox check{there}`."))
        return 0
    click.echo(plain(f"Next: `ralph-sandbox check{there}` tries the set-up and the checks, with no key."))
    if not (attended() and click.confirm("Run it now?", default=True, err=True)):
        return 0
    code: int = check.command.main(["-C", str(home.path)], "ralph-sandbox check", standalone_mode=False)
    return code
