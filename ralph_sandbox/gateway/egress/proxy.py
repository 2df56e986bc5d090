"""The HTTP proxy, for everything but the model.

Every request takes the same steps in the same order: parse, rule, resolve, vet the addresses, dial. A tunnel
to an inspected host is not carried blind: each request in it is parsed and judged, as in plain HTTP.
"""

import asyncio
import re
import ssl
from contextlib import suppress
from urllib.parse import unquote

import h11

from ..dialer import Dialer
from ..names import HOST_ALIAS, HTTP_PORT, HTTPS_PORT, Address, Target, is_loopback
from ..reports import NO_TARGET, Reporter
from ..wire import BROKEN, BadRequestError, Client, Remote, TooLargeError, describe, header
from . import git_fetch, messages, tunnel
from .inspection import Guard, Inspection
from .rules import ANY_PUBLIC, NetworkRules, RefusedError, Ruling, Verdict, advice
from .tls import Certificates, TlsClient

OPENING_TIMEOUT = 15  # seconds. A client that stays silent is waiting for a server that speaks first.

_URL = re.compile(r"http://([^/?#]*)([^#]*)", re.IGNORECASE)
_METHOD = re.compile(rb"[A-Z]+(?: |$)")
_CERTIFICATE_ALERT = re.compile("UNKNOWN_CA|CERTIFICATE")
_STATUS = {Verdict.MALFORMED: 400, Verdict.UNREACHABLE: 502, Verdict.OVERLOADED: 503}


