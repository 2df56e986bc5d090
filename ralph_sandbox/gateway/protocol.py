"""The messages between the controller and the gateway: one JSON object a line.

Commands arrive on the gateway's standard input and reports leave on its standard output, so the
credential is in no argument, variable or image. End of input means that the controller is gone, and the
gateway exits at once.

A resumed run keeps its gateway's image, which rejects unknown commands and fields. So a command's fields
never change: something new is a new command, sent only to a gateway that lists it in `Ready`. Reports may
gain fields and types, since the controller is never the older of the two.
"""

import json
from dataclasses import asdict, dataclass, field
from typing import Literal, TypedDict, get_args

SOCKET_DIR = "/run/ralph"
MODEL_SOCKET = "model.sock"
PROXY_SOCKET = "proxy.sock"

# The exit code of a gateway or a sandbox whose heartbeat stopped. It is that of a death by SIGALRM.
SILENT = 142

CredentialKind = Literal["api_key", "auth_token", "oauth", "aws_keys"]
Api = Literal["anthropic", "foundry", "mantle", "bedrock", "vertex", "openai"]


@dataclass(frozen=True)
class Configure:
    """The first command, sent once. Answered by `Ready`."""

    upstream: str
    credential_kind: CredentialKind
    credential: str = field(repr=False)
    allow: list[str] = field(default_factory=list)
    deny: list[str] = field(default_factory=list)
    private: list[str] = field(default_factory=list)  # exact hosts that may resolve to a private address
    allow_public: bool = False  # any name that resolves to a public address, on ports 443 and 80
    server_tools: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)  # globs; empty allows every model
    denied_models: list[str] = field(default_factory=list)
    proxy: str | None = field(default=None, repr=False)  # the URL can hold a password
    no_proxy: list[str] = field(default_factory=list)
    extra_ca: str = ""  # PEM, trusted beside the system's bundle
    prices: dict[str, dict[str, float]] = field(default_factory=dict)  # model id: fields of pricing.Price
    max_cost_usd: float | None = None
    max_tokens: int | None = None
    spent_usd: float = 0.0
    spent_tokens: int = 0
    max_calls_per_hour: int | None = None
    recent_calls: list[float] = field(default_factory=list)  # seconds ago
    allow_overage: bool = False


@dataclass(frozen=True)
class Open:
    """A turn begins. Without a placeholder it may use the proxy, not the model. Answered by `Opened`."""

    placeholder: str | None = field(repr=False)
    max_context: int | None = None  # after a prompt of more tokens than this, calls are refused


@dataclass(frozen=True)
class Close:
    """The turn ends: every connection is cut and reported, then `Closed` is sent."""


@dataclass(frozen=True)
class Heartbeat:
    """After `timeout` seconds with no command, the gateway ends the turn and exits. Answered by `Alive`."""

    timeout: float


@dataclass(frozen=True)
class Recorded:
    """How many `Usage` reports are in the journal. Once this is sent, no call is admitted until all are."""

    calls: int


@dataclass(frozen=True)
class CustomHeaders:
    """Added to every call to the service in use. The values are as secret as the credential."""

    headers: dict[str, str] = field(repr=False)


@dataclass(frozen=True)
class Caps:
    """Replaces the budget that `Configure` gave."""

    max_cost_usd: float | None
    max_tokens: int | None


@dataclass(frozen=True)
class SharedLimits:
    """The caps are what other runs have left. Those under the same hourly limit have just made more calls."""

    calls_elsewhere: int = 0


@dataclass(frozen=True)
class Service:
    """Adds a model service. `Configure` has already added the one for the "anthropic" API."""

    api: Api
    upstream: str
    prices: dict[str, dict[str, float]]
    region: str = ""
    project: str = ""
    # The models that the user named, such as a cloud's deployments, and the model that each stands for.
    named_models: dict[str, str] = field(default_factory=dict)
    renewable: bool = False  # the controller answers `RenewalWanted`


@dataclass(frozen=True)
class Secret:
    """A service's credential. It follows `Service`, and is sent again at every renewal."""

    api: Api
    kind: CredentialKind
    value: str = field(repr=False)
    key_id: str = field(default="", repr=False)  # this and the next go with AWS keys
    session_token: str = field(default="", repr=False)


@dataclass(frozen=True)
class RenewalFailed:
    api: Api
    message: str
    lasting: bool  # False if the issuer could not be reached


@dataclass(frozen=True)
class UseService:
    """Chooses the one service that later turns can call."""

    api: Api


@dataclass(frozen=True)
class RenewalWanted:
    """The service rejected its credential. The call waits for a `Secret` or a `RenewalFailed`."""

    api: Api


