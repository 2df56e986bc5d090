"""The report as a pull-request description.

Anything the agent could have written goes in a code span or a fence. There it cannot be a link, an image,
a mention or a "closes #1", none of which a backslash would stop.
"""

import re
from collections.abc import Iterator

from ralph_sandbox.core.events import Finding
from ralph_sandbox.core.terms import Terms
from ralph_sandbox.core.text import counted, one_line
from ralph_sandbox.core.units import format_cost, format_count, format_duration, format_size
from ralph_sandbox.findings.attention import grouped, heading
from ralph_sandbox.views.check_results import suite_counts
from ralph_sandbox.views.report.data import PeriodReport, Report
from ralph_sandbox.views.wording import in_iterations
from ralph_sandbox.views.words import moment

MAX_LENGTH = 60_000  # GitHub takes 65,536 characters
MAX_ROWS = 50
MAX_MESSAGE = 3000
SHORTEST_WAIT = 60.0  # seconds
_CUT = "The rest is left out for length: see `ralph-sandbox report`."


def render_markdown(report: Report) -> str:
    sections = (
        _opening,
        _layers,
        _attention,
        _tasks,
        _lanes,
        _last_message,
        _changes,
        _iterations,
        _waits,
        _next,
        _terms,
    )
    blocks, length = [], 0
    for block in (block for section in sections for block in section(report)):
        length += len(block) + 2
        if length > MAX_LENGTH:
            blocks.append(_CUT)
            break
        blocks.append(block)
    return "\n\n".join(blocks) + "\n"


def _code(text: str, width: int = 300) -> str:
    line = one_line(text, width)
    ticks = _ticks(line, 1)
    pad = " " if line.startswith("`") or line.endswith("`") else ""
    return f"{ticks}{pad}{line}{pad}{ticks}" if line else ""


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _list(items: list[str], total: int | None = None) -> str:
    """A bulleted list of the first items. Tables are avoided: `|` splits a cell even inside a code span."""
    more = (total or len(items)) - min(len(items), MAX_ROWS)
    return "\n".join(f"- {item}" for item in items[:MAX_ROWS] + [f"and {more:,} more"] * (more > 0))


def _opening(report: Report) -> Iterator[str]:
    summary = report.summary
    cost = (
        format_cost(summary.cost_usd) + f" (an estimate: {report.why_estimated})" * summary.cost_is_estimate
    )
    used = [counted(summary.iterations, "iteration"), format_duration(summary.seconds)]
    cost += f" ({format_cost(summary.review_cost_usd)} on reviews)" if summary.review_cost_usd else ""
    spend = [cost, f"{format_count(summary.tokens)} tokens"]
    used += spend if report.terms.metered else ["spend not metered"]
    reason = "" if summary.outcome == "completed" else _code(report.outcome.detail, 600)
    yield f"## {_code(summary.title)}"
    yield _list(
        [
            f"**Outcome:** {report.outcome.words.text}. {reason}".rstrip(),
            f"**Verified:** {report.verification.words.text}. {report.verification.detail}",
            *(f"**Check:** {_code(command)}" for command in report.terms.verify),
            *([f"**Tests:** {suite_counts(summary.tests)}"] if summary.tests else []),
            *([f"**Undone:** {in_iterations(summary.undone)}"] if summary.undone else []),
            f"**Used:** {', '.join(used)}",
        ]
    )


def _layers(report: Report) -> Iterator[str]:
    if report.summary.verified:
        yield "### What stands behind that"
        yield _list([f"**{layer.shows}** {layer.cannot_see}" for layer in report.summary.layers])


def _attention(report: Report) -> Iterator[str]:
    yield "### Needs attention"
    groups = grouped(report.summary.attention)
    for kind, findings in groups.items():
        yield f"**{heading(kind)}**"
        if kind == "denied":  # how to allow them is advice for the run's owner, and not for a reviewer
            yield ", ".join(_code(finding.subject) for finding in findings)
        else:
            yield _list([_finding(finding) for finding in findings])
    if report.summary.warnings:
        yield "**Warnings**"
        yield _list([_code(warning) for warning in report.summary.warnings])
    elif not groups:
        yield "Nothing was flagged."


