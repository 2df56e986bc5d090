"""Reads the model's credential, upstream and extra headers from Claude Code's variables.

The Makefile calls this before anything is installed, so it imports no third-party package.

ANTHROPIC_CUSTOM_HEADERS has one `Name: value` a line. Claude Code sends the API key along with
ANTHROPIC_AUTH_TOKEN, but the gateway sends only the credential that is chosen here.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.gateway.protocol import CredentialKind

DEFAULT_UPSTREAM = "https://api.anthropic.com"

# In Claude Code's order of preference.
CREDENTIAL_VARIABLES: Mapping[str, CredentialKind] = {
    "ANTHROPIC_AUTH_TOKEN": "auth_token",
    "ANTHROPIC_API_KEY": "api_key",
    "CLAUDE_CODE_OAUTH_TOKEN": "oauth",
}
BASE_URL, CUSTOM_HEADERS = "ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS"
# Only the gateway is given these.
CONNECTION_VARIABLES = (*CREDENTIAL_VARIABLES, BASE_URL, CUSTOM_HEADERS)

_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+)[ \t]*:[ \t]*([\t -~]*)", re.ASCII)
# The gateway frames and reads each call with these, and Claude Code keeps the last two for itself.
_RESERVED_HEADERS = (
    "host", "connection", "upgrade", "expect", "te", "transfer-encoding", "content-length", "content-type",
    "content-encoding", "accept", "accept-encoding", "anthropic-beta", "user-agent",
)  # fmt: skip


@dataclass(frozen=True)
class Credential:
    kind: CredentialKind
    value: str = field(repr=False)
    variable: str
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)  # as secret as the key
    key_id: str = field(default="", repr=False)  # this and the next go with AWS keys
    session_token: str = field(default="", repr=False)
    expires: float | None = None  # a time of day, if its issuer gave one

    @property
    def subscription(self) -> bool:
        return self.kind == "oauth"


def find_credential(env: Mapping[str, str] = os.environ) -> Credential:
    for variable, kind in CREDENTIAL_VARIABLES.items():
        if value := read_key(env, variable):
            return Credential(kind, value, variable, custom_headers(env, kind)[0])
    raise UsageError(
        "No model credential: ANTHROPIC_API_KEY is not set.",
        "Export it (or ANTHROPIC_AUTH_TOKEN, or CLAUDE_CODE_OAUTH_TOKEN). "
        "To try without a key, run `ralph-sandbox demo`.",
    )


def read_key(env: Mapping[str, str], variable: str) -> str:
    """The key in a variable, or "" if it is not set."""
    value = env.get(variable, "").strip()
    if not all("!" <= character <= "~" for character in value):
        raise UsageError(
            f"{variable} holds a space, a line break or a character outside ASCII.",
            "Copy the key again and export it on one line.",
        )
    return value


def custom_headers(env: Mapping[str, str], kind: CredentialKind) -> tuple[dict[str, str], list[str]]:
    """The headers to add to every call, and the lines that are left out, by name or number."""
    reserved = (*_RESERVED_HEADERS, *(() if kind == "api_key" else ("authorization",)))
    headers, left_out = {}, []
    for number, line in enumerate(map(str.strip, env.get(CUSTOM_HEADERS, "").split("\n")), 1):
        if not (header := _HEADER.fullmatch(line)):
            left_out += [f"line {number}, which is not `Name: value` in ASCII"] if line else []
        elif (name := header[1].lower()) in reserved:
            left_out.append(f"{name}, which cannot be replaced")
        else:
            headers[name] = header[2]
    return headers, left_out


def upstream(
    env: Mapping[str, str] = os.environ, variable: str = BASE_URL, default: str = DEFAULT_UPSTREAM
) -> str:
    url = env.get(variable, "").strip() or default
    if not is_web_url(url) or "@" in urlsplit(url).netloc or set(url) & set("?# \t\r\n"):
        # The value is not repeated: it may hold a password.
        raise UsageError(
            f"{variable} is not an http or https URL without a password or a query.",
            "Write it like https://models.example.com, or unset it.",
        )
    return url.rstrip("/")


def is_web_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
