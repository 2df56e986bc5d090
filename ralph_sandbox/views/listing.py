"""Many runs as a table, a line each."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ralph_sandbox.core.state import State
from ralph_sandbox.core.summary import Summary
from ralph_sandbox.core.text import one_line
from ralph_sandbox.views.wording import cost_cell

TITLE_WIDTH = 50


class Row(NamedTuple):
    """All that is kept of a run until the widths of the columns are known."""

    run: str
    state: str
    iterations: str
    cost: str
    tasks: str
    repo: str
    task: str


_HEADING = Row(*(name.upper() for name in Row._fields))


def row(state: State, summary: Summary) -> Row:
    return Row(
        run=summary.run_id,
        state=summary.outcome or summary.status,
        iterations=str(summary.iterations),
        cost=cost_cell(state, state.spend),
        tasks=f"{summary.tasks.done}/{summary.tasks.total}" if summary.tasks else "-",
        repo=one_line(summary.repo),
        task=one_line(summary.title, TITLE_WIDTH),
    )


def table(rows: Sequence[Row]) -> Iterator[str]:
    """The repo has a column only if there are several."""
    lines = (_HEADING, *rows)
    columns = [name for name in Row._fields if name != "repo" or len({run.repo for run in rows}) > 1]
    widths = {name: max(len(getattr(line, name)) for line in lines) for name in columns}
    for line in lines:
        yield "  ".join(getattr(line, name).ljust(width) for name, width in widths.items()).rstrip()