def _finding(finding: Finding) -> str:
    when = f" ({in_iterations(finding.iterations)})" if finding.iterations else ""
    return ": ".join(map(_code, filter(None, (finding.subject, finding.detail)))) + when


def _tasks(report: Report) -> Iterator[str]:
    if counts := report.summary.tasks:
        yield f"### Tasks: {counts.done} of {counts.total} done"
        yield _list(
            [
                f"[{'x' if task.progress == 'done' else ' '}] {_code(task.title)}"
                + " (parked)" * (task.progress == "parked")
                + " (optional)" * (not task.required)
                for task in report.tasks
            ]
        )


def _lanes(report: Report) -> Iterator[str]:
    if report.lanes:
        yield f"### Lanes: {report.terms.parallel} at once"
        yield _list(
            [
                f"Lane {row.number}, {_code(row.title)}: {row.standing.text} {_code(row.detail)}".strip()
                for row in report.lanes
            ]
        )


def _last_message(report: Report) -> Iterator[str]:
    standing = [row for row in report.iterations if not row.undone]
    if standing and (message := standing[-1].message.strip()[:MAX_MESSAGE]):
        fence = _ticks(message, 3)
        yield "### The last iteration ended with"
        yield f"{fence}text\n{message}\n{fence}"


def _changes(report: Report) -> Iterator[str]:
    changes, total = report.changes, report.summary.files_changed
    if changes and total:
        yield f"### Changes: {counted(total, 'file')}, +{changes.added:,} -{changes.deleted:,}"
        yield _list([f"{_code(file.path)} +{file.added} -{file.deleted}" for file in changes.files], total)


def _iterations(report: Report) -> Iterator[str]:
    rows = [
        f"{row.number}: {row.result.text}, {format_duration(row.seconds)}"
        + f", {format_cost(row.spend.cost_usd)}" * report.terms.metered
        + (f" (tests: {suite_counts(row.tests)})" if row.tests else "")
        + f" {_code(row.title, 120)}".rstrip()
        for row in report.iterations
    ]
    if rows:
        yield "### Iterations"
        yield _list(rows)


def _waits(report: Report) -> Iterator[str]:
    lengths = ((wait, (wait.ended_at or 0) - wait.started_at) for wait in report.waits)
    rows = [
        f"{format_duration(length)} from {moment(wait.started_at)}: {_code(wait.reason)}"
        for wait, length in lengths
        if length >= SHORTEST_WAIT
    ]
    if rows:
        yield "### Waits"
        yield _list(rows)


def _next(report: Report) -> Iterator[str]:
    if report.summary.next_steps:
        yield "### Next, where the run is stored"
        yield _list([_code(step) for step in report.summary.next_steps])


def _terms(report: Report) -> Iterator[str]:
    run, periods = f"ralph-sandbox run {_code(report.summary.run_id)}", report.periods
    yield "---"
    if len(periods) == 1:
        yield f"Written in {run}, by {_period(periods[0])}."
    else:
        yield f"Written in {run}, under {len(periods)} sets of terms:"
        yield _list(
            [f"{each.label.capitalize()}: {_period(each)}; {_checks(each.terms)}" for each in periods]
        )


def _period(period: PeriodReport) -> str:
    terms, sent = period.terms, sum(host.sent for host in period.hosts)
    agent = _code(" ".join(filter(None, (terms.agent, terms.model))))
    policy = f", under the policy {_code(terms.policy_headline)}" if terms.policy_headline else ""
    return (
        agent + policy + (f", with {format_size(sent)} sent to hosts other than the model's" if sent else "")
    )


def _checks(terms: Terms) -> str:
    return f"checked by {', '.join(map(_code, terms.verify))}" if terms.verify else "no checks"
