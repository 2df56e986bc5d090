"""Classifies the failures of the Messages API, so that the run can stop, wait or go on. No I/O."""

import re
from contextlib import suppress

from ....protocol import ModelFailure
from ...failures import bounded_wait, error_message, kind_of_status, retry_after
from ...json_objects import Json, as_object
from ...provider import Headers

_PLAN = "anthropic-ratelimit-unified-"
# The API reports these with status 400. Anchored, as other messages quote what the agent sent.
_NO_CREDIT = re.compile(r"(your )?credit balance is too low|you have reached your .{0,30}usage limits", re.I)
_DISABLED = re.compile(r"(this|your) (organization|account) has been disabled", re.I)
_STATUS_IN_STREAM = {"rate_limit_error": 429, "invalid_request_error": 400, "overloaded_error": 529}


def from_reply(status: int, headers: Headers, body: Json, now: float) -> ModelFailure:
    message = error_message(body) or f"HTTP status {status}"
    kind, wait = kind_of_status(status), retry_after(headers.get("retry-after", ""), now)
    if status == 429 and headers.get(f"{_PLAN}status") == "rejected":
        kind, wait = "usage_limit", _plan_reset(headers, now) or wait
    elif status in (400, 429) and _NO_CREDIT.match(message):
        kind = "no_credit"
    elif status == 400 and _DISABLED.match(message):
        kind = "rejected_key"
    return ModelFailure(kind, message, status, wait)


def from_stream(event: Json) -> ModelFailure:
    """Classifies an error event, which arrives after a status of 200."""
    status = _STATUS_IN_STREAM.get(str(as_object(event.get("error")).get("type")), 500)
    return from_reply(status, {}, event, 0)


def overage(headers: Headers, now: float) -> ModelFailure | None:
    served = headers.get(f"{_PLAN}overage-status", "").startswith("allowed")
    in_use = headers.get(f"{_PLAN}overage-in-use") == "true"
    if not in_use and not (served and headers.get(f"{_PLAN}status") == "rejected"):
        return None
    message = (
        "The plan's limit is reached, and further calls would be paid overage. --allow-overage accepts that."
    )
    return ModelFailure("overage", message, 402, _plan_reset(headers, now))


def _plan_reset(headers: Headers, now: float) -> float | None:
    with suppress(ValueError):
        return bounded_wait(float(headers.get(f"{_PLAN}reset", "")) - now)
    return None
