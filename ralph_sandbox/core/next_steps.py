"""The commands that a user can type next. Each is whole, and does what it says when it is typed as it is."""

from collections.abc import Callable, Iterator
from typing import Literal

from ralph_sandbox.core.events import RaisableLimit
from ralph_sandbox.core.state import State
from ralph_sandbox.core.units import format_duration

Status = Literal["running", "waiting", "paused", "interrupted", "ended"]

# How the value of each limit is typed.
TYPED: dict[RaisableLimit, Callable[[float], str]] = {
    "max_iterations": lambda count: str(round(count)),
    "max_cost": lambda usd: f"{usd:.6f}".rstrip("0").rstrip("."),
    "max_tokens": lambda count: str(round(count)),
    "max_time": format_duration,
}


def next_steps(state: State, status: Status, unheard_notes: bool) -> list[str]:
    return [
        f"ralph-sandbox {verb} {state.run_id} {rest}".rstrip()
        for verb, rest in _steps(state, status, unheard_notes)
    ]


def needed_raises(state: State) -> dict[str, str] | None:
    """A new value for each limit that would stop the run again at once: about as much again as it had.

    None if the machine-wide policy allows no more.
    """
    raises: dict[str, str] = {}
    for name, used in _used(state).items():
        limit = getattr(state.terms.limits, name)
        if limit and (used >= limit or (state.end and state.end.outcome == name)):
            wanted = limit * max(round(used / limit) + 1, 2)
            allowed = min(wanted, state.terms.ceilings.get(name, wanted))
            if allowed <= max(used, limit):
                return None
            raises[name] = TYPED[name](allowed)
    return raises


def _steps(state: State, status: Status, unheard_notes: bool) -> Iterator[tuple[str, str]]:
    if status in ("running", "waiting"):
        yield from (("watch", ""), ("cancel", ""))
        return
    end, outcome = state.end, state.end and state.end.outcome
    changed = end.files_changed if end else state.seed and state.commit != state.seed.base
    if changed and state.terms.mode == "build":
        yield from (("diff", ""), ("report", ""))
        if outcome == "completed" and not state.terms.in_place:
            yield "merge", ""
    raises = needed_raises(state)
    if raises is None or (outcome == "completed" and not unheard_notes):
        return
    if outcome in ("stalled", "blocked") and not unheard_notes:
        yield "steer", '"what to do differently"'
    yield "resume", " ".join(f"--{name.replace('_', '-')} {value}" for name, value in raises.items())


def _used(state: State) -> dict[RaisableLimit, float]:
    """What has been used of each limit. The time includes a wait that the run would have to sit out."""
    end = (state.review and state.review.end) or (state.pending and state.pending.end)
    wait = max((end.retry_at or 0) - state.updated_at, 0) if end else 0
    return {
        "max_iterations": state.used_iterations,
        "max_cost": state.spend.cost_usd,
        "max_tokens": state.spend.tokens,
        "max_time": state.active_seconds + wait,
    }
