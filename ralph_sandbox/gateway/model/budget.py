"""Tracks what the run has spent, and decides whether another call may go. No I/O; callers pass the time."""

from collections import deque
from dataclasses import replace

from ..protocol import Caps, Configure, ModelFailure, Usage
from .pricing import Prices
from .provider import VettedCall
from .reply_reader import ReplyReader

HOUR = 3600
_SPENT = "The budget is spent."


class Budget:
    def __init__(self, limits: Configure, now: float) -> None:
        self._limits = limits
        self._usd = limits.spent_usd
        self._tokens = limits.spent_tokens
        self._calls = deque(sorted(now - ago for ago in limits.recent_calls), limits.max_calls_per_hour or 0)
        self._max_context: int | None = None
        self._context = 0  # the largest prompt of the turn, a subagent's included
        self._shared = False  # the caps are then only what is left, so no message names them
        self._overage: ModelFailure | None = None
        self._overage_ends: float | None = None
        self._overage_reported = False

    def set_caps(self, caps: Caps) -> None:
        self._limits = replace(self._limits, max_cost_usd=caps.max_cost_usd, max_tokens=caps.max_tokens)

    def begin_turn(self, max_context: int | None) -> None:
        self._max_context = max_context
        self._context = 0
        if self._overage_reported:  # the controller has waited since, so the upstream is asked again
            self._overage, self._overage_reported = None, False

    def refusal(self, now: float) -> ModelFailure | None:
        """Returns why no further call may be sent, if a limit is reached. Clients do not retry a 402."""
        cost, tokens, context = self._limits.max_cost_usd, self._limits.max_tokens, self._max_context
        if cost is not None and self._usd >= cost:
            message = f"The run has spent ${self._usd:.2f} of its ${cost:.2f} (--max-cost)."
            return ModelFailure("max_cost", _SPENT if self._shared else message, 402)
        if tokens is not None and self._tokens >= tokens:
            message = f"The run has used {self._tokens:,} of its {tokens:,} tokens (--max-tokens)."
            return ModelFailure("max_tokens", _SPENT if self._shared else message, 402)
        if self._overage and (self._overage_ends is None or now < self._overage_ends):
            self._overage_reported = True
            return replace(self._overage, retry_after=self._overage_ends and self._overage_ends - now)
        if context and self._context > context:
            message = (
                f"The conversation has reached {self._context:,} tokens, past {context:,} (--max-context)."
            )
            return ModelFailure("max_context", message, 402)
        return None

    def note_overage(self, overage: ModelFailure, now: float) -> None:
        if not self._limits.allow_overage:
            self._overage = overage
            self._overage_ends = overage.retry_after and now + overage.retry_after

    def delay(self, now: float) -> float:
        """Returns the seconds until a call fits under the hourly limit."""
        full = self._calls and len(self._calls) == self._calls.maxlen
        return max(0.0, self._calls[0] + HOUR - now) if full else 0.0

    def count_call(self, now: float) -> None:
        self._calls.append(now)

    def share(self, calls_elsewhere: int, now: float) -> None:
        self._shared = True
        self._calls.extend([now] * calls_elsewhere)

    def charge(self, call: VettedCall, reader: ReplyReader, prices: Prices) -> Usage:
        # A company's own gateway may answer under an alias that has no price.
        known = [model for model in (reader.model[:256], call.model) if prices.knows(model)]
        model = known[0] if known else call.model
        parts = reader.parts()
        usage = Usage(
            model=model,
            input_tokens=sum(part.input for part in parts),
            output_tokens=sum(part.output for part in parts),
            cache_read_tokens=sum(part.cache_read for part in parts),
            cache_write_tokens=sum(part.cache_write + part.cache_write_1h for part in parts),
            cost_usd=sum(prices.cost(part.model or model, part) for part in parts) * call.price_factor,
            known_price=all(prices.knows(part.model or model) for part in parts),
            cut=not reader.complete,
            estimated=reader.complete and reader.lacks_counts(),
        )
        self._usd += usage.cost_usd
        self._tokens += sum(part.prompt + part.output for part in parts)
        self._context = max(self._context, reader.context())
        return usage
