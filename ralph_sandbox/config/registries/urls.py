"""Converts a registry's URL for use in the sandbox, and makes the rules that allow its host.

A mirror on this machine's loopback must serve plain HTTP. It keeps its URL in the sandbox if `can_forward`
says so, and its port is then taken there. Any other is called host.ralph.internal there, and must build its
links from the Host header.
"""

from collections.abc import Iterator
from urllib.parse import urlsplit

from ralph_sandbox.config.policy import Key, PolicyEntry
from ralph_sandbox.gateway.names import HOST_ALIAS, HTTP_PORT, HTTPS_PORT, Target, is_loopback

_FIRST_UNPRIVILEGED_PORT = 1024
_PORTS = {"https": HTTPS_PORT, "http": HTTP_PORT}


def target_of(url: str) -> Target | None:
    """The URL's host and port, or None if it is not a web URL, as with a folder on the host."""
    try:
        parts = urlsplit(url)
        return Target.parse(parts.netloc.rpartition("@")[2], _PORTS[parts.scheme])
    except (KeyError, ValueError):
        return None


def without_login(url: str) -> str:
    """Drops the login and the query. A token in the path cannot be told from the rest, so it stays."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


def on_loopback(url: str) -> bool:
    target = target_of(url)
    return target is not None and (target.host == HOST_ALIAS or is_loopback(target.host))


def can_forward(url: str) -> bool:
    """Whether a sandbox can serve this URL of the host's loopback on its own. See forwarder.py."""
    target = target_of(url)
    if target is None or urlsplit(url).scheme != "http":
        return False
    return target.host in ("localhost", "127.0.0.1") and target.port >= _FIRST_UNPRIVILEGED_PORT


def for_sandbox(url: str) -> str:
    return without_login(url) if can_forward(url) else by_alias(url)


def by_alias(url: str) -> str:
    """The URL without its login, and with the host's loopback under the name that the gateway knows."""
    parts = urlsplit(without_login(url))
    if on_loopback(url):
        parts = parts._replace(netloc=HOST_ALIAS + (f":{parts.port}" if parts.port else ""))
    return parts.geturl()


def learnt(key: Key, value: str, source: str) -> PolicyEntry:
    return PolicyEntry(key, value, source, by_policy=True, learnt=True)


def opening(url: str, source: str) -> Iterator[PolicyEntry]:
    """Yields the entries that allow a registry. The user chose it, so it may have a private address."""
    if target := target_of(by_alias(url)):
        yield learnt(Key.ALLOW, str(target), source)
        yield learnt(Key.PRIVATE, target.authority(), source)
