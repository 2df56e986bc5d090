"""Many runs as a table, a line each."""

from collections.abc import Iterator, Sequence

from ralph_sandbox.core.state import State
from ralph_sandbox.core.summary import Summary
from ralph_sandbox.core.text import one_line
from ralph_sandbox.views.spend import cost_cell

TITLE_WIDTH = 50


def row(state: State, summary: Summary) -> dict[str, str]:
    """A run's cells, by column heading."""
    return {
        "RUN": summary.run_id,
        "STATE": summary.outcome or summary.status,
        "ITERATIONS": str(summary.iterations),
        "COST": cost_cell(state, state.spend),
        "TASKS": f"{summary.tasks.done}/{summary.tasks.total}" if summary.tasks else "-",
        "REPO": one_line(summary.repo),
        "TASK": one_line(summary.title, TITLE_WIDTH),
    }


def table(rows: Sequence[dict[str, str]]) -> Iterator[str]:
    """The lines of a table of one or more rows."""
    headings = {name: name for name in rows[0]}
    lines = (headings, *rows)
    widths = {name: max(len(line[name]) for line in lines) for name in headings}
    for line in lines:
        yield "  ".join(line[name].ljust(width) for name, width in widths.items()).rstrip()
