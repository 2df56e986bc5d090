"""The block that is printed when a run starts, and the one for its status or outcome."""

from collections.abc import Iterator

from ralph_sandbox.core.events import Limits, Resumed
from ralph_sandbox.core.state import State
from ralph_sandbox.core.summary import Summary
from ralph_sandbox.core.text import one_line
from ralph_sandbox.core.units import format_cost, format_count, format_duration
from ralph_sandbox.views.wording import Tone, Words, clock_time, counted, enforced, finding_text, spent

MAX_ROWS = 8
_OWN_ROWS = ("denied", "parked")  # kinds of finding that are not repeated under "Review"
# The flag that lifts each limit, for the hint on how to go on.
_LIMIT_FLAGS = {
    "max_iterations": "--max-iterations N",
    "max_cost": "--max-cost USD",
    "max_tokens": "--max-tokens N",
    "max_time": "--max-time TIME",
}


def start_block(state: State, resumed: Resumed | None = None) -> list[Words]:
    terms, refreshed = state.terms, resumed.refreshed if resumed else None
    promise = f"<promise>{terms.promise}</promise>, from {terms.promise_source}"
    model_source = f" ({terms.model_source})" if terms.model_source else ""
    rows = {
        "Task": terms.title,
        "From": one_line(terms.source.removeprefix("the command line").removeprefix(" with ")),
        "Ends at": one_line(f"{promise}; --completion-promise changes it") if terms.promise_source else "",
        "Start": one_line(terms.start),
        "Folder": one_line(terms.folder),
        "Scope": one_line(", ".join(terms.scope)),
        "Agent": one_line(f"{terms.agent}, {terms.model}{model_source}" if terms.model else terms.agent),
        "Policy": terms.policy_headline,
        "Limits": _limits(enforced(terms)),
        "Set-up": one_line(terms.setup or ""),
        "Checks": one_line("; ".join(terms.verify)),
        "Took in": "" if refreshed is None else one_line(", ".join(refreshed), 500) or "no edited file",
    }
    title = f"{'Resuming run' if resumed else 'Run'} {state.run_id} in {state.repo}"
    return [Words(title, "heading"), *(_row(name, text) for name, text in rows.items() if text)]


def status_block(state: State, summary: Summary) -> list[Words]:
    """A run's status or outcome, where its work is, and which commands to type next."""
    words = [_headline(state, summary), _row("Used", _used(state, summary))]
    if summary.tasks:
        words.append(_row("Tasks", f"{summary.tasks.done} of {summary.tasks.total} done"))
    if summary.branch:
        words.append(_row("Branch", summary.branch))
    if state.end and state.seed:
        more = ", ..." if state.end.files_changed > min(MAX_ROWS, len(state.end.files)) else ""
        names = f": {', '.join(state.end.files[:MAX_ROWS])}{more}" if state.end.files else ""
        words.append(_row("Changed", counted(state.end.files_changed, "file") + names))
    denied = [f"{host.host}:{host.port} ({host.count}x). {host.fix}" for host in summary.denied]
    words += _rows("Denied", denied, "warning")
    words += _rows("Cause", _likely_causes(state) if summary.outcome != "completed" else [], "warning")
    words += _rows("Parked", [f"{title}: {why}" for title, why in summary.parked.items()], "warning")
    found = [finding_text(finding) for finding in summary.attention if finding.kind not in _OWN_ROWS]
    words += _rows("Review", found, "warning")
    words += _rows("Warning", summary.warnings, "warning")
    if state.end:
        unsent = [f"{one_line(note)} (`resume` hands it to the agent)" for note in state.notes]
        words += _rows("Unheard", unsent, "warning")
    return words + _rows("Next", list(_next_steps(state, summary)), "plain")


def _likely_causes(state: State) -> list[str]:
    """Likely causes of the latest failed set-up and checks, except denied hosts, which have their own row."""
    latest = filter(None, (state.checks.get("setup"), state.check, state.checks.get("clean")))
    advice = dict.fromkeys(text for check in latest for text in check.advice)
    return [text for text in advice if not any(host.host in text for host in state.denied)]


def _row(name: str, text: str, tone: Tone = "plain") -> Words:
    return Words(f"{name:<8} {text}", tone)


def _rows(name: str, texts: list[str], tone: Tone) -> list[Words]:
    shown = texts[:MAX_ROWS] + (
        [f"and {len(texts) - MAX_ROWS} more, in the report"] if len(texts) > MAX_ROWS else []
    )
    return [_row("" if index else name, text, tone) for index, text in enumerate(shown)]


def _limits(limits: Limits) -> str:
    parts = [
        counted(limits.max_iterations, "iteration") if limits.max_iterations else "no cap on iterations",
        format_cost(limits.max_cost) if limits.max_cost else "no cap on cost",
        limits.max_tokens and f"{format_count(limits.max_tokens)} tokens",
        limits.max_time and f"{format_duration(limits.max_time)} in all",
        limits.iteration_timeout and f"{format_duration(limits.iteration_timeout)} an iteration",
        limits.idle_timeout and f"{format_duration(limits.idle_timeout)} idle",
        limits.max_context and f"{format_count(limits.max_context)} of context",
        limits.max_calls_per_hour and f"{counted(limits.max_calls_per_hour, 'call')} an hour",
    ]
    return ", ".join(part for part in parts if isinstance(part, str))


def _headline(state: State, summary: Summary) -> Words:
    if summary.outcome:
        tone: Tone = "good" if summary.outcome == "completed" else "warning"
        text = f"Run {summary.run_id}: {summary.outcome}. {summary.reason}"
        return Words(text, "bad" if summary.outcome == "failed" else tone)
    if summary.status == "interrupted":
        text = f"Run {summary.run_id}: interrupted. Its controller is gone, so it spends no more."
        return Words(text, "bad")
    wait = f" until {clock_time(state.wait.until)}: {state.wait.reason}" if state.wait else ""
    return Words(f"Run {summary.run_id}: {summary.status}{wait}.", "plain")


def _used(state: State, summary: Summary) -> str:
    cost = spent(state) + (" (an estimate: this is a subscription)" if summary.cost_is_estimate else "")
    parts = [counted(summary.iterations, "iteration"), format_duration(summary.seconds), cost]
    if summary.cache_hit_rate is not None:
        parts.append(f"{format_count(summary.tokens)} tokens ({summary.cache_hit_rate:.0%} cache hits)")
    return ", ".join(parts)


def _next_steps(state: State, summary: Summary) -> Iterator[str]:
    run, outcome = summary.run_id, summary.outcome
    if summary.status in ("running", "waiting"):
        yield from (f"ralph-sandbox watch {run}", f"ralph-sandbox cancel {run}")
        return
    if summary.files_changed and state.terms.mode == "build":
        yield from (f"ralph-sandbox diff {run}", f"ralph-sandbox report {run}")
        if outcome == "completed" and not state.terms.in_place:
            yield f"ralph-sandbox merge {run}"
    if outcome in ("stalled", "blocked"):
        yield f'ralph-sandbox steer {run} "what to do differently"'
    if outcome != "completed":
        yield f"ralph-sandbox resume {run} {_LIMIT_FLAGS.get(outcome or '', '')}".rstrip()
