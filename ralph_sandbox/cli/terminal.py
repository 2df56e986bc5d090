"""Progress and questions for the user. They go to standard error, since standard output is for results."""

import json
import os
import select
import sys
from typing import Any

import click

from ralph_sandbox.core.text import plain


def progress(line: str) -> None:
    click.echo(plain(line), err=True)


def mention_unread(run_id: str) -> None:
    """Says where to find the output that a stuck reader missed, unless standard error is stuck too."""
    if select.select([], [sys.stderr], [], 0)[1]:
        progress(f"The rest of the output was not read. To see it: ralph-sandbox logs {run_id}")


def colour() -> bool | None:
    """The `color` argument for `click.echo`, where None means only on a terminal."""
    return False if os.environ.get("NO_COLOR") else None


def attended() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def ask(question: str) -> bool | None:
    """Asks a yes-or-no question. Returns None if there is no terminal."""
    return click.confirm(plain(question), default=False, err=True) if attended() else None


def print_json(value: Any) -> None:
    click.echo(json.dumps(value))
