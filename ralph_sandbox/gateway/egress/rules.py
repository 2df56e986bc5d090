"""Network rules, and the verdict that they give on a name and on its addresses. No I/O."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from ..names import HTTP_PORT, HTTPS_PORT, Address, Target, as_address, bracketed, parse_host, split_port
from .addresses import AddressKind, classify, unwrap

# Refused whatever the upstream is: with a key of its own, an agent could upload files there.
MODEL_API_HOST = "api.anthropic.com"

ANY_PUBLIC = "public"  # stands for the deciding rule when `allow_public` decided

_WEB_PORTS = (HTTPS_PORT, HTTP_PORT)
_PUBLIC_SUFFIX = re.compile(r"[^.]+|(ac|co|com|edu|go|gov|ne|net|or|org)\.[a-z]{2}")


class Verdict(StrEnum):
    ALLOWED = "allowed"
    NOT_ALLOWED = "not_allowed"  # no rule allows it: the one verdict that `--allow` changes
    DENIED = "denied"
    MODEL_HOST = "model_host"
    PRIVATE_ADDRESS = "private_address"
    FORBIDDEN_ADDRESS = "forbidden_address"
    NAME_MISMATCH = "name_mismatch"
    READ_ONLY = "read_only"
    OUTSIDE_PATHS = "outside_paths"
    LOGIN_NEEDS_TLS = "login_needs_tls"
    UNTRUSTED_CA = "untrusted_ca"  # the program in the sandbox refused the gateway's certificate
    MALFORMED = "malformed"
    OVERLOADED = "overloaded"
    UNREACHABLE = "unreachable"  # the policy allowed it, and the lookup or the connection failed


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    detail: str = ""  # the deciding rule as it was written, or what was wrong

    @property
    def allowed(self) -> bool:
        return self.verdict is Verdict.ALLOWED


class RefusedError(Exception):
    def __init__(self, target: Target, verdict: Verdict, detail: str = "") -> None:
        self.target = target
        self.ruling = Ruling(verdict, detail)


@dataclass(frozen=True)
class Rule:
    """`host`, `*.host` (one more label) or `**.host` (any number more), each with an optional `:port`."""

    host: str
    port: int | None = None
    wildcard: str = ""

    @classmethod
    def parse(cls, text: str, *, denial: bool = False) -> "Rule":
        """Parses a rule, or raises ValueError. Only a denial may be as wide as `**.internal`."""
        try:
            return cls._parse(text, denial)
        except ValueError as error:
            raise ValueError(f"{text!r} is not a host rule: {error}") from None

    @classmethod
    def _parse(cls, text: str, denial: bool) -> "Rule":
        if "/" in text:
            raise ValueError("write the host alone, with no scheme, path or netmask")
        pattern, port = split_port(text)
        wildcard = next((mark for mark in ("*.", "**.") if pattern.startswith(mark)), "")
        if "*" in pattern.removeprefix(wildcard):
            raise ValueError("a wildcard goes in front of a domain: *.example.com or **.example.com")
        host = parse_host(pattern.removeprefix(wildcard))
        if wildcard and as_address(host):
            raise ValueError("an address takes no wildcard")
        if wildcard and not denial and _PUBLIC_SUFFIX.fullmatch(host):
            raise ValueError(f"anyone can register a name under .{host}; name a domain, as in *.example.com")
        return cls(host, port, wildcard)

    def matches_host(self, host: str) -> bool:
        if not self.wildcard:
            return host == self.host
        front = host.removesuffix(f".{self.host}")
        return front != host and (self.wildcard == "**." or "." not in front)

    def allows(self, target: Target) -> bool:
        """Whether the rule matches as an allow rule, where no port means 443."""
        return self.matches_host(target.host) and target.port == (self.port or HTTPS_PORT)

    def covers(self, target: Target) -> bool:
        """Whether the rule matches as a deny or private rule, where no port means every port."""
        return self.matches_host(target.host) and self.port in (None, target.port)

    def includes(self, other: "Rule") -> bool:
        """Whether this allow rule allows all that the other does."""
        if (self.port or HTTPS_PORT) != (other.port or HTTPS_PORT):
            return False
        if not other.wildcard:
            return self.matches_host(other.host)
        if self.wildcard == "**.":
            return self.matches_host(f"any.{other.host}")
        return (self.wildcard, self.host) == (other.wildcard, other.host)

    def __str__(self) -> str:
        return self.wildcard + bracketed(self.host) + (f":{self.port}" if self.port else "")


class NetworkRules:
    """A policy's network rules. With none, everything is refused. Raises ValueError for a bad rule."""

    def __init__(
        self,
        allow: Iterable[str] = (),
        deny: Iterable[str] = (),
        private: Iterable[str] = (),
        allow_public: bool = False,
        upstream: Target | None = None,
    ) -> None:
        self._allow = {text: Rule.parse(text) for text in allow}
        self._deny = {text: Rule.parse(text, denial=True) for text in deny}
        self._private = [Rule.parse(text) for text in private]
        self._allow_public = allow_public
        self._upstreams = [upstream] if upstream else []
        for rule in self._private:
            if rule.wildcard:
                raise ValueError(f"'{rule}' is a wildcard: only an exact host may have a private address")

    def add_upstream(self, upstream: Target) -> None:
        """Closes the proxy to one more model service."""
        self._upstreams.append(upstream)

    def decide(self, target: Target) -> Ruling:
        """Returns the verdict on the name and port alone, with no lookup."""
        if self._is_model_host(target):
            return Ruling(Verdict.MODEL_HOST)
        if denial := self._denial(target):
            return denial
        address = as_address(target.host)
        for text, rule in self._allow.items():
            if rule.allows(target):
                return (address and self.address_refusal(target, address)) or Ruling(Verdict.ALLOWED, text)
        if self._allow_public and address is None and target.port in _WEB_PORTS:
            return Ruling(Verdict.ALLOWED, ANY_PUBLIC)
        return Ruling(Verdict.NOT_ALLOWED)

    def address_refusal(self, target: Target, address: Address) -> Ruling | None:
        """Returns why an allowed target may not be dialled at this address, or None if it may."""
        kind = classify(address)
        if kind is AddressKind.NEVER:
            return Ruling(Verdict.FORBIDDEN_ADDRESS, str(address))
        if kind is AddressKind.PRIVATE and not any(rule.covers(target) for rule in self._private):
            return Ruling(Verdict.PRIVATE_ADDRESS, str(address))
        return self._denial(Target(str(unwrap(address)), target.port))

    def _denial(self, target: Target) -> Ruling | None:
        matches = (text for text, rule in self._deny.items() if rule.covers(target))
        return next((Ruling(Verdict.DENIED, text) for text in matches), None)

    def _is_model_host(self, target: Target) -> bool:
        # Another port of a company's model host may well be its package mirror.
        return target.host == MODEL_API_HOST or any(
            target.host == upstream.host
            and target.port in (_WEB_PORTS if upstream.port in _WEB_PORTS else (upstream.port,))
            for upstream in self._upstreams
        )


