"""The block that is printed when a run starts, and the one for its status or outcome."""

from collections import Counter

from ralph_sandbox.core.events import Resumed
from ralph_sandbox.core.state import State
from ralph_sandbox.core.summary import Summary
from ralph_sandbox.core.terms import Limits, Terms
from ralph_sandbox.core.text import counted, one_line
from ralph_sandbox.core.units import format_cost, format_count, format_duration
from ralph_sandbox.views.account import Account
from ralph_sandbox.views.check_results import suite_counts
from ralph_sandbox.views.lanes import lane_rows
from ralph_sandbox.views.spend import enforced, spent, why_estimated
from ralph_sandbox.views.wording import finding_text, in_iterations, publication
from ralph_sandbox.views.words import Tone, Words

MAX_ROWS = 8
_OWN_ROWS = ("denied", "parked")  # kinds of finding that are not repeated under "Attention"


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
        "Service": one_line("; ".join(terms.services.values())),
        "Policy": terms.policy_headline,
        "Limits": _limits(enforced(terms)),
        "Lanes": f"{terms.parallel} at once, with a merge queue" if terms.parallel > 1 else "",
        "Only": one_line("; ".join(terms.only_tasks)),
        "Set-up": one_line(terms.setup or ""),
        "Checks": one_line("; ".join(terms.verify)),
        "Reports": one_line(", ".join(terms.junit)),
        "Holdout": one_line("; ".join(terms.holdout_verify)),
        "Reviewer": _reviewer(terms),
        "Took in": "" if refreshed is None else one_line(", ".join(refreshed), 500) or "no edited file",
    }
    title = f"{'Resuming run' if resumed else 'Run'} {state.run_id} in {state.repo}"
    return [Words(title, "heading"), *(_row(name, text) for name, text in rows.items() if text)]


def status_block(state: State, account: Account) -> list[Words]:
    """A run's status or outcome, where its work is, and which commands to type next."""
    summary, verified = account.summary, account.verification
    words = [_headline(account)]
    if state.terms.verify and state.end:
        words.append(_row("Verified", f"{verified.words.text}. {verified.detail}", verified.words.tone))
    backing = summary.layers if summary.verified else []
    words += _rows("Layers", [f"{layer.shows} {layer.cannot_see}" for layer in backing], "quiet")
    if summary.tests and summary.tests.stored:
        words.append(_row("Tests", suite_counts(summary.tests)))
    words.append(_row("Used", _used(state, summary)))
    if summary.undone:
        kept = ", ".join(dict.fromkeys(branch for rollback in state.rollbacks for branch in rollback.kept))
        words.append(_row("Undone", in_iterations(summary.undone) + (f"; kept on {kept}" if kept else "")))
    if summary.tasks:
        words.append(_row("Tasks", f"{summary.tasks.done} of {summary.tasks.total} done"))
    words += _lanes(state, summary)
    if summary.branch:
        words.append(_row("Branch", summary.branch))
    if state.published:
        said = publication(state.published)
        words.append(_row("Remote", said.text, said.tone))
    if state.end and state.seed:
        more = ", ..." if state.end.files_changed > min(MAX_ROWS, len(state.end.files)) else ""
        names = f": {', '.join(state.end.files[:MAX_ROWS])}{more}" if state.end.files else ""
        words.append(_row("Changed", counted(state.end.files_changed, "file") + names))
    denied = [f"{host.host}:{host.port} ({host.count}x). {host.fix}" for host in summary.denied]
    words += _rows("Denied", denied, "warning")
    words += _rows("Cause", _likely_causes(state) if summary.outcome != "completed" else [], "warning")
    words += _rows("Parked", [f"{title}: {why}" for title, why in summary.parked.items()], "warning")
    found = [finding_text(finding) for finding in summary.attention if finding.kind not in _OWN_ROWS]
    words += _rows("Attention", found, "warning")
    words += _rows("Warning", summary.warnings, "warning")
    return words + _notes(state, summary) + _rows("Next", summary.next_steps, "plain")


def _lanes(state: State, summary: Summary) -> list[Words]:
    live = summary.status not in ("ended", "interrupted")
    rows = [row for row in lane_rows(state, live) if row.is_open]
    texts = [f"{row.number}: {row.standing.text}, {row.cost}. {one_line(row.title, 60)}" for row in rows]
    if state.lanes.all and not rows:
        counts = Counter(lane.status for lane in summary.lanes)
        texts = [", ".join(f"{count} {status}" for status, count in counts.items())]
    return [_row("" if index else "Lanes", text) for index, text in enumerate(texts)]


def _likely_causes(state: State) -> list[str]:
    """Likely causes of the latest failed set-up and checks, except denied hosts, which have their own row."""
    latest = filter(None, (state.checks.get("setup"), state.check, state.checks.get("clean")))
    advice = dict.fromkeys(text for check in latest for text in check.advice)
    return [text for text in advice if not any(host.host in text for host in state.denied)]


def _row(name: str, text: str, tone: Tone = "plain") -> Words:
    return Words(f"{name:<9} {text}", tone)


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


def _reviewer(terms: Terms) -> str:
    model = terms.reviewer
    return (
        one_line(f"{model}, at most {counted(terms.review_rounds, 'round')}") if terms.review_rounds else ""
    )


def _headline(account: Account) -> Words:
    summary, outcome = account.summary, account.outcome
    tone = "plain" if outcome.words.tone == "heading" else outcome.words.tone
    return Words(f"Run {summary.run_id}: {summary.outcome or summary.status}. {outcome.detail}", tone)


def _used(state: State, summary: Summary) -> str:
    cost = spent(state) + (f" (an estimate: {why})" if (why := why_estimated(state)) else "")
    cost += f" ({format_cost(summary.review_cost_usd)} on reviews)" if summary.review_cost_usd else ""
    parts = [counted(summary.iterations, "iteration"), format_duration(summary.seconds), cost]
    if summary.cache_hit_rate is not None:
        parts.append(f"{format_count(summary.tokens)} tokens ({summary.cache_hit_rate:.0%} cache hits)")
    return ", ".join(parts)


def _notes(state: State, summary: Summary) -> list[Words]:
    kept = [one_line(note.text) for note in summary.notes if note.kept]
    once = [one_line(note.text) for note in summary.notes if not note.kept]
    if state.end:
        unheard = [f"{text} (`resume` hands it to the agent)" for text in once]
        return _rows("Kept", kept, "plain") + _rows("Unheard", unheard, "warning")
    return _rows("Kept", kept, "plain") + _rows("Note", once, "plain")
