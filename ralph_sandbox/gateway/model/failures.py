"""What a failed reply means in any HTTP API. Providers add what their own API says. No I/O."""

from contextlib import suppress
from email.utils import parsedate_to_datetime

from ..protocol import FailureKind, ModelFailure
from .json_objects import Json, as_object
from .provider import Headers

MAX_MESSAGE = 500
NO_SUCH_ROUTE = (404, 405, 407)  # 407 is a proxy's demand for a login
MAX_WAIT = 32 * 24 * 3600  # the longest usage limit is a month's


def kind_of_status(status: int) -> FailureKind:
    if status in (401, 403):
        return "rejected_key"
    if status == 402:
        return "no_credit"
    if status == 429:
        return "rate_limit"
    return "server_error" if status >= 500 or status == 408 else "bad_request"


def error_message(body: Json) -> str:
    error = body.get("error")
    message = error if isinstance(error, str) else as_object(error).get("message") or body.get("message")
    return str(message or "")[:MAX_MESSAGE]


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
    message = error_message(body)
    return f"it sent status {status}" + (f": {message}" if message else " and no message")


def wrong_api(url: str, api_name: str, evidence: str, wait: float | None = None) -> ModelFailure:
    """Returns the failure for a reply from something else: a sign-in page, a proxy, another API."""
    return ModelFailure("unreachable", f"{url} does not answer as {api_name} does: {evidence}", 502, wait)


def retry_after(text: str, now: float) -> float | None:
    """Returns the seconds that a Retry-After header asks for, as a number or as a date."""
    with suppress(ValueError):
        return bounded_wait(float(text))
    with suppress(ValueError, OverflowError):
        return bounded_wait(parsedate_to_datetime(text).timestamp() - now)
    return None


def bounded_wait(seconds: float) -> float | None:
    return min(seconds, MAX_WAIT) if seconds > 0 else None
