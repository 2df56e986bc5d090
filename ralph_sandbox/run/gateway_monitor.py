"""Records the gateway's reports, and tracks the state of the model service during a turn.

This is a run's only source for what was spent and for why a model call failed.
"""

import math
import time
from dataclasses import replace

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.decide import WAITS
from ralph_sandbox.core.text import one_line
from ralph_sandbox.gateway import protocol as gw
from ralph_sandbox.gateway.model.pricing import plain_name
from ralph_sandbox.run.network_notes import NetworkNotes
from ralph_sandbox.run.recorder import Recorder

# Model failures that retrying cannot cure, and the ending that each gives a turn.
FINAL: dict[str, ev.Ending] = {
    "rejected_key": "refused",
    "no_credit": "refused",
    "usage_limit": "refused",
    "max_cost": "stopped",
    "max_tokens": "stopped",
    "max_context": "context_full",
}
# Seconds for which an address that has never served a call may fail before the run does.
FIRST_CONTACT = 20.0
SAME_WAIT = 60.0  # seconds; calls that are held side by side, and due about as soon, show as one wait
# These may be about one model only, such as a subagent's. The agent then goes on without that call.
_MAYBE_ONE_MODEL = ("rejected_key", "usage_limit")


class GatewayMonitor:
    """Reports arrive in the gateway's reader thread. Times are monotonic, except for `retry_at`."""

    def __init__(self, recorder: Recorder, network: NetworkNotes | None = None) -> None:
        self._network = network or NetworkNotes()
        self._recorder = recorder
        self._unreachable_since = math.inf
        self.begin_turn()

    def begin_turn(self) -> None:
        self.failure: gw.ModelFailure | None = None  # the most recent; a successful call clears it
        self._retry_due: float | None = None
        self.last_reply_at = -math.inf  # when the model last sent something
        self._served: set[str] = set()  # the models that have answered in this turn
        self.in_outage = False  # a call that failed is being held, to be sent again
        self._held_since, self._held_until = math.inf, -math.inf

    @property
    def retry_at(self) -> float | None:
        """The time of day at which the failed call is worth sending again, if that is known."""
        due = self._retry_due
        return None if due is None else self._recorder.now() + due - time.monotonic()

    @property
    def holding(self) -> bool:
        """Whether the gateway is holding a call back, through an outage or for the hourly limit."""
        return self.in_outage or time.monotonic() < self._held_until

    @property
    def hold_length(self) -> float:
        """Seconds from the start of the present hold to its next attempt."""
        return max(0.0, self._held_until - self._held_since)

    @property
    def bad_address(self) -> bool:
        """Whether the model's address has kept failing, and has not worked since the run began or resumed.

        A reply that began and then broke off counts as working. So an address that cuts every reply is
        retried, and charged, until a limit ends the run.
        """
        if self._recorder.state.reached_model or not self.failure or self.failure.kind != "unreachable":
            return False
        return time.monotonic() - self._unreachable_since >= FIRST_CONTACT

    def no_such_model(self, failure: gw.ModelFailure) -> bool:
        """Whether this is a 404 before any model has answered. A later one may be a proxy's brief fault."""
        not_found = failure.kind == "bad_request" and failure.status == 404
        return not_found and not self._recorder.state.reached_model

    def about_one_model(self, failure: gw.ModelFailure) -> bool:
        return failure.kind in _MAYBE_ONE_MODEL and bool(self._served - {plain_name(failure.model)})

    def blocks_all_calls(self, failure: gw.ModelFailure) -> bool:
        """Whether no call that the agent makes next can succeed. The agent itself gives up on a 403."""
        if failure.kind not in FINAL or isinstance(failure, gw.Held):
            return False
        return failure.status != 403 and not self.about_one_model(failure)

    def on_report(self, report: gw.Report) -> None:
        record = self._recorder.record
        match report:
            case gw.Usage():
                self._on_usage(report)
            case gw.Flowing():
                self._on_reply()
            case gw.Held():
                self._on_failure(report)
                self.in_outage = True
                said = one_line(report.message, 300).rstrip(".")
                reason = said if report.kind == "unreachable" else f"{WAITS[report.kind]} ({said})"
                self._hold(report.retry_after or 0, reason)
            case gw.ModelFailure():
                self._on_failure(report)
            case gw.Paced():
                self._hold(report.seconds, "the model calls for this hour are used up")
            case gw.Released():
                self.in_outage, self._held_since, self._held_until = False, math.inf, -math.inf
                if self._recorder.state.wait:
                    record(ev.Continued())
            case gw.Decision():
                record(self._network.decided(report))
            case gw.Unauthorized():
                self._recorder.warn(*self._network.unauthorized(report))
            case gw.Traffic():
                record(ev.Transferred(one_line(report.host), report.port, report.sent, report.received))
            case gw.ModelTraffic():
                record(ev.ModelTransferred(report.host, report.port, report.sent, report.received))

    def _hold(self, seconds: float, reason: str) -> None:
        now = time.monotonic()
        shown = self._recorder.state.wait and now + 0.5 < self._held_until
        if not shown or now + seconds > self._held_until + SAME_WAIT:
            self._recorder.record(ev.Waiting(self._recorder.now() + seconds, reason))
            self._held_since, self._held_until = min(self._held_since, now), now + seconds

    def _on_usage(self, usage: gw.Usage) -> None:
        model = one_line(usage.model, 100)
        tokens = (usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens)
        self._recorder.record(ev.ModelCalled(model, *tokens, usage.cost_usd, usage.cut or usage.estimated))
        self.last_reply_at = time.monotonic()
        if not usage.cut:
            self._served.add(plain_name(usage.model))
            self._on_reply()
        if not usage.known_price:
            self._recorder.warn(
                f"No price is known for {model}, so it is charged as the dearest known model. "
                "Give its prices under [prices] in your config file."
            )

    def _on_reply(self) -> None:
        self.last_reply_at = time.monotonic()
        failure = self.failure
        if failure is None or self._outlasts_success(failure):
            return
        unknown_model = failure.status == 404 and plain_name(failure.model) not in self._served
        if (failure.kind in _MAYBE_ONE_MODEL or unknown_model) and not isinstance(failure, gw.Held):
            self._recorder.warn(
                f"The model service refused a call to {one_line(failure.model, 100) or 'one model'}, and the "
                f"agent went on without it. It said: {one_line(failure.message)}"
            )
        self.failure = self._retry_due = None

    def _outlasts_success(self, failure: gw.ModelFailure) -> bool:
        """Whether the failure still stands if a call that was already under way then succeeds."""
        return failure.kind == "overage" or (failure.kind in FINAL and failure.kind not in _MAYBE_ONE_MODEL)

    def _on_failure(self, failure: gw.ModelFailure) -> None:
        if self.failure and self._outlasts_success(self.failure) and not self.blocks_all_calls(failure):
            return
        has_answered = plain_name(failure.model) in self._served
        if failure.kind == "rejected_key" and failure.status == 403 and has_answered:
            # A firewall can object to what one call holds. The next iteration shows if it was the key.
            failure = replace(failure, kind="bad_request")
        if failure.kind == "refused":  # by the gateway itself
            self._recorder.record(ev.Activity("notice", f"The gateway refused: {one_line(failure.message)}"))
        elif failure.kind == "unreachable":
            self._unreachable_since = min(self._unreachable_since, time.monotonic())
        else:
            self._unreachable_since = math.inf
        self._retry_due = None if failure.retry_after is None else time.monotonic() + failure.retry_after
        self.failure = failure
