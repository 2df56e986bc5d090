"""The steps of a script. Each answers one request to the model.

A retry by the gateway takes the next step, and a conversation's last failure repeats. So follow a passing
failure with a reply, or give it `retry=False`.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Tokens:
    """The usage that a reply reports. As in the API, `input` leaves out cached tokens."""

    input: int = 100
    output: int = 20
    cache_read: int = 0
    cache_write: int = 0  # kept for five minutes
    cache_write_1h: int = 0


@dataclass(frozen=True, kw_only=True)
class Reply:
    usage: Tokens = Tokens()
    headers: Mapping[str, str] = field(default_factory=dict)
    delay: float = 0.0  # seconds before the first byte
    pace: float = 0.0  # seconds between the words of streamed text, or of a tool's input
    pings: float = 0.0  # seconds of nothing but pings, once the last block of a stream has begun


@dataclass(frozen=True)
class Say(Reply):
    """The final message of a conversation."""

    text: str


@dataclass(frozen=True)
class Tool(Reply):
    name: str
    input: Mapping[str, object]
    say: str = ""  # text ahead of the call


@dataclass(frozen=True)
class Bash(Reply):
    """A call of the client's shell tool, under whichever name it offers one."""

    command: str
    say: str = ""


@dataclass(frozen=True)
class Delegate(Reply):
    """Starts a subagent, whose conversation follows `steps`."""

    prompt: str
    steps: Sequence["Step"]
    model: str | None = None  # an alias such as "haiku"; by default the client chooses


@dataclass(frozen=True)
class Fail:
    """An error reply. A client's retry takes the next step, so `times` says how many tries fail.

    With `lasts`, every try fails until that many seconds after the first.
    """

    status: int
    message: str = "A scripted failure."
    headers: Mapping[str, str] = field(default_factory=dict)
    retry_after: float | None = None
    retry: bool = True  # False tells the client not to try again
    times: int = 1
    lasts: float = 0.0
    in_stream: bool = False  # a streamed call gets status 200 and its opening event, and then the error
    resets_in: float | None = None  # adds the headers of a subscription's limit; see `usage_limit`


@dataclass(frozen=True)
class Cut(Reply):
    """The connection breaks after the usage of the prompt and some text."""

    text: str = "This scripted reply breaks off"
    times: int = 1


@dataclass(frozen=True)
class Hang:
    """No reply, until the client leaves or the model stops."""


Step = Say | Tool | Bash | Delegate | Fail | Cut | Hang

_LIMIT = "anthropic-ratelimit-unified"


def usage_limit(resets_in: float) -> Fail:
    """A subscription's limit is reached. It resets `resets_in` seconds after the reply is sent."""
    return Fail(429, "A scripted usage limit.", resets_in=resets_in)


def limit_headers(resets_in: float, *, overage: bool) -> dict[str, str]:
    reset = str(round(time.time() + resets_in))
    return {
        f"{_LIMIT}-status": "rejected",
        f"{_LIMIT}-reset": reset,
        f"{_LIMIT}-representative-claim": "five_hour",
        f"{_LIMIT}-5h-status": "rejected",
        f"{_LIMIT}-5h-reset": reset,
        f"{_LIMIT}-overage-status": "allowed" if overage else "rejected",
    }


def overage(resets_in: float = 3600) -> dict[str, str]:
    """Returns the headers of a reply that is billed as overage: `Say(..., headers=overage())`."""
    return limit_headers(resets_in, overage=True)


def overloaded(seconds: float, *, in_stream: bool = False) -> Fail:
    return Fail(529, "Overloaded", lasts=seconds, in_stream=in_stream)


def low_credit() -> Fail:
    return Fail(400, "Your credit balance is too low to access the Anthropic API.")
