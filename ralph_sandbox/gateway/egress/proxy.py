"""The HTTP proxy, for everything but the model.

Every request takes the same steps in the same order: parse, rule, resolve, vet the addresses, dial.
"""

import re
from contextlib import suppress
from urllib.parse import unquote

import h11

from ..dialer import Dialer
from ..names import HTTP_PORT, HTTPS_PORT, Address, Target
from ..reports import NO_TARGET, Reporter
from ..wire import BROKEN, BadRequestError, Client, Header, Remote, describe, header
from . import tunnel
from .rules import ANY_PUBLIC, NetworkRules, RefusedError, Ruling, Verdict, advice

_URL = re.compile(r"http://([^/?#]*)([^#]*)", re.IGNORECASE)
_STATUS = {Verdict.MALFORMED: 400, Verdict.UNREACHABLE: 502, Verdict.OVERLOADED: 503}
_HOP_BY_HOP = (b"connection", b"keep-alive", b"expect", b"host", b"trailer", b"upgrade")


class ProxySession:
    """Serves one connection from the sandbox, with at most one connection to a host at a time."""

    def __init__(self, client: Client, rules: NetworkRules, dialer: Dialer, reporter: Reporter) -> None:
        self._client = client
        self._rules = rules
        self._dialer = dialer
        self._reporter = reporter
        self._target = NO_TARGET
        self._remote: Remote | None = None
        self._tunnelled = False  # plain HTTP inside a CONNECT to port 80, as Node's fetch sends it

    async def serve(self) -> None:
        try:
            while (request := await self._client.request()) and await self._answer(request):
                pass
        except BadRequestError as error:
            refusal = RefusedError(NO_TARGET, Verdict.MALFORMED, str(error))
            await refuse(self._client, self._reporter, refusal, error.status)
        except RefusedError as refusal:
            await refuse(self._client, self._reporter, refusal)
        finally:
            self._close_remote()

    async def _answer(self, request: h11.Request) -> bool:
        """Serves one request, and returns whether the connection can take another."""
        if request.method != b"CONNECT" or self._tunnelled:
            await self._forward(request)
            return self._client.recycle()
        target = _parse_target(request.target.decode(), HTTPS_PORT)
        if not isinstance(await self._client.next_event(), h11.EndOfMessage):
            raise BadRequestError("CONNECT takes no body")
        remote = await self._dial(target, as_tunnel=target.port != HTTP_PORT)
        await self._client.send(h11.Response(status_code=200, reason="Connection established", headers=[]))
        if target.port == HTTP_PORT:
            self._tunnelled = True
            self._client.restart(self._client.http.trailing_data[0])
        else:
            await tunnel.carry(self._client, remote, target)
            remote.writer.close()  # unlike the abort that follows, this sends what is still buffered
            await remote.writer.wait_closed()
        return self._tunnelled

    async def _forward(self, request: h11.Request) -> None:
        target, path = self._destination(request)
        remote = self._remote
        reused = remote is not None and target == self._target and not remote.gone
        if remote is None or not reused:
            remote = await self._dial(target, as_tunnel=False)
        headers = [(b"Host", target.authority(HTTP_PORT).encode()), *_end_to_end(request)]
        try:
            await remote.send(remote.head(request.method, path.encode(), headers))
            async for data in self._client.body():
                await remote.send(h11.Data(data))
            await remote.send(h11.EndOfMessage())
            reply = await remote.response()
        except BROKEN as error:
            # A host may close an idle connection, and clients retry when the same happens to theirs.
            if reused or self._client.gone:
                raise
            raise RefusedError(target, Verdict.UNREACHABLE, describe(error)) from None
        head = h11.Response(status_code=reply.status_code, reason=reply.reason, headers=_end_to_end(reply))
        await self._client.send(head)
        async for data in remote.body():
            await self._client.send(h11.Data(data))
        await self._client.send(h11.EndOfMessage())
        if not remote.recycle():
            self._close_remote()

    def _destination(self, request: h11.Request) -> tuple[Target, str]:
        path = request.target.decode()
        if self._tunnelled and path.startswith("/") and request.method != b"CONNECT":
            target = self._target
        elif not self._tunnelled and (url := _URL.fullmatch(path)):
            target, path = _parse_target(url[1], HTTP_PORT), "/" + url[2].removeprefix("/")
        else:
            raise BadRequestError("a proxy takes a whole http:// URL, or CONNECT for https")
        if (host := header(request, b"host")) and (named := _parse_target(host, target.port)) != target:
            raise RefusedError(target, Verdict.NAME_MISMATCH, str(named))
        # A "." segment is harmless, and apt sends one for a flat repository.
        if ".." in re.split(r"[/\\]", unquote(path.partition("?")[0])):
            raise RefusedError(target, Verdict.MALFORMED, "its path has a '..' segment")
        return target, path

    async def _dial(self, target: Target, *, as_tunnel: bool) -> Remote:
        self._close_remote()
        ruling = self._rules.decide(target)
        if not ruling.allowed:
            raise RefusedError(target, ruling.verdict, ruling.detail)
        try:
            addresses = await self._vetted_addresses(target, ruling)
            self._remote = await self._dialer.dial(target, addresses, tunnel=as_tunnel)
        except BROKEN as error:
            raise RefusedError(target, Verdict.UNREACHABLE, describe(error)) from None
        self._target = target
        self._reporter.decision(target, ruling)
        return self._remote

    async def _vetted_addresses(self, target: Target, ruling: Ruling) -> list[Address]:
        try:
            addresses = await self._dialer.resolve(target.host)
        except OSError:
            # In many companies only the proxy can look up outside names. It is trusted with a name that a
            # rule allows, but not to judge what is public.
            if self._dialer.proxy_for(target) and ruling.detail != ANY_PUBLIC:
                return []
            raise
        for address in addresses:
            if refusal := self._rules.address_refusal(target, address):
                raise RefusedError(target, refusal.verdict, refusal.detail)
        return addresses

    def _close_remote(self) -> None:
        if remote := self._remote:
            self._remote = None
            remote.abort()
            self._reporter.traffic(self._target, remote.sent, remote.received)


async def refuse(
    client: Client, reporter: Reporter, refusal: RefusedError, status: int | None = None
) -> None:
    """Records a refusal, and tells the client which host it was and what would change it."""
    target, ruling = refusal.target, refusal.ruling
    reporter.decision(target, ruling)
    subject = "a request" if target == NO_TARGET else target
    text = f"ralph-sandbox did not carry {subject}. {advice(target, ruling.verdict, ruling.detail)}"
    line = re.sub(r"[^ -~]", "?", text).encode()
    if client.http.our_state is h11.SWITCHED_PROTOCOL:
        with suppress(OSError):
            await client.write(tunnel.ACCESS_DENIED)
    else:
        # Most clients hide the body of a refused CONNECT, and some show its reason phrase.
        headers = [(b"content-type", b"text/plain")]
        await client.refuse(status or _STATUS.get(ruling.verdict, 403), line + b"\n", headers, reason=line)


def _parse_target(text: str, default_port: int) -> Target:
    try:
        return Target.parse(text, default_port)
    except ValueError as error:
        raise BadRequestError(str(error)) from None


def _end_to_end(message: h11.Request | h11.Response) -> list[Header]:
    return [pair for pair in message.headers.raw_items() if not _is_hop_by_hop(pair[0].lower())]


def _is_hop_by_hop(name: bytes) -> bool:
    return name in _HOP_BY_HOP or name.startswith(b"proxy-")