class HostLogin(TypedDict):
    host: str  # HOST or HOST:PORT
    path: str  # chooses among several logins for one host
    authorization: str  # the header's value
    secrets: list[str]  # masked in that host's replies


@dataclass(frozen=True)
class Inspect:
    """Names the hosts whose requests are read and held to read-only. Sent before the first `Open`."""

    read_only: bool = False  # every host
    paths: list[str] = field(default_factory=list)  # each is a host rule and its prefixes
    logins: list[HostLogin] = field(default_factory=list, repr=False)


@dataclass(frozen=True)
class CertificateWanted:
    """A sandbox's TLS handshake with an inspected host waits for a `Certificate`."""

    host: str


@dataclass(frozen=True)
class Certificate:
    host: str
    pem: str = field(repr=False)  # with its key


@dataclass(frozen=True)
class Unauthorized:
    """A host answered 401. Reported once a turn, and only where the gateway reads the replies."""

    host: str
    port: int


@dataclass(frozen=True)
class Alive:
    pass


@dataclass(frozen=True)
class Ready:
    """The gateway is listening, and knows `commands`. The first release's image does not send that field."""

    commands: list[str] = field(default_factory=lambda: ["Configure", "Open", "Close"])


@dataclass(frozen=True)
class Opened:
    pass


@dataclass(frozen=True)
class Closed:
    pass


@dataclass(frozen=True)
class Decision:
    """A verdict on a connection. A flood of equal verdicts is reported as one, with their `count`."""

    host: str
    port: int
    allowed: bool
    verdict: str  # a value of rules.Verdict
    detail: str = ""  # the deciding rule, or what was wrong
    count: int = 1


@dataclass(frozen=True)
class Traffic:
    """Bytes exchanged with a host since the previous report on it."""

    host: str
    port: int
    sent: int
    received: int


@dataclass(frozen=True)
class ModelTraffic:
    """As `Traffic`, for the bodies of the requests to the model service and of its replies."""

    host: str
    port: int
    sent: int
    received: int


@dataclass(frozen=True)
class Usage:
    """One metered model call. `input_tokens` leaves out cached tokens, as the API's own count does."""

    model: str
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cost_usd: float
    known_price: bool = True
    cut: bool = False  # the reply broke off, so the output count is an estimate
    estimated: bool = False  # the reply was whole, but its counts could not be read


FailureKind = Literal[
    # From the upstream:
    "rejected_key", "no_credit", "usage_limit", "overage", "rate_limit", "server_error", "unreachable",
    "bad_request",
    # The gateway's own refusals:
    "max_cost", "max_tokens", "max_context", "refused",
]  # fmt: skip


@dataclass(frozen=True)
class ModelFailure:
    """A model call that failed or was refused. For a cut reply it follows the call's `Usage`."""

    kind: FailureKind
    message: str
    status: int | None = None
    retry_after: float | None = None  # seconds from now, if the upstream gave a time
    model: str = ""  # the model that was asked for; set if the failure came from the upstream


@dataclass(frozen=True)
class Held(ModelFailure):
    """The call will be sent again in `retry_after` seconds. Its client sees only a slow reply."""


@dataclass(frozen=True)
class Released:
    """No call is held or paced any longer."""


@dataclass(frozen=True)
class Flowing:
    """Bytes of a streamed reply are arriving."""


@dataclass(frozen=True)
class Paced:
    """A model call is being held back by `max_calls_per_hour`."""

    seconds: float


ServiceCommand = Service | Secret | RenewalFailed | UseService | CustomHeaders
Command = (
    Configure
    | Open
    | Close
    | Heartbeat
    | Recorded
    | Caps
    | SharedLimits
    | ServiceCommand
    | Inspect
    | Certificate
)
Report = (
    Alive
    | Ready
    | Opened
    | Closed
    | Decision
    | Traffic
    | ModelTraffic
    | Usage
    | ModelFailure
    | Held
    | Paced
    | Released
    | Flowing
    | RenewalWanted
    | CertificateWanted
    | Unauthorized
)
Message = Command | Report

COMMANDS = [kind.__name__ for kind in get_args(Command)]
# The images of stored runs report a `ModelFailure` under the name "Trouble".
_TYPES = {kind.__name__: kind for kind in get_args(Message)} | {"Trouble": ModelFailure}


def encode(message: Message) -> bytes:
    return json.dumps({"type": type(message).__name__, **asdict(message)}).encode() + b"\n"


def decode(line: bytes) -> Message:
    fields = json.loads(line)
    message: Message = _TYPES[fields.pop("type")](**fields)
    return message
