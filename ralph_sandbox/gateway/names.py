"""The only parser for host names, in rules and requests alike.

A name that passes has a single spelling, and that spelling is what gets matched, resolved and logged.
Anything that a resolver might read in another way (`0x7f.1`, `2130706433`, a NUL, a zone) is refused.
"""

import ipaddress
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

HTTPS_PORT = 443
HTTP_PORT = 80
MAX_NAME = 253  # the limit of DNS
# In a sandbox, `localhost` is the sandbox. The gateway knows the host's loopback by this name.
HOST_ALIAS = "host.ralph.internal"

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

_LABEL = re.compile(r"[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_AUTHORITY = re.compile(r"(\[[^\]]*\]|[^:\[\]]*)(?::([^:]*))?")
_PORT = re.compile(r"[1-9][0-9]{0,4}")


def parse_host(text: str) -> str:
    """Returns the canonical form of a name or address: lower case, no trailing dot, IPv6 without brackets."""
    # Before lower(), which turns the Kelvin sign into an ASCII letter.
    if not text.isascii():
        raise ValueError("a host name must be ASCII; write other scripts in their xn-- form")
    if text.startswith("[") and text.endswith("]"):
        return _parse_ipv6(text[1:-1])
    name = text.lower().removesuffix(".")
    labels = name.split(".")
    if len(name) > MAX_NAME or not all(_LABEL.fullmatch(label) for label in labels):
        raise ValueError("a host name is made of letters, digits and hyphens, with single dots between")
    if _NUMBER.fullmatch(labels[-1]) and as_address(name) is None:
        raise ValueError("an IPv4 address must be four decimal numbers, such as 192.0.2.1")
    return name


def _parse_ipv6(text: str) -> str:
    address = None if "%" in text else as_address(text)
    if not isinstance(address, ipaddress.IPv6Address):
        raise ValueError("only an IPv6 address, without a zone, goes in brackets")
    return str(address.ipv4_mapped or address)


def as_address(host: str) -> Address | None:
    """Returns `host` as an IP address, or None for a name."""
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def split_port(text: str) -> tuple[str, int | None]:
    match = _AUTHORITY.fullmatch(text)
    if match is None:
        raise ValueError("write HOST or HOST:PORT, with an IPv6 address in brackets")
    host, port = match.groups()
    if port is not None and not (_PORT.fullmatch(port) and int(port) <= 65535):
        raise ValueError("a port is a number from 1 to 65535")
    return host, None if port is None else int(port)


def bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


@dataclass(frozen=True)
class Target:
    """The host and port that a connection asks for."""

    host: str
    port: int = HTTPS_PORT

    @classmethod
    def parse(cls, text: str, default_port: int = HTTPS_PORT) -> "Target":
        host, port = split_port(text)
        return cls(parse_host(host), port or default_port)

    def authority(self, default_port: int | None = None) -> str:
        return bracketed(self.host) + ("" if self.port == default_port else f":{self.port}")

    def __str__(self) -> str:
        """Returns the target as a rule would name it, without the port if that is 443."""
        return self.authority(HTTPS_PORT)


def is_loopback(host: str) -> bool:
    address = as_address(host)
    return host == "localhost" or bool(address and address.is_loopback)


def bypasses(no_proxy: Sequence[str], target: Target) -> bool:
    """Whether to dial the target directly. An entry is `*`, a domain with its subdomains, or an IP range."""
    address = as_address(target.host)
    if is_loopback(target.host):
        return True
    for written in no_proxy:
        entry = written.strip().lower().removesuffix(f":{target.port}").strip("[]")
        if entry == "*" or (not address and f".{target.host}".endswith("." + entry.lstrip("*.").rstrip("."))):
            return True
        with suppress(ValueError):
            if address and address in ipaddress.ip_network(entry, strict=False):
                return True
    return False
