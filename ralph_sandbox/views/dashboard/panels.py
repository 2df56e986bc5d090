"""What each part of the dashboard says, as pure functions of a run's state."""

import math
from collections.abc import Iterator

from rich.table import Table
from rich.text import Text

from ralph_sandbox.core.state import State
from ralph_sandbox.core.summary import latest_tests
from ralph_sandbox.core.tallies import IterationRecord
from ralph_sandbox.core.text import counted
from ralph_sandbox.core.units import format_count, format_size
from ralph_sandbox.findings.patches import LineKind, Patch
from ralph_sandbox.findings.showing import safe_line, safe_text
from ralph_sandbox.views.account import Account
from ralph_sandbox.views.check_results import (
    STAGES,
    command_text,
    commands_of,
    excerpt,
    suite_counts,
    suite_words,
)
from ralph_sandbox.views.gauges import Gauge, gauges
from ralph_sandbox.views.lanes import lane_rows
from ralph_sandbox.views.marks import TaskProgress, iteration_mark, task_marks
from ralph_sandbox.views.spend import cost_cell
from ralph_sandbox.views.titles import iteration_title
from ralph_sandbox.views.wording import reopening_text, review_result
from ralph_sandbox.views.words import Tone, Words

# The terminal's own colours. Each state also has a word or a sign, for NO_COLOR.
STYLES: dict[Tone, str] = {
    "heading": "bold cyan",
    "plain": "",
    "quiet": "dim",
    "good": "green",
    "warning": "yellow",
    "bad": "red",
}
_BOXES: dict[TaskProgress, tuple[str, str]] = {
    "done": ("✓", "green"),
    "current": ("▸", "bold cyan"),
    "parked": ("!", "yellow"),
    "open": ("·", ""),
}
_CHECKS = {
    "setup": "set-up",
    "baseline": "before",
    "iteration": "latest",
    "clean": "clean",
    "holdout": "holdout",
}
_SIGNS: dict[LineKind, tuple[str, str]] = {
    "added": ("+", "green"),
    "removed": ("-", "red"),
    "context": (" ", ""),
    "note": ("", "cyan"),
}


def styled(words: Words) -> Text:
    return Text(safe_text(words.text), STYLES[words.tone])


def headline(state: State, account: Account) -> Table:
    mark = account.outcome.words
    badge = Text(f" {mark.text} ", f"bold reverse {STYLES[mark.tone]}")
    grid = Table.grid(expand=True, padding=(0, 1))
    for ratio in (None, 1, None):  # the title takes the spare width
        grid.add_column(ratio=ratio, no_wrap=True)
    grid.add_row(badge, Text(safe_line(state.terms.title), "bold"), Text(state.run_id, "dim"))
    return grid


def status(account: Account) -> Text:
    return Text(
        safe_line(account.outcome.detail, 400),
        "dim" if account.summary.status in ("running", "paused") else "",
    )


def verdict(account: Account) -> Text:
    """Whether it is verified, how much needs attention, and how to go on if it has stopped."""
    summary, verified = account.summary, account.verification.words
    flags = len(summary.attention) + len(summary.warnings)
    line = Text.assemble(("Verified: ", "dim"), styled(verified), ("  Attention: ", "dim"))
    line.append(counted(flags, "item") if flags else "no flags", "yellow" if flags else "")
    if summary.notes:
        line += Text.assemble(("  Notes: ", "dim"), str(len(summary.notes)))
    if summary.next_steps and summary.status in ("ended", "interrupted"):
        line += Text.assemble(("\nNext: ", "dim"), summary.next_steps[-1])
    return line


def gauge_row(state: State, account: Account, width: int) -> Table:
    grid = Table.grid(expand=True, padding=(0, 1))
    grid.add_row(*(_gauge(gauge, width // 8) for gauge in gauges(state, account.summary)))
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


def lanes(state: State, live: bool, height: int) -> Text:
    """The queue first, and then the other open lanes."""
    rows = [row for row in lane_rows(state, live) if row.is_open]
    shown = rows if len(rows) <= height else rows[: height - 1]
    lines = [
        Text.assemble((f"{row.number} ", "dim"), styled(row.standing), " ", safe_line(row.title))
        for row in shown
    ]
    more = [Text(f"and {len(rows) - len(shown)} more", "dim")] if len(shown) < len(rows) else []
    return _rows(lines + more, "None is open.")


def checks(state: State) -> Text:
    rows = [
        Text.assemble(
            ("✓ passed", "green") if check.ok else ("✗ failed", "red"),
            (f" {_CHECKS[stage]:<6} ", "dim"),
            safe_line(check.command),
        )
        for stage, check in state.checks.items()
        if stage in _CHECKS and (stage != "baseline" or check is state.check)
    ]
    if (tests := latest_tests(state)) and tests.stored:
        rows.append(Text(suite_counts(tests), "yellow" if tests.failed or tests.lost else "dim"))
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
    spend, check = iteration.spend, iteration.checks.get("iteration")
    figures = (cost_cell(state, spend), format_count(spend.peak_context), str(iteration.files))
    return [
        Text(str(iteration.number)),
        styled(iteration_mark(iteration, live)),
        *(Text(figure, justify="right") for figure in figures),
        *([Text(suite_counts(check.tests) if check and check.tests else "")] if state.terms.junit else []),
        Text(safe_line(iteration_title(state, iteration), 100)),
    ]


def iteration_details(state: State, iteration: IterationRecord) -> Iterator[Text]:
    """The agent's final message, and the results of the checks and the reviews."""
    if iteration.end and iteration.end.message:
        yield Text(safe_text(iteration.end.message))
        yield Text()
    for stage, check in iteration.checks.items():
        for result in commands_of(check):
            yield styled(Words(f"{STAGES[stage]}: {command_text(result)}", "good" if result.ok else "bad"))
        yield from map(styled, suite_words(check.tests) if check.tests else ())
        if not check.ok:
            yield from map(styled, excerpt(check))
    for review in iteration.reviews:
        yield from map(styled, review_result(review.end) if review.end else ())
    yield from (styled(Words(reopening_text(event, state), "warning")) for event in iteration.reopenings)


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


def _gauge(gauge: Gauge, length: int) -> Text:
    text = Text.assemble((f"{gauge.name}\n", "dim"), (gauge.used, "bold"), no_wrap=True)
    if gauge.limit:
        full = math.ceil(length * gauge.share)
        text.append(f" of {gauge.limit}\n", "dim")
        text.append("━" * full, "yellow" if gauge.near_limit else "cyan")
        text.append("─" * (length - full), "dim")
    return text


def _rows(rows: list[Text], when_empty: str) -> Text:
    return Text("\n").join(rows) if rows else Text(when_empty, "dim")
