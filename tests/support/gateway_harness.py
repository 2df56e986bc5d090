"""The gateway in this process, on a stub resolver and a recording dialer. Nothing leaves loopback."""

import asyncio
import http.client
import json
import socket
import socketserver
import ssl
import tempfile
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache, partial
from ipaddress import ip_address
from pathlib import Path

import trustme

from ralph_sandbox.gateway.dialer import Network
from ralph_sandbox.gateway.egress.tls import Certificates
from ralph_sandbox.gateway.model.providers.anthropic.reader import MessageReader
from ralph_sandbox.gateway.model.redaction import Redactor
from ralph_sandbox.gateway.protocol import (
    MODEL_SOCKET,
    PROXY_SOCKET,
    CertificateWanted,
    Configure,
    CustomHeaders,
    Flowing,
    Inspect,
    ModelTraffic,
    Open,
    Secret,
    Service,
    UseService,
)
from ralph_sandbox.gateway.server import Server
from ralph_sandbox.sandbox.inspection import InspectionSpec
from tests.support.waiting import eventually

KEY = "sk-ant-canary/0123456789abcdef"
PLACEHOLDER = "placeholder-1"
PUBLIC = "93.184.0.1"  # only ever recorded: the stub dials loopback in its place
PRICES = {"m": {"input": 1, "output": 10, "cache_read": 0.1, "cache_write": 1.25, "cache_write_1h": 2}}
DEADLINE = 20
until = partial(eventually, patience=DEADLINE)


class StubNetwork(Network):
    def __init__(self):
        self.names = {}  # host: its addresses
        self.ports = {}  # the port that is asked for: the loopback port that answers
        self.lookups = []
        self.dials = []

    async def resolve(self, host):
        self.lookups.append(host)
        if host not in self.names:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [ip_address(address) for address in self.names[host]]

    async def connect(self, address, port):
        self.dials.append((str(address), port))
        if port not in self.ports:
            raise ConnectionRefusedError("Connection refused")
        return await super().connect(ip_address("127.0.0.1"), self.ports[port])


@dataclass
class Message:
    line: str
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def status(self):
        return int(self.line.split()[1])

    @property
    def text(self):
        return self.body.decode()


class Wire:
    """A socket that shows exactly what was sent and received."""

    def __init__(self, sock, host=""):
        self.host = host
        sock.settimeout(DEADLINE)
        self.sock = sock
        self.file = sock.makefile("rb")

    def send(self, data):
        self.sock.sendall(data.encode("latin-1") if isinstance(data, str) else data)
        return self

    def ask(self, line, headers=None, body=b""):
        """Sends one request, and returns the reply. The Host header is that of the URL, or of the tunnel."""
        framing = {"Content-Length": len(body)} if body else {}
        host = line.split("/")[2] if " http://" in line else self.host
        return self.send(
            _head(f"{line} HTTP/1.1", {"Host": host, **framing, **(headers or {})}) + body
        ).read()

    def head(self):
        line = self.file.readline().decode().strip()
        return Message(line, http.client.parse_headers(self.file), b"") if line else None

    def chunk(self):
        size = int(self.file.readline() or "0", 16)
        return self.file.read(size + 2)[:size]

    def read(self):
        message = self.head()
        if message and message.headers["transfer-encoding"]:
            message.body = b"".join(iter(self.chunk, b""))
        elif message:
            message.body = self.file.read(int(message.headers.get("content-length", 0)))
        return message

    def rest(self):
        with suppress(ConnectionResetError):
            return self.file.read()
        return b""

    def close(self):
        self.file.close()
        self.sock.close()


