"""Says what a run has spent, and which of its limits apply."""

from dataclasses import replace

from ralph_sandbox.core.state import State
from ralph_sandbox.core.tallies import Spend
from ralph_sandbox.core.terms import Limits, Terms
from ralph_sandbox.core.text import counted
from ralph_sandbox.core.units import format_cost


def spent(state: State) -> str:
    if not state.terms.metered:
        return "spend not metered"
    return ("~" if why_estimated(state) else "") + format_cost(state.spend.cost_usd)


def why_estimated(state: State) -> str:
    """Why the run's cost is not exact, or "" if it is."""
    if state.terms.subscription:
        return "this is a subscription"
    calls, usd = state.spend.estimated_calls, format_cost(state.spend.estimated_usd)
    return f"{usd} is for {counted(calls, 'call')} whose reply broke off or had no counts" if calls else ""


def enforced(terms: Terms) -> Limits:
    """The limits that apply. Those that the gateway enforces do not apply to an unmetered agent."""
    if terms.metered:
        return terms.limits
    return replace(terms.limits, max_cost=None, max_tokens=None, max_context=None, max_calls_per_hour=None)


def cost_cell(state: State, spend: Spend) -> str:
    """A cost for a table. Unmetered spend is shown as "unknown", not as zero."""
    return (
        "~" * bool(spend.estimated_calls) + format_cost(spend.cost_usd) if state.terms.metered else "unknown"
    )
