"""Classifies the failures of the Responses API, so that the run can stop, wait or go on. No I/O."""

import re

from ....protocol import ModelFailure
from ...failures import error_message, kind_of_status, retry_after
from ...json_objects import Json, as_object
from ...provider import Headers

# An empty account and a rate limit share status 429. Only the error's code or type tells them apart.
_NO_CREDIT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|billing_\w+|\w+_(spend|usage)_limit_exceeded"
)
# Also a 429, but for one call that is larger than a whole minute's allowance, so waiting does not help.
_TOO_LARGE = "Request too large"
# In a stream there is only a code. One that is not listed is the request's fault.
_STATUS_IN_STREAM = {
    "rate_limit_exceeded": 429,
    "slow_down": 429,
    "server_error": 500,
    "server_is_overloaded": 503,
    "service_unavailable_error": 503,
}


def from_reply(status: int, headers: Headers, body: Json, now: float) -> ModelFailure:
    message, codes = error_message(body) or f"HTTP status {status}", _codes(body)
    kind = kind_of_status(status)
    if any(map(_NO_CREDIT.fullmatch, codes)):
        kind = "no_credit"
    elif status == 429 and message.startswith(_TOO_LARGE):
        kind = "bad_request"
    elif status == 400 and "model_not_found" in codes:
        status = 404  # which is how the run knows a mistyped model
    return ModelFailure(kind, message, status, retry_after(headers.get("retry-after", ""), now))


def from_stream(error: Json) -> ModelFailure:
    """Classifies an error object that arrives after a status of 200."""
    body = {"error": error}
    codes = _codes(body) or ["server_error"]
    status = next((_STATUS_IN_STREAM[code] for code in codes if code in _STATUS_IN_STREAM), 400)
    return from_reply(status, {}, body, 0)


def _codes(body: Json) -> list[str]:
    error = as_object(body.get("error"))
    return [code[:100] for code in (error.get("code"), error.get("type")) if isinstance(code, str)]
