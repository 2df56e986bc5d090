"""Every setting, with its type and default. Durations are seconds, sizes bytes, costs US dollars."""

import ipaddress
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ralph_sandbox.config.claude_table import OwnClaudeSettings
from ralph_sandbox.config.credentials import CREDENTIAL_VARIABLES
from ralph_sandbox.config.tools import Tools
from ralph_sandbox.config.values import (
    COMMA_SEPARATED,
    Command,
    Commands,
    Cost,
    Count,
    CountOrZero,
    DeniedHosts,
    Duration,
    Hosts,
    Names,
    Restrictions,
    Size,
    Table,
    Text,
    Texts,
    VariableName,
    VariableNames,
    amount,
    matching,
)
from ralph_sandbox.core.units import GIB, parse_size
from ralph_sandbox.gateway.names import parse_host
from ralph_sandbox.sandbox.environment import PROXY_VARIABLES
from ralph_sandbox.sandbox.heartbeat import DEFAULT_TIMEOUT as DEFAULT_HEARTBEAT_TIMEOUT

DEFAULT_MAX_ITERATIONS = 10
DEFAULT_MAX_COST = 25.0
MODEL_NAME = r"\w[\w.:/@\[\]-]*"

# These reach outside the sandbox, or say what spending costs: not even a trusted repository sets them.
# `in_place` is a mount, and the gateway, which holds the key, is built on `base_image`.
USER_ONLY = (
    "notify", "agents", "prices", "proxy", "no_proxy", "extra_ca", "add_hosts", "in_place", "base_image",
    "claude", "max_cache_size", "from_", "heartbeat_timeout",
)  # fmt: skip

Name = Annotated[str, matching(r"[A-Za-z0-9][\w.-]{0,62}", "a name of letters, digits, dots and dashes")]
ImageName = Annotated[str, matching(r"[A-Za-z0-9][A-Za-z0-9_./:@-]*", "the name of an image")]
Package = Annotated[str, matching(r"[a-z0-9][a-z0-9+.-]+(:\w+)?(=[\w.+:~-]+)?", "the name of an apt package")]
Address = Annotated[str, AfterValidator(lambda text: str(ipaddress.ip_address(text)))]


def _proxy_url(text: str) -> str:
    url = text.strip() if "://" in text else f"http://{text.strip()}"
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    # The value is not repeated: it may hold a password.
    raise ValueError("it must be an http or https URL, like http://proxy.example.com:3128")


def _plain_variable(name: str) -> str:
    if name in Settings.model_fields and name not in PROXY_VARIABLES:
        raise ValueError("it is a setting, and not a variable; move the line above the first [table]")
    if name in (*CREDENTIAL_VARIABLES, "ANTHROPIC_BASE_URL"):
        raise ValueError("the model's key and address stay outside the sandbox; export it in your own shell")
    if name in PROXY_VARIABLES:
        raise ValueError(
            "a sandbox's proxy is always the gateway; the setting `proxy` gives that one its own"
        )
    if name in ("HOME", "PATH"):
        raise ValueError(
            f"the sandbox sets it; change it in the command itself, as in `{name}=... make test`"
        )
    return name


def _variable_value(value: object) -> object:
    if isinstance(value, str) and "\0" in value:
        raise ValueError("it holds a NUL character")
    # A float is left to be refused, since TOML has already turned 3.10 into 3.1.
    return str(value).lower() if isinstance(value, int) else value


_PlainVariables = dict[
    Annotated[VariableName, AfterValidator(_plain_variable)], Annotated[str, BeforeValidator(_variable_value)]
]


class ImageSettings(Table):
    base: ImageName | None = None
    apt: Annotated[tuple[Package, ...], COMMA_SEPARATED] = ()
    dockerfile: Text | None = None
    tools: Tools = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.base and self.dockerfile:
            raise ValueError("give base or dockerfile, not both")
        return self


class ServiceSettings(Table):
    command: Command
    ready: Command | None = None
    port: Annotated[Count, Field(le=65535)] | None = None
    env: dict[VariableName, str] = Field(default_factory=dict)
    timeout: Duration = 120.0


class AgentSettings(Table):
    command: Command
    install: Command | None = None
    env: VariableNames = ()
    brokered: bool = False


class Settings(Table):
    prompt: Text | None = None
    tasks: Text | None = None
    completion_promise: Text | None = None
    verify: Commands = ()
    setup: Command | None = None
    protect: Restrictions = ()
    scope: Restrictions = ()
    include: Texts = ()
    env: _PlainVariables = Field(default_factory=dict)
    from_: Text | None = None  # written `from`, which Python keeps for itself
    no_cache: bool = False

    policy: Names = ("strict",)
    allow: Hosts = ()
    deny: DeniedHosts = ()

    agent: Name = "claude"
    model: Annotated[str, matching(MODEL_NAME, "the name of a model")] | None = None
    effort: Name | None = None
    in_place: bool = False
    keep_context: bool = False
    repo_hooks: bool = False
    repo_mcp: bool = False

    # The defaults of these two depend on the task list and on the credential: see `Config.limits`.
    max_iterations: CountOrZero | None = None
    max_cost: Cost | None = None
    max_tokens: Count | None = None
    max_time: Duration = 8 * 3600.0
    iteration_timeout: Duration = 3600.0
    idle_timeout: Duration = 15 * 60.0
    verify_timeout: Duration = 30 * 60.0
    heartbeat_timeout: Annotated[Duration, Field(ge=5, le=3600)] = DEFAULT_HEARTBEAT_TIMEOUT
    max_stalls: CountOrZero = 3
    max_calls_per_hour: Count | None = None
    max_context: Count | None = None
    allow_overage: bool = False
    max_workspace_size: Size = 20 * GIB
    min_free_space: Annotated[int, amount(parse_size, zero=True)] = GIB
    max_cache_size: Size = 10 * GIB

    base_image: ImageName | None = None
    image: ImageSettings = Field(default_factory=ImageSettings)
    services: dict[Name, ServiceSettings] = Field(default_factory=dict)

    notify: Texts = Field(default=(), repr=False)
    claude: OwnClaudeSettings = Field(default_factory=OwnClaudeSettings)
    agents: dict[Name, AgentSettings] = Field(default_factory=dict)
    prices: dict[str, dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]]] = Field(
        default_factory=dict
    )
    proxy: Annotated[str, AfterValidator(_proxy_url)] | None = Field(default=None, repr=False)
    no_proxy: Names = ()
    extra_ca: Text | None = None
    add_hosts: dict[Annotated[str, AfterValidator(parse_host)], Address] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _rename_from(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {"from_" if name == "from" else name: value for name, value in values.items()}