class Host(socketserver.ThreadingTCPServer):
    """A server on loopback that hands each connection to `handler`."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, handler, tls=None):
        super().__init__(("127.0.0.1", 0), None)
        self.port = self.server_address[1]
        self._handler = handler
        self._tls = tls
        threading.Thread(target=self.serve_forever, args=(DEADLINE,), daemon=True).start()

    def finish_request(self, request, client_address):
        with suppress(OSError):
            request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            wire = Wire(self._tls.wrap_socket(request, server_side=True) if self._tls else request)
            wire.sock.settimeout(3 * DEADLINE)  # or its giving up would pass for the gateway's hanging up
            try:
                self._handler(wire)
            finally:
                wire.close()

    def stop(self):
        self.socket.shutdown(socket.SHUT_RDWR)  # wakes the loop, which would otherwise have to poll
        self.shutdown()
        self.server_close()


class GatewayHarness(ExitStack):
    def __init__(self):
        super().__init__()
        self.network = StubNetwork()
        self.reports = []
        self.flows = []  # the `Flowing` reports, whose number depends on timing
        self.model_traffic = []
        self.requests = []  # what the hosts of `serve_http` received
        self.crashes = []
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(lambda _, context: self.crashes.append(context))
        thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        thread.start()
        self.callback(thread.join)
        self.callback(self._loop.call_soon_threadsafe, self._loop.stop)

    def start(self, upstream="http://model.test:8000", credential_kind="api_key", credential=KEY, **settings):
        self.network.names.setdefault("model.test", ["127.0.0.1"])
        configure = Configure(upstream, credential_kind, credential, prices=PRICES, **settings)
        self._server = Server(configure, self._report, self.network)
        for listener in self._run(self._server.listen(self._folder)):
            self.callback(self._loop.call_soon_threadsafe, listener.close)
        self.callback(self.end_turn)
        self.begin_turn()

    def begin_turn(self, placeholder=PLACEHOLDER, max_context=None):
        self._run(self._server.open(Open(placeholder, max_context)))

    def add_headers(self, headers):
        self.obey(CustomHeaders(headers))

    def obey(self, *commands):
        """Gives the gateway commands about its model services."""
        for command in commands:
            self._loop.call_soon_threadsafe(self._server.services.obey, command)
        self._run(asyncio.sleep(0))

    def use(self, api, upstream="http://model.test:8000", secret=None, prices=PRICES, **details):
        """Adds a service to the started gateway, and begins a turn with it."""
        secret = secret or Secret(api, "auth_token", KEY)
        self.obey(Service(api, upstream, prices, **details), secret, UseService(api))
        self.begin_turn()

    def end_turn(self):
        self._run(self._server.close())

    def serve(self, port, handler, tls=None):
        host = Host(handler, tls)
        self.callback(host.stop)
        self.network.ports[port] = host.port

    def serve_http(self, port, answer, tls=None):
        """`answer` is the bytes of every reply, or a function of the connection that sends one."""

        def handler(wire):
            while request := wire.read():
                self.requests.append(request)
                if (answer(wire) if callable(answer) else wire.send(answer)) == "hang up":
                    return

        self.serve(port, handler, tls)

    def connect(self, name=PROXY_SOCKET):
        wire = Wire(socket.socket(socket.AF_UNIX))
        self.callback(wire.close)
        wire.sock.connect(str(self._folder / name))
        return wire

    def tunnel(self, target, early=b""):
        wire = self.connect().send(f"CONNECT {target} HTTP/1.1\r\nHost: x\r\n\r\n".encode("latin-1") + early)
        wire.host = target
        return wire, wire.read()

    def inspect(self, read_only=False, paths=(), logins=()):
        """Gives the started gateway its read-only rules, and a CA as a controller does."""
        command = Inspect(read_only, list(paths), [login.for_gateway() for login in logins])
        self._inspection = InspectionSpec(command, None)
        self._server.certificates = Certificates(self._report)
        self._server.inspect(command)

    def tls(self, target, trusting=None):
        """A tunnel with TLS in it, from a strict client that trusts only the run's CA, or only `trusting`."""
        wire, answer = self.tunnel(target)
        assert answer.status == 200, answer
        context = ssl.create_default_context(cadata=trusting or self._inspection.ca)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        wire = Wire(context.wrap_socket(wire.sock, server_hostname=target.partition(":")[0]), target)
        self.callback(wire.close)
        return wire

    def send_call(self, body=None, line="POST /v1/messages?beta=true", headers=None, **fields):
        body = json.dumps({"model": "m", **fields}).encode() if body is None else body
        headers = {"x-api-key": PLACEHOLDER} if headers is None else headers
        head = _head(f"{line} HTTP/1.1", {"host": "localhost", "content-length": len(body), **headers})
        return self.connect(MODEL_SOCKET).send(head + body)

    def call(self, *args, **kwargs):
        wire = self.send_call(*args, **kwargs)
        answer = wire.read()
        wire.close()
        return answer

    def reported(self, kind):
        return [report for report in self.reports if isinstance(report, kind)]

    def _report(self, report):
        if isinstance(report, CertificateWanted):
            self._loop.call_soon(self._server.certificates.add, self._inspection.certificate(report.host))
        {Flowing: self.flows, ModelTraffic: self.model_traffic}.get(type(report), self.reports).append(report)

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(DEADLINE)


def _head(line, headers):
    return "\r\n".join([line, *(f"{name}: {value}" for name, value in headers.items()), "", ""]).encode()


def reply(body=b"", status=200, headers=None):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return _head(f"HTTP/1.1 {status} X", {"content-length": len(body), **(headers or {})}) + body


def message(**usage):
    return {"type": "message", "model": "m", "usage": {"input_tokens": 1000, "output_tokens": 100, **usage}}


def event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


def redactor(secret=KEY):
    made = Redactor()
    made.add_credential(secret)
    return made


def message_reader(request_size=0):
    return MessageReader(request_size, redactor())


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


STREAM_HEAD = _head("HTTP/1.1 200 OK", {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
STREAM_OPENING = event("message_start", message=message(output_tokens=1))
STREAM_START = STREAM_OPENING + event("content_block_start")
STREAM_END = event("message_delta", usage={"output_tokens": 100}) + event("message_stop")


@cache
def authority():
    return trustme.CA()


def server_tls(name):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority().issue_cert(name).configure_cert(context)
    return context


@cache
def client_hello(name):
    """The first bytes that OpenSSL sends to that server name."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    out = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), out, server_hostname=name).do_handshake()
    return out.read()
