"""What each part of the dashboard says, as pure functions of a run's state."""

import math
from collections.abc import Callable, Iterator
from typing import TypeVar

from rich.table import Table
from rich.text import Text

from ralph_sandbox.core.state import State
from ralph_sandbox.core.summary import summarise
from ralph_sandbox.core.tallies import IterationRecord
from ralph_sandbox.core.units import format_cost, format_count, format_duration, format_size
from ralph_sandbox.findings.patches import LineKind, Patch
from ralph_sandbox.findings.showing import safe_line, safe_text
from ralph_sandbox.views.marks import TaskProgress, iteration_mark, run_mark, situation, task_marks
from ralph_sandbox.views.wording import STAGES, Tone, Words, cost_cell, counted, enforced, spent

Amount = TypeVar("Amount", int, float)

# The terminal's own colours. Each state also has a word or a sign, for NO_COLOR.
STYLES: dict[Tone, str] = {
    "heading": "bold cyan",
    "plain": "",
    "quiet": "dim",
    "good": "green",
    "warning": "yellow",
    "bad": "red",
}
NEAR_LIMIT = 0.8
_BOXES: dict[TaskProgress, tuple[str, str]] = {
    "done": ("✓", "green"),
    "current": ("▸", "bold cyan"),
    "parked": ("!", "yellow"),
    "open": ("·", ""),
}
_CHECKS = {"setup": "set-up", "baseline": "before", "iteration": "latest", "clean": "clean"}
_SIGNS: dict[LineKind, tuple[str, str]] = {
    "added": ("+", "green"),
    "removed": ("-", "red"),
    "context": (" ", ""),
    "note": ("", "cyan"),
}


def styled(words: Words) -> Text:
    return Text(safe_text(words.text), STYLES[words.tone])


def headline(state: State, live: bool) -> Table:
    mark = run_mark(state, live)
    badge = Text(f" {mark.text} ", f"bold reverse {STYLES[mark.tone]}")
    grid = Table.grid(expand=True, padding=(0, 1))
    for ratio in (None, 1, None):  # the title takes the spare width
        grid.add_column(ratio=ratio, no_wrap=True)
    grid.add_row(badge, Text(safe_line(state.terms.title), "bold"), Text(state.run_id, "dim"))
    return grid


def status(state: State, live: bool, now: float) -> Text:
    text = situation(state, live)
    if live and state.wait:
        text = f"{format_duration(max(state.wait.until - now, 0))} to go. {text}"
    return Text(safe_line(text, 400), "" if state.end or state.wait or not live else "dim")


def gauges(state: State, live: bool, now: float, width: int) -> Table:
    summary, limits, last = summarise(state, live, now), enforced(state.terms), state.last
    context = last.spend.peak_context if last else 0
    number = last.number if last and not state.end else summary.iterations
    hits = "" if summary.cache_hit_rate is None else f", {summary.cache_hit_rate:.0%} cached"
    length = width // 8
    grid = Table.grid(expand=True, padding=(0, 1))
    grid.add_row(
        _gauge("Iteration", number, limits.max_iterations, str, length),
        _gauge("Time", summary.seconds, limits.max_time, format_duration, length),
        _gauge("Cost", summary.cost_usd, limits.max_cost, format_cost, length, spent(state)),
        _gauge(f"Tokens{hits}", summary.tokens, limits.max_tokens, format_count, length),
        _gauge("Context", context, limits.max_context, format_count, length),
    )
    return grid


def tasks(state: State, live: bool, height: int) -> Text:
    """As many tasks as fit in `height`, around the current one."""
    marks = task_marks(state, live)
    progress = [task.progress for task in marks]
    focus = next((progress.index(kind) for kind in ("current", "open", "parked") if kind in progress), 0)
    start = max(min(focus - height // 3, len(marks) - height), 0)
    styles = {"current": "bold", "done": "dim"}
    rows = [
        Text.assemble(_BOXES[task.progress], " ", (safe_line(task.title), styles.get(task.progress, "")))
        for task in marks[start : start + height]
    ]
    return _rows(rows, "No task list.")


def checks(state: State) -> Text:
    rows = [
        Text.assemble(
            ("✓ passed", "green") if check.ok else ("✗ failed", "red"),
            (f" {_CHECKS[stage]:<6} ", "dim"),
            safe_line(check.command),
        )
        for stage, check in state.checks.items()
        if stage != "baseline" or check is state.check
    ]
    return _rows(rows, "Not run yet." if state.terms.verify else "None: no --verify.")


def network(state: State, height: int) -> Text:
    hosts = sorted(state.hosts.values(), key=lambda host: (-host.denied, -host.received))
    visible = hosts if len(hosts) <= height else hosts[: height - 1]
    rows = [
        Text.assemble(
            (f"✗ {host.denied}x", "yellow") if host.denied else (f"✓ {format_size(host.received)}", "green"),
            " ",
            safe_line(host.host if host.port == 443 else f"{host.host}:{host.port}"),
        )
        for host in visible
    ]
    more = [Text(f"and {len(hosts) - len(visible)} more", "dim")] if len(visible) < len(hosts) else []
    return _rows(rows + more, "No host asked for.")


def iteration_row(state: State, iteration: IterationRecord, live: bool) -> list[Text]:
    about = state.task_title(iteration.task) if iteration.task else iteration.end and iteration.end.message
    spend = iteration.spend
    figures = (cost_cell(state, spend), format_count(spend.peak_context), str(iteration.files))
    return [
        Text(str(iteration.number)),
        styled(iteration_mark(iteration, live)),
        *(Text(figure, justify="right") for figure in figures),
        Text(safe_line(about or "", 100)),
    ]


def iteration_details(iteration: IterationRecord) -> Iterator[Text]:
    """The agent's final message, and the results of the checks."""
    if iteration.end and iteration.end.message:
        yield Text(safe_text(iteration.end.message))
        yield Text()
    for stage, check in iteration.checks.items():
        verdict = "passed" if check.ok else f"failed ({check.cause})"
        yield styled(Words(f"{STAGES[stage]} {verdict}: {check.command}", "good" if check.ok else "bad"))
        if not check.ok:
            yield styled(Words(check.output.rstrip(), "quiet"))


def diff(patch: Patch, command: str) -> Iterator[Text]:
    for file in patch.files:
        change = file.change
        yield Text()
        yield Text.assemble((change.path, "bold"), (f" +{change.added} -{change.deleted}", "dim"))
        for line in file.lines:
            sign, style = _SIGNS[line.kind]
            yield Text.assemble((f"{line.number or '':>5} ", "dim"), (sign + line.text.expandtabs(4), style))
        if file.cut:
            yield Text(f"For the rest: {command}", "yellow")
    if more := patch.total_files - len(patch.files):
        yield Text(f"{counted(more, 'more file')}: {command}", "yellow")
    if not patch.files:
        yield Text("No file changed.", "dim")


def _gauge(
    name: str, used: Amount, limit: Amount | None, write: Callable[[Amount], str], length: int, text: str = ""
) -> Text:
    gauge = Text.assemble((f"{name}\n", "dim"), (text or write(used), "bold"), no_wrap=True)
    if limit:
        full = min(math.ceil(length * used / limit), length)
        gauge.append(f" of {write(limit)}\n", "dim")
        gauge.append("━" * full, "yellow" if used >= NEAR_LIMIT * limit else "cyan")
        gauge.append("─" * (length - full), "dim")
    return gauge


def _rows(rows: list[Text], when_empty: str) -> Text:
    return Text("\n").join(rows) if rows else Text(when_empty, "dim")
