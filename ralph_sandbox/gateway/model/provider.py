"""The interface between the broker and one model API's wire format."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

import h11

from ..protocol import ModelFailure, Secret
from ..wire import Header
from .redaction import Redactor
from .reply_reader import ReplyReader

Headers = Mapping[str, str]


class RefusedCallError(Exception):
    def __init__(self, message: str, status: int = 403) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Route:
    path: bytes  # with its query; it is appended to the upstream's base URL
    billed: bool
    model: str = ""  # this and the next are for an API that has them in the path
    stream: bool = False


@dataclass(frozen=True)
class VettedCall:
    route: Route
    model: str
    stream: bool
    max_tokens: int | None
    price_factor: float = 1.0  # a surcharge on the model's listed price


@dataclass(frozen=True)
class Outgoing:
    """One attempt at a call, as the upstream will see it."""

    host: bytes
    path: bytes
    body: bytes
    time: float


class Provider(Protocol):
    """Everything that depends on the API's paths, headers and bodies. No method does I/O."""

    api_name: str  # as messages name it
    stream_type: str  # the content type of a streamed reply
    # Prefixes of the names of the headers that are forwarded, in each direction.
    request_headers: tuple[bytes, ...]
    reply_headers: tuple[bytes, ...]

    def route(self, request: h11.Request) -> Route:
        """Returns where the request goes. Raises RefusedCallError if its method and path are not served."""

    def vet(self, route: Route, body: bytes) -> VettedCall:
        """Checks the call against the policy. Raises RefusedCallError, or ValueError if it is malformed."""

    def offered_keys(self, request: h11.Request) -> Iterable[str]:
        """Returns the keys in the request. The broker requires one of them to be the turn's placeholder."""

    def authorise(self, secret: Secret, call: Outgoing) -> dict[bytes, bytes]:
        """Returns the headers, the real credential among them, for one attempt."""

    def reply_reader(self, request_size: int, redactor: Redactor) -> ReplyReader:
        """Returns a new reader for one successful reply."""

    def overage(self, headers: Headers, now: float) -> ModelFailure | None:
        """Returns a failure if a successful reply was served beyond the plan's limit, at extra cost."""

    def classify(self, status: int, headers: Headers, body: bytes, now: float) -> tuple[ModelFailure, bool]:
        """Returns what a reply that is not an answer means, and whether the call may be sent again."""

    def error_reply(self, status: int, message: str) -> tuple[int, list[Header], bytes]:
        """Returns the status, headers and body that tell this API's clients of an error of the gateway's."""
