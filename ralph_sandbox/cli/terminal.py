"""Talks to whoever typed the command, on standard error: standard output is for results."""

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
    """Says nothing where standard error is stuck too."""
    if select.select([], [sys.stderr], [], 0)[1]:
        progress(f"The rest of the output was not read. To see it: ralph-sandbox logs {run_id}")


def colour() -> bool | None:
    """For `click.echo`, to which None means: on a terminal."""
    return False if os.environ.get("NO_COLOR") else None


def attended() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def ask(question: str) -> bool | None:
    """None when nobody is there to answer."""
    return click.confirm(plain(question), default=False, err=True) if attended() else None


def print_json(value: Any) -> None:
    click.echo(json.dumps(value))