class ProxySession:
    """Serves one connection from the sandbox, with at most one connection to a host at a time."""

    def __init__(
        self,
        client: Client,
        rules: NetworkRules,
        inspection: Inspection,
        certificates: Certificates,
        dialer: Dialer,
        reporter: Reporter,
    ) -> None:
        self._client = client
        self._rules = rules
        self._inspection = inspection
        self._certificates = certificates
        self._dialer = dialer
        self._reporter = reporter
        self._target = NO_TARGET
        self._remote: Remote | None = None
        # Requests arrive inside a CONNECT: to an inspected host, or to port 80, as Node's fetch sends them.
        self._tunnelled = False
        self._tls = False  # and that tunnel has TLS, so the connection to the host must have it too

    async def serve(self) -> None:
        try:
            while (request := await self._client.request()) and await self._answer(request):
                pass
            self._client.write_eof()
        except BadRequestError as error:
            target = self._target if self._tunnelled else NO_TARGET
            refusal = RefusedError(target, Verdict.MALFORMED, str(error))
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
        elif self._inspection.guard_for(target):
            self._tunnelled = await self._enter_tunnel(target)
        else:
            await tunnel.carry(self._client, remote, target)
            remote.writer.close()  # unlike the abort that follows, this sends what is still buffered
            await remote.writer.wait_closed()
        return self._tunnelled

    async def _enter_tunnel(self, target: Target) -> bool:
        """Prepares to read the requests in a tunnel. Returns False if the client has left."""
        client = self._client
        not_http = RefusedError(target, Verdict.READ_ONLY, "a connection that is not HTTP or HTTPS")
        try:
            async with asyncio.timeout(OPENING_TIMEOUT):
                opening = client.http.trailing_data[0] or await client.read()
                if tls := tunnel.must_be_tls(target, opening):
                    opening = await tunnel.checked_hello(client, target, opening)
        except TimeoutError:
            raise not_http from None
        if not opening:
            return False
        if not tls:
            if not _METHOD.match(opening):
                raise not_http
            client.restart(opening)
            return True
        inner = TlsClient(client, await self._certificates.context_for(target.host), opening)
        try:
            await inner.handshake()
        except ssl.SSLError as error:
            distrusted = _CERTIFICATE_ALERT.search(error.reason or "")
            verdict = Verdict.UNTRUSTED_CA if distrusted else Verdict.MALFORMED
            raise RefusedError(target, verdict, f"TLS failed with {error.reason}") from None
        self._client, self._tls = inner, True
        return True

    async def _forward(self, request: h11.Request) -> None:
        target, named, url = self._destination(request)
        self._ruling(target)  # first, so that a host that no rule allows is refused for that
        headers, body = messages.end_to_end(request), None
        if guard := self._inspection.guard_for(target):
            guard.check(request, url)
            body = await self._checked_body(guard, request, url)
            headers = guard.headers(request, url)
            headers += [(b"Content-Length", b"%d" % len(body))] if request.method == b"POST" else []
        headers.insert(0, (b"Host", named.authority(HTTPS_PORT if self._tls else HTTP_PORT).encode()))

        remote, reused = await self._connection_to(target)
        if guard and guard.logins and not (remote.verified or remote.on_loopback):
            raise RefusedError(target, Verdict.LOGIN_NEEDS_TLS)
        try:
            head = remote.head(request.method, url.encode(), headers)
            await messages.send_request(self._client, remote, head, body)
            reply = await remote.response()
        except BROKEN as error:
            # A host may close an idle connection, and clients retry when the same happens to theirs.
            if reused or self._client.gone:
                raise
            raise RefusedError(target, Verdict.UNREACHABLE, describe(error)) from None

        if reply.status_code == 401:
            self._reporter.unauthorized(target)
        if guard and guard.logins:
            await messages.send_masked_reply(self._client, remote, guard.masked(reply))
        else:
            await messages.send_reply(self._client, remote, reply)
        if not remote.recycle():
            self._close_remote()

    async def _checked_body(self, guard: Guard, request: h11.Request, url: str) -> bytes:
        """Reads the whole body of a request that passed the guard. Only a git fetch has one."""
        try:
            body = await self._client.whole_body(git_fetch.MAX_BODY)
            return body and git_fetch.checked_fetch(body, header(request, b"content-encoding"))
        except (TooLargeError, ValueError) as error:
            raise guard.refusal(request, url, str(error)) from None

    async def _connection_to(self, target: Target) -> tuple[Remote, bool]:
        """Returns a connection that is ready for a request, and whether it may have been idle."""
        remote = self._remote
        reused = remote is not None and target == self._target and not remote.gone
        if remote is None or not reused:
            remote = await self._dial(target, as_tunnel=self._tls)
        if remote.verified or not self._tls:
            return remote, reused
        try:
            await self._dialer.secure(remote, target)
        except ssl.SSLCertVerificationError as error:
            cause = f"its certificate was refused ({error.verify_message}); `extra_ca` adds an authority"
            raise RefusedError(target, Verdict.UNREACHABLE, cause) from None
        except OSError as error:
            raise RefusedError(target, Verdict.UNREACHABLE, describe(error)) from None
        return remote, False

    def _destination(self, request: h11.Request) -> tuple[Target, Target, str]:
        """Returns the target, its name for the Host header, and the path with its query."""
        path = request.target.decode()
        if self._tunnelled and path.startswith("/") and request.method != b"CONNECT":
            target = self._target
        elif not self._tunnelled and (url := _URL.fullmatch(path)):
            target, path = _parse_target(url[1], HTTP_PORT), "/" + url[2].removeprefix("/")
        else:
            raise BadRequestError("a proxy takes a whole http:// URL, or CONNECT for https")
        named = _parse_target(host, target.port) if (host := header(request, b"host")) else target
        # A mirror on this machine's loopback keeps its own URL in the sandbox.
        if named != target and not (is_loopback(named.host) and target == Target(HOST_ALIAS, named.port)):
            raise RefusedError(target, Verdict.NAME_MISMATCH, str(named))
        # A "." segment is harmless, and apt sends one for a flat repository.
        if ".." in re.split(r"[/\\]", unquote(path.partition("?")[0])):
            raise RefusedError(target, Verdict.MALFORMED, "its path has a '..' segment")
        return target, named, path

    def _ruling(self, target: Target) -> Ruling:
        ruling = self._rules.decide(target)
        if not ruling.allowed:
            raise RefusedError(target, ruling.verdict, ruling.detail)
        return ruling

    async def _dial(self, target: Target, *, as_tunnel: bool) -> Remote:
        self._close_remote()
        ruling = self._ruling(target)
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
