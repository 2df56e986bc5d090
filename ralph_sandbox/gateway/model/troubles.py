"""Says what a reply of the upstream means for the run: stop, wait, or the agent's own fault. No I/O."""

import re
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from ..protocol import FailureKind, ModelFailure
from .meter import Json, as_object, parse_object

MAX_MESSAGE = 500
MAX_WAIT = 32 * 24 * 3600  # the longest limit is a month's
NO_SUCH_ROUTE = (404, 405, 407)  # 407 is a proxy's demand for a login

_PLAN = "anthropic-ratelimit-unified-"
# The API reports these with status 400. Anchored, as other messages quote what the agent sent.
_NO_CREDIT = re.compile(r"(your )?credit balance is too low|you have reached your .{0,30}usage limits", re.I)
_DISABLED = re.compile(r"(this|your) (organization|account) has been disabled", re.I)
_STREAM_START = re.compile(rb'^data:.*"message_start"', re.M)
_STATUS_IN_STREAM = {"rate_limit_error": 429, "invalid_request_error": 400, "overloaded_error": 529}

Headers = Mapping[str, str]


def from_reply(status: int, headers: Headers, body: Json, now: float) -> ModelFailure:
    message = _said(body) or f"HTTP status {status}"
    wait = _retry_after(headers.get("retry-after", ""), now)
    kind: FailureKind
    if status == 429 and headers.get(f"{_PLAN}status") == "rejected":
        kind, wait = "usage_limit", _plan_reset(headers, now) or wait
    elif status == 402 or (status in (400, 429) and _NO_CREDIT.match(message)):
        kind = "no_credit"
    elif status in (401, 403) or (status == 400 and _DISABLED.match(message)):
        kind = "rejected_key"
    elif status == 429:
        kind = "rate_limit"
    else:
        kind = "server_error" if status >= 500 or status == 408 else "bad_request"
    return ModelFailure(kind, message, status, wait)


def is_answer(body: bytes) -> bool:
    """Whether a whole reply of status 200 is a model's answer, and so has to be paid for.

    That includes a stream which its server sent under another content type.
    """
    if fields := parse_object(body):
        return fields.get("type") == "message" or "usage" in fields or "content" in fields
    return bool(_STREAM_START.search(body))


def not_the_api(status: int, headers: Headers, body: Json) -> str | None:
    """Describes a reply that came from something other than the API: a sign-in page, a proxy, a web site.

    Statuses such as 401, 413 and 429 mean the same whoever sends them.
    """
    ambiguous = status in NO_SUCH_ROUTE or (status >= 500 and status != 529)
    if status >= 400 and (not ambiguous or "error" in body or "message" in body):
        return None
    if 300 <= status < 400:
        return f"it redirects (status {status})"
    if "html" in headers.get("content-type", "").lower():
        return f"it sent a web page (status {status})"
    return f"it sent status {status}" + (f": {_said(body)}" if _said(body) else " and no message")


def from_stream(event: Json) -> ModelFailure:
    """An error that came after a status of 200."""
    status = _STATUS_IN_STREAM.get(str(as_object(event.get("error")).get("type")), 500)
    return from_reply(status, {}, event, 0)


def overage(headers: Headers, now: float) -> ModelFailure | None:
    """Whether a successful reply was served beyond the plan's limit, at extra cost."""
    served = headers.get(f"{_PLAN}overage-status", "").startswith("allowed")
    in_use = headers.get(f"{_PLAN}overage-in-use") == "true"
    if not in_use and not (served and headers.get(f"{_PLAN}status") == "rejected"):
        return None
    message = (
        "The plan's limit is reached, and further calls would be paid overage. --allow-overage accepts that."
    )
    return ModelFailure("overage", message, 402, _plan_reset(headers, now))


def _said(body: Json) -> str:
    error = body.get("error")
    said = error if isinstance(error, str) else as_object(error).get("message") or body.get("message")
    return str(said or "")[:MAX_MESSAGE]


def _plan_reset(headers: Headers, now: float) -> float | None:
    with suppress(ValueError):
        return _bounded(float(headers.get(f"{_PLAN}reset", "")) - now)
    return None


def _retry_after(text: str, now: float) -> float | None:
    with suppress(ValueError):
        return _bounded(float(text))
    with suppress(ValueError, OverflowError):
        return _bounded(parsedate_to_datetime(text).timestamp() - now)
    return None


def _bounded(seconds: float) -> float | None:
    return min(seconds, MAX_WAIT) if seconds > 0 else None
