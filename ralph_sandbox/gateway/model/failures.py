"""What a failed reply means in any HTTP API. Providers add what their own API says. No I/O."""

from contextlib import suppress
from email.utils import parsedate_to_datetime

from ..protocol import FailureKind, ModelFailure

MAX_WAIT = 32 * 24 * 3600  # the longest usage limit is a month's


def kind_of_status(status: int) -> FailureKind:
    if status in (401, 403):
        return "rejected_key"
    if status == 402:
        return "no_credit"
    if status == 429:
        return "rate_limit"
    return "server_error" if status >= 500 or status == 408 else "bad_request"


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
