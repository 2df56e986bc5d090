"""Makes every outward connection: directly, or by way of a company's proxy."""

import asyncio
import base64
import socket
import ssl
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import ip_address
from urllib.parse import unquote_to_bytes, urlsplit

import h11

from .lookups import Lookups
from .names import HTTP_PORT, HTTPS_PORT, Address, Target, as_address, bypasses
from .wire import CHUNK, Header, Remote

TIMEOUT = 15  # seconds for each step: a lookup, a connection, a handshake
MAX_ATTEMPTS = 4
# TCP probes stop a router from forgetting a quiet connection, and show within two minutes that one is dead.
KEEP_ALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 4}


class Network:
    """Resolves names and opens connections; nothing else in the gateway does. Tests replace it."""

    async def resolve(self, host: str) -> list[Address]:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        return list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))

    async def connect(self, address: Address, port: int) -> Remote:
        return Remote(*await asyncio.open_connection(str(address), port, limit=CHUNK))


@dataclass(frozen=True)
class Endpoint:
    """A URL that the user configured: the model's upstream or the company's proxy."""

    target: Target
    tls: bool
    path: str
    login: bytes = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> "Endpoint":
        parts = urlsplit(url)
        login, _, authority = parts.netloc.rpartition("@")
        tls = parts.scheme == "https"
        target = Target.parse(authority, HTTPS_PORT if tls else HTTP_PORT)
        return cls(target, tls, parts.path.rstrip("/"), unquote_to_bytes(login))

    @property
    def url(self) -> str:
        """The URL without its login, for messages."""
        return f"{'https' if self.tls else 'http'}://{self.target}{self.path}"


class Dialer:
    def __init__(self, network: Network, proxy: str | None, no_proxy: Sequence[str], extra_ca: str) -> None:
        self._network = network
        self._lookups = Lookups(network.resolve)
        self._proxy = Endpoint.parse(proxy) if proxy else None
        self._no_proxy = no_proxy
        if extra_ca:
            self._tls_context.load_verify_locations(cadata=extra_ca.encode("ascii", "ignore").decode())

    @cached_property
    def _tls_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        # Python 3.13 turned this on, and many companies' CAs lack the extensions that it asks for.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return context

    def proxy_for(self, target: Target) -> Endpoint | None:
        return None if bypasses(self._no_proxy, target) else self._proxy

    async def resolve(self, host: str) -> list[Address]:
        if address := as_address(host):
            return [address]
        async with asyncio.timeout(TIMEOUT):
            return await self._lookups.addresses(host)

    async def dial(self, target: Target, addresses: Sequence[Address], *, tunnel: bool) -> Remote:
        """Connects to one of `addresses`, with no lookup. A company's proxy is given the name instead."""
        proxy = self.proxy_for(target)
        if proxy is None:
            remote = await self._connect(addresses, target.port)
            remote.on_loopback = all(address.is_loopback for address in addresses)
            return remote
        remote = await self._connect(await self.resolve(proxy.target.host), proxy.target.port)
        if proxy.tls:
            await self._start_tls(remote, proxy.target.host)
        login = [(b"Proxy-Authorization", b"Basic " + base64.b64encode(proxy.login))] if proxy.login else []
        if tunnel:
            await _ask_for_tunnel(remote, target, login)
        else:
            remote.url_prefix = f"http://{target.authority(HTTP_PORT)}".encode()
            remote.extra_headers = tuple(login)
        return remote

    async def dial_upstream(self, upstream: Endpoint) -> Remote:
        """Connects to the model's service. The user chose it, so any address is allowed, even loopback."""
        target = upstream.target
        addresses = [] if self.proxy_for(target) else await self.resolve(target.host)
        remote = await self.dial(target, addresses, tunnel=upstream.tls)
        _keep_alive(remote.writer.get_extra_info("socket"))
        if upstream.tls:
            await self._start_tls(remote, target.host)
        return remote

    async def secure(self, remote: Remote, target: Target) -> None:
        """Starts TLS with the target, and verifies its certificate and name as any client would."""
        await self._start_tls(remote, target.host)
        # Bytes that came before the handshake are still buffered, and would pass for the host's reply.
        early = remote.http.trailing_data[0]
        with suppress(TimeoutError):
            async with asyncio.timeout(0):
                early = early or await remote.read()
        if early:
            raise ConnectionResetError("it sent data before it was asked")
        remote.verified = True

    async def _connect(self, addresses: Sequence[Address], port: int) -> Remote:
        failure = OSError("the name has no address")
        # IPv4 first: a broken IPv6 route is common, and fails only by timing out.
        for address in sorted(addresses, key=lambda address: address.version)[:MAX_ATTEMPTS]:
            try:
                async with asyncio.timeout(TIMEOUT):
                    return await self._network.connect(address, port)
            except OSError as error:
                failure = error
        raise failure

    async def _start_tls(self, remote: Remote, host: str) -> None:
        """Upgrades the connection to TLS. A failed handshake closes it."""
        await remote.writer.start_tls(self._tls_context, server_hostname=host, ssl_handshake_timeout=TIMEOUT)


def _keep_alive(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in KEEP_ALIVE.items():
        connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)


async def _ask_for_tunnel(remote: Remote, target: Target, login: list[Header]) -> None:
    authority = target.authority().encode()
    try:
        async with asyncio.timeout(TIMEOUT):
            await remote.send(
                remote.head(b"CONNECT", authority, [(b"Host", authority), *login]), h11.EndOfMessage()
            )
            status = (await remote.response()).status_code
        if not 200 <= status < 300:
            raise ConnectionRefusedError(f"the upstream proxy answered {status}")
    except BaseException:
        remote.abort()
        raise
    remote.restart(remote.http.trailing_data[0])
