"""One line of `doctor`'s answer, and the one that judges its live call."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ralph_sandbox.config.services import ModelService
from ralph_sandbox.config.settings import Settings
from ralph_sandbox.gateway.model.pricing import GOVCLOUD_FACTOR, REGIONAL_FACTOR
from ralph_sandbox.launch.live_advice import explain
from ralph_sandbox.launch.live_call import TIMEOUT, LiveCall


@dataclass(frozen=True)
class Diagnosis:
    name: str
    status: Literal["ok", "note", "failed"]
    detail: str
    next_step: str = ""
    facts: Mapping[str, object] = field(default_factory=dict)  # the figures in `detail`, for programs


def diagnose_call(name: str, call: LiveCall, service: ModelService, settings: Settings) -> Diagnosis:
    kinds = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    tokens = {kind: sum(getattr(usage, kind) for usage in call.usage) for kind in kinds}
    cost = sum(usage.cost_usd for usage in call.usage)
    facts = {"asked_for": call.asked_for, "answered_by": call.answered_by or None, **tokens}
    facts |= {"cost_usd": cost, "cli_cost_usd": call.cli_cost, "failure": call.failure and call.failure.kind}
    if failure := _failure(call, service, settings):
        return Diagnosis(name, "failed", *failure, facts)
    theirs = f"{call.cli} gave none" if call.cli_cost is None else f"${call.cli_cost:.6f} by {call.cli}'s"
    other = f" (asked for {call.asked_for})" if call.asked_for != call.answered_by else ""
    detail = (
        f"{call.answered_by} answered{other}, {call.seconds:.1f}s after {call.cli} started\n"
        "tokens: {:,} in, {:,} out, {:,} read from the cache, {:,} written to it\n".format(*tokens.values())
        + f"cost: ${cost:.6f} by our prices, {theirs}"
    )
    step = ""
    # Claude Code's own figure leaves out a cloud's surcharge.
    factors = (1.0, REGIONAL_FACTOR, GOVCLOUD_FACTOR) if service.region else (1.0,)
    if not all(usage.known_price for usage in call.usage):
        step = "No price is known for it, so it is charged as the dearest model. Give one under [prices]."
    elif (listed := call.cli_cost) is not None and not any(
        math.isclose(cost, listed * factor, rel_tol=0.01) for factor in factors
    ):
        step = "The prices differ, and --max-cost goes by ours. If your bill differs too, correct [prices]."
    return Diagnosis(name, "note" if step else "ok", detail, step, facts)


def _failure(call: LiveCall, service: ModelService, settings: Settings) -> tuple[str, str] | None:
    if call.failure:
        return explain(call.failure, service, settings, call.asked_for)
    if call.timed_out:
        return (
            f"{service.host} gave no whole reply in {TIMEOUT}s.",
            f"Check {service.url_variable} and any proxy.",
        )
    if not call.answered_by:
        what = "could not use the reply" if call.usage else "made no call"
        return (
            f"{call.cli} {what}: {call.cli_error}",
            f"Check that {call.cli} works with these settings outside a sandbox.",
        )
    if not call.served:
        return "The reply had no final token counts.", "Spend at this address can only be estimated."
    return None