_ADVICE = {
    Verdict.ALLOWED: "Allowed by {detail}.",
    Verdict.NOT_ALLOWED: "No rule allows it. To allow it, run with: --allow {target}",
    Verdict.DENIED: "The deny rule {detail} matches it, and a denial beats every --allow.",
    Verdict.MODEL_HOST: "The model's host is reached only through the gateway's metered routes.",
    Verdict.PRIVATE_ADDRESS: (
        'It has a private address. To allow that, add "{host}" to `private` under [network] in a policy.'
    ),
    Verdict.FORBIDDEN_ADDRESS: "It has a link-local, metadata or reserved address, which no policy allows.",
    Verdict.NAME_MISMATCH: "The connection then asked for another host ({detail}).",
    Verdict.READ_ONLY: "The host is read-only here, which rules out {detail}.",
    Verdict.OUTSIDE_PATHS: "The `paths` of a policy rule out {detail}.",
    Verdict.LOGIN_NEEDS_TLS: "It has a login, which is never sent over plain HTTP. Use an https:// URL.",
    Verdict.UNTRUSTED_CA: (
        "The host is read-only, and a program refused the gateway's certificate for it ({detail}). Have that "
        "program trust the file that $SSL_CERT_FILE names."
    ),
    Verdict.MALFORMED: "The request was malformed: {detail}.",
    Verdict.OVERLOADED: "The gateway reached a limit: {detail}.",
    Verdict.UNREACHABLE: "The policy allows it, but it could not be reached: {detail}.",
}


def advice(target: Target, verdict: str, detail: str = "") -> str:
    """Returns a sentence that explains a verdict and what would change it."""
    return _ADVICE[Verdict(verdict)].format(target=target, host=bracketed(target.host), detail=detail)
