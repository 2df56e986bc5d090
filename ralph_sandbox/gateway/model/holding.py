"""Decides whether a failed call is held and sent again, and after how long. No I/O.

While the gateway holds a call, the agent sees only a slow reply, and so keeps its conversation.
"""

import random

from ..protocol import ModelFailure

FIRST_DELAY, LONGEST_DELAY = 1.0, 60.0  # seconds, doubling in between
# After an attempt that cost money the delay grows faster, to just under the life of the prompt's cache.
CHARGED_FACTOR, LONGEST_CHARGED_DELAY = 4, 240.0
# Past this, the prompt's cache has expired anyway. The call fails, and the loop waits with no agent running.
MAX_HOLD = 3600.0

_TRANSIENT = ("rate_limit", "server_error", "unreachable")


class Hold:
    """The backoff between attempts at one call.

    `outages` has the time at which each failing model's first call was held. Calls share it, so that a
    client's own retry does not restart the `MAX_HOLD` clock.
    """

    def __init__(self, outages: dict[str, float]) -> None:
        self._outages = outages
        self._backoff = FIRST_DELAY

    def delay(self, failure: ModelFailure, charged: bool, now: float) -> float | None:
        """Returns the seconds until the next attempt, or None if the failure goes to the agent."""
        ends_by_itself = failure.kind in _TRANSIENT or (failure.kind == "usage_limit" and failure.retry_after)
        if not ends_by_itself:
            return None
        # The jitter keeps parallel calls, and parallel runs, from all coming back at once.
        delay = max(self._backoff * random.uniform(0.8, 1), failure.retry_after or 0)
        factor, longest = (CHARGED_FACTOR, LONGEST_CHARGED_DELAY) if charged else (2, LONGEST_DELAY)
        self._backoff = min(self._backoff * factor, longest)
        since = self._outages.get(failure.model, now)
        if now - since + delay >= MAX_HOLD:
            return None
        self._outages[failure.model] = since
        return delay
