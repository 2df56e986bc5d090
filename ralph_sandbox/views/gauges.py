"""What a run has used of each limit, for the dashboard and the page."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from ralph_sandbox.core.state import State
from ralph_sandbox.core.summary import Summary
from ralph_sandbox.core.units import format_cost, format_count, format_duration
from ralph_sandbox.views.spend import enforced, spent

NEAR_LIMIT = 0.8

Amount = TypeVar("Amount", int, float)


@dataclass(frozen=True)
class Gauge:
    name: str
    used: str
    limit: str  # empty if there is none
    share: float  # of the limit that is used, from 0 to 1

    @property
    def near_limit(self) -> bool:
        return self.share >= NEAR_LIMIT


def gauges(state: State, summary: Summary) -> list[Gauge]:
    """One for each limit. "Context" is the largest request of the latest iteration, and not a total."""
    limits, context = enforced(state.terms), state.last.spend.peak_context if state.last else 0
    hits = "" if summary.cache_hit_rate is None else f", {summary.cache_hit_rate:.0%} cached"
    return [
        _gauge("Iteration", summary.iterations, limits.max_iterations, str),
        _gauge("Time", summary.seconds, limits.max_time, format_duration),
        _gauge("Cost", summary.cost_usd, limits.max_cost, format_cost, spent(state)),
        _gauge(f"Tokens{hits}", summary.tokens, limits.max_tokens, format_count),
        _gauge("Context", context, limits.max_context, format_count),
    ]


def _gauge(
    name: str, used: Amount, limit: Amount | None, write: Callable[[Amount], str], text: str = ""
) -> Gauge:
    return Gauge(
        name, text or write(used), write(limit) if limit else "", min(used / limit, 1) if limit else 0
    )
