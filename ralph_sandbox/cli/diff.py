import os
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from ralph_sandbox.cli.options import repo_option, run_argument
from ralph_sandbox.cli.terminal import progress
from ralph_sandbox.core.text import counted
from ralph_sandbox.findings.changes import span
from ralph_sandbox.findings.showing import reveal_invisible, safe_line
from ralph_sandbox.store.runs import Store
from ralph_sandbox.workspace.repo import Change

LIMIT = 32 << 20
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command()
@run_argument
@repo_option
@click.option("-i", "--iteration", type=int, metavar="N", help="Only this iteration's changes.")
@click.option(
    "--path", "paths", multiple=True, metavar="PATH", help="Only this, from the repo's root. Repeats."
)
@click.option("--stat", is_flag=True, help="Only list the files, with lines added and deleted.")
def command(
    run_id: str | None, repo: Path, iteration: int | None, paths: tuple[str, ...], stat: bool
) -> None:
    """Show what a run changed, up to its latest checkpoint.

    Files that were uncommitted when it began are not its changes. Control characters are spelled out,
    as <U+001B>, so the text is safe to read but is not always a patch: for one, use `git diff`.

    \b
    Examples:
      ralph-sandbox diff
      ralph-sandbox diff 3fa9c1 --iteration 2
      ralph-sandbox diff --stat --path src
    """
    changed = span(Store().find(run_id, repo).state(), iteration)
    if stat:
        changes = changed.repo.changes(changed.start, changed.end)
        wanted = [c for c in changes if not paths or any(Path(c.path).is_relative_to(p) for p in paths)]
        text, cut = "".join(_listing(wanted)), False
    else:
        diff = changed.repo.diff(changed.start, changed.end, paths, LIMIT)
        text, cut = reveal_invisible(diff.text), diff.truncated
    if not text:
        there = " there. --path goes from the repo's root, and takes no wildcards" if paths else ""
        progress(f"No file changed{there}.")
    elif sys.stdout.isatty():
        os.environ.setdefault("LESS", "FRX")  # as git does: what fits on the screen is just printed
        click.echo_via_pager(text if stat or os.environ.get("NO_COLOR") else _coloured(text))
    else:
        click.echo(text.encode(), nl=False)
    if cut:
        progress(f"The diff was cut at {LIMIT >> 20} MB. Narrow it with --path or --iteration.")


def _listing(changes: list[Change]) -> Iterator[str]:
    for change in changes:
        path = safe_line(change.path, 4096)
        yield f"{change.status} {change.added:>+7} {f'-{change.deleted}':>7}  {path}\n"
    if changes:
        added, deleted = sum(c.added for c in changes), sum(c.deleted for c in changes)
        yield f"  {added:>+7} {f'-{deleted}':>7}  in {counted(len(changes), 'file')}\n"


def _coloured(text: str) -> Iterator[str]:
    in_header = False
    for line in text.removesuffix("\n").split("\n"):
        in_header = line.startswith("diff ") or (in_header and not line.startswith("@@"))
        yield (
            click.style(line, bold=True) if in_header else click.style(line, _COLOURS.get(line[:1]))
        ) + "\n"
