"""The geometry of the report's charts, in a box of 100 by 100 that the page stretches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from ralph_sandbox.core.units import format_cost, format_count
from ralph_sandbox.views.report.data import IterationReport, Report

MAX_BARS = 50  # beyond that, a bar stands for several iterations
WIDEST_BAR = 14.0
THINNEST_MARK = 0.15
WAIT_HEIGHT = 30


@dataclass(frozen=True)
class Bar:
    x: float
    width: float
    height: float
    label: str
    anchor: str  # the id of what it leads to
    tone: str = "heading"


@dataclass(frozen=True)
class Chart:
    title: str
    top: str  # what a bar of full height stands for
    bars: list[Bar]


def charts(report: Report) -> list[Chart]:
    rows, tasks = report.iterations, report.summary.tasks

    def count(value: float) -> str:
        return format_count(round(value))

    found = []
    if report.spend.calls:
        found += [
            _chart("Cost", rows, lambda group: fmean(row.spend.cost_usd for row in group), format_cost),
            _chart("Tokens", rows, lambda group: fmean(row.spend.tokens for row in group), count),
            _chart("Context", rows, lambda group: max(row.spend.peak_context for row in group), count),
        ]
    if tasks:
        found.append(_chart("Tasks done", rows, lambda group: group[-1].tasks_done or 0, count, tasks.total))
    return found


def timeline(report: Report) -> list[Bar]:
    """A bar for each iteration and a low one for each wait, placed by time. The gaps are checks and stops."""
    ends = [row.started_at + row.seconds for row in report.iterations] + [
        wait.ended_at or 0 for wait in report.waits
    ]
    scale = 100 / max(max([report.updated_at, *ends]) - report.started_at, 1e-3)
    iterations = [
        Bar(
            x=(row.started_at - report.started_at) * scale,
            width=max(row.seconds * scale, THINNEST_MARK),
            height=100,
            label=f"Iteration {row.number}: {row.result.text}",
            anchor=f"iteration-{row.number}",
            tone=row.result.tone,
        )
        for row in report.iterations
    ]
    waits = [
        Bar(
            x=(wait.started_at - report.started_at) * scale,
            width=max(((wait.ended_at or 0) - wait.started_at) * scale, THINNEST_MARK),
            height=WAIT_HEIGHT,
            label=f"Waiting: {wait.reason}",
            anchor="waits",
            tone="warning",
        )
        for wait in report.waits
    ]
    return iterations + waits


def _chart(
    title: str,
    rows: Sequence[IterationReport],
    measure: Callable[[Sequence[IterationReport]], float],
    write: Callable[[float], str],
    ceiling: float = 0,
) -> Chart:
    size = max(-(-len(rows) // MAX_BARS), 1)
    groups = [rows[start : start + size] for start in range(0, len(rows), size)]
    values = [measure(group) for group in groups]
    top = max([ceiling, *values])
    bars = []
    for index, (group, value) in enumerate(zip(groups, values, strict=True)):
        slot = 100 / len(groups)
        width = min(slot * 0.75, WIDEST_BAR)
        first, last = group[0].number, group[-1].number
        which = f"Iteration {first}" if first == last else f"Iterations {first} to {last}"
        height = 100 * value / top if top else 0
        bars.append(
            Bar(
                (index + 0.5) * slot - width / 2,
                width,
                height,
                f"{which}: {write(value)}",
                f"iteration-{first}",
                "quiet" if all(row.undone for row in group) else "heading",
            )
        )
    return Chart(title, f"{'of' if ceiling else 'up to'} {write(top)}", bars)
