"""Stand-ins on loopback for the clouds and for their token issuers.

botocore verifies each signature, and the issuer's tokens really expire. The model behind them is scripted.
"""

import base64
import http.client
import json
import re
import secrets
import ssl
import struct
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit
from zlib import crc32

import trustme
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

REGION, PROJECT = "eu-west-1", "my-project"
CLOUDS = ("foundry", "mantle", "bedrock", "vertex")
# Each is the same model, and the factor on its listed price in `REGION`.
MODELS = {
    "foundry": ("claude-opus-5-5", 1),
    "mantle": ("anthropic.claude-opus-5-5", 1.1),
    "bedrock": ("eu.anthropic.claude-opus-5-5", 1.1),
    "vertex": ("claude-opus-5-5", 1.1),
}
_PREFIXES = {"foundry": "/anthropic", "mantle": "/anthropic", "bedrock": "", "vertex": "/v1"}
_AWS_ERRORS = {400: "Validation", 403: "AccessDenied", 404: "ResourceNotFound", 429: "Throttling"}


def frame(payload, kind="chunk"):
    """One frame of an AWS event stream: an event, or an exception of that kind."""
    message_type = "event" if kind == "chunk" else "exception"
    fields = {
        f":{message_type}-type": kind,
        ":content-type": "application/json",
        ":message-type": message_type,
    }
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    start = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    data = start + struct.pack(">I", crc32(start)) + headers + payload
    return data + struct.pack(">I", crc32(data))


def as_frames(events):
    """The events of a server-sent stream, as Bedrock sends them."""
    lines = (line[5:].strip() for line in events.splitlines() if line.startswith(b"data:"))
    return b"".join(
        frame(b'{"message": "Too many tokens."}', "throttlingException")
        if json.loads(line)["type"] == "error"
        else frame(json.dumps({"bytes": base64.b64encode(line).decode(), "p": "abcdef"}).encode())
        for line in lines
    )


def signature_holds(path, headers, body, secret, service, region=REGION):
    """Whether botocore arrives at the same signature."""
    given = re.fullmatch(
        r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)",
        headers["authorization"],
    )
    signed = {name: headers[name] for name in given[3].split(";")}
    request = AWSRequest("POST", f"http://{headers['host']}{path}", signed, body)
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials(given[1], secret), service, region)
    expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    age = time.time() - datetime.strptime(headers["x-amz-date"], "%Y%m%dT%H%M%S%z").timestamp()
    needed = {"host", *(name.lower() for name in headers if name.lower().startswith("x-amz-"))}
    in_scope = given[2] == signer.credential_scope(request)
    return given[4] == expected and in_scope and abs(age) < 300 and needed <= signed.keys()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        with suppress(ConnectionError):
            self.server.answer(self, self.rfile.read(int(self.headers["content-length"])))

    def send(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"content-type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_header("content-length", len(data))
        self.end_headers()
        self.wfile.write(data)


class _Served(ExitStack):
    def _serve(self, tls=None):
        server = self.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Handler))
        server.answer = self._answer
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.callback(server.shutdown)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"


@dataclass
class Token:
    value: str  # a bearer token, or the session token of AWS keys
    secret_key: str
    expires: float


class Issuer(_Served):
    """AWS's STS, Google's token endpoint and Microsoft Entra. `status` makes it fail."""

    def __init__(self, folder, lifetime=3600):
        super().__init__()
        self.lifetime, self.status, self.tokens, self._folder = lifetime, 200, [], folder
        authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        self._ca = self._file("ca.pem", authority.cert_pem.bytes().decode())
        self._private_key = trustme.CA(key_type=trustme.KeyType.RSA).private_key_pem.bytes().decode()
        self._serve(tls)

    def variables(self, api):
        """One explicit dummy login, so that the library has nothing to search for."""
        identity = self._file("identity", "a-dummy-identity")
        if api == "foundry":
            return {
                "AZURE_TOKEN_CREDENTIALS": "WorkloadIdentityCredential",
                "AZURE_AUTHORITY_HOST": self.url,
                "AZURE_TENANT_ID": "tenant",
                "AZURE_CLIENT_ID": "client",
                "AZURE_FEDERATED_TOKEN_FILE": identity,
                "REQUESTS_CA_BUNDLE": self._ca,
            }
        if api == "vertex":
            account = {
                "type": "service_account",
                "project_id": PROJECT,
                "client_email": "ralph@example.test",
                "private_key": self._private_key,
                "token_uri": f"{self.url}/token",
            }
            file = self._file("account.json", json.dumps(account))
            return {"GOOGLE_APPLICATION_CREDENTIALS": file, "REQUESTS_CA_BUNDLE": self._ca}
        role = f"role_arn = arn:aws:iam::123456789012:role/ralph\nweb_identity_token_file = {identity}"
        return {
            "AWS_PROFILE": "night",
            "AWS_CONFIG_FILE": self._file("aws", f"[profile night]\nregion = {REGION}\n{role}\n"),
            "AWS_ENDPOINT_URL_STS": self.url,
            "AWS_CA_BUNDLE": self._ca,
            "AWS_MAX_ATTEMPTS": "1",
        }

    def revoke(self):
        for token in self.tokens:
            token.expires = 0

    def current(self, value):
        return next(
            (each for each in self.tokens if each.value == value and time.time() < each.expires), None
        )

    def _file(self, name, text):
        (self._folder / name).write_text(text)
        return str(self._folder / name)

    def _answer(self, handler, body):
        for_aws = b"Action=AssumeRole" in body
        if self.status != 200:
            name = "invalid_grant" if self.status < 500 else "temporarily_unavailable"
            xml = f"<ErrorResponse><Error><Code>{name}</Code><Message>No.</Message></Error></ErrorResponse>"
            return handler.send(
                self.status, xml.encode() if for_aws else {"error": name, "error_description": name}
            )
        token = Token(*(f"canary/{secrets.token_hex(16)}" for _ in range(2)), time.time() + self.lifetime)
        self.tokens.append(token)
        if not for_aws:
            return handler.send(200, {"access_token": token.value, "expires_in": self.lifetime})
        keys = {
            "AccessKeyId": "ASIADUMMY",
            "SecretAccessKey": token.secret_key,
            "SessionToken": token.value,
            "Expiration": datetime.fromtimestamp(token.expires, UTC).isoformat(),
        }
        xml = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
        for tag in ("Credentials", "AssumeRoleWithWebIdentityResult", "AssumeRoleWithWebIdentityResponse"):
            xml = f"<{tag}>{xml}</{tag}>"
        return handler.send(200, xml.encode(), {"content-type": "text/xml"})


@dataclass
class CloudCall:
    path: str
    headers: http.client.HTTPMessage
    body: dict
    token: str
    accepted: bool


class ScriptedCloud(_Served):
    """One cloud's routes, logins, errors and stream format, in front of a `ScriptedModel`."""

    def __init__(self, api, model, issuer):
        super().__init__()
        self.api, self.model, self.issuer, self.calls = api, model, issuer, []
        self.key = f"canary-{api}-{secrets.token_hex(8)}"  # a plain key, which never expires
        self._serve()

    @property
    def variables(self):
        """What its user exports, apart from a login."""
        name, url = self.api.upper(), self.url + _PREFIXES[self.api]
        own = (
            {"ANTHROPIC_VERTEX_PROJECT_ID": PROJECT, "CLOUD_ML_REGION": REGION}
            if self.api == "vertex"
            else {}
        )
        address = f"ANTHROPIC_{'BEDROCK_MANTLE' if self.api == 'mantle' else name}_BASE_URL"
        return {f"CLAUDE_CODE_USE_{name}": "1", address: url, **own}

    def _answer(self, handler, data):
        headers, body = handler.headers, json.loads(data)
        bearer = (headers["authorization"] or "").removeprefix("Bearer ")
        offered = headers["x-amz-security-token"] or headers["x-api-key"] or bearer
        token = self.issuer.current(offered)
        accepted = bool(token) or offered == self.key
        if token and self.api in ("bedrock", "mantle"):
            service = "bedrock" if self.api == "bedrock" else "bedrock-mantle"
            accepted = signature_holds(handler.path, headers, data, token.secret_key, service)
        self.calls.append(CloudCall(handler.path, headers, body, offered, accepted))
        if not accepted:
            return self._fail(handler, 401, f"The token {offered} has expired or is not valid.")
        if not (found := self._as_messages_api(handler.path.removeprefix(_PREFIXES[self.api]), body)):
            return self._fail(handler, 404, "There is no such route, or the body does not suit it.")
        return self._relay(handler, *found)

    def _as_messages_api(self, path, body):
        if self.api in ("foundry", "mantle"):
            return path, body
        models = f"/projects/{PROJECT}/locations/{REGION}/publishers/anthropic/models/"
        if path == f"{models}count-tokens:rawPredict":
            return "/v1/messages/count_tokens", body
        call = re.fullmatch(
            rf"{models}(.+):(streamRawPredict|rawPredict)"
            if self.api == "vertex"
            else r"/model/([^/]+)/(invoke-with-response-stream|invoke)",
            path,
        )
        if not call or "model" in body or not body["anthropic_version"].startswith(self.api):
            return None
        return "/v1/messages", {**body, "model": unquote(call[1]), "stream": "stream" in call[2]}

    def _relay(self, handler, path, body):
        with ExitStack() as stack:
            connection = http.client.HTTPConnection(urlsplit(self.model.url).netloc)
            stack.callback(connection.close)
            connection.request("POST", path, json.dumps(body), {"x-api-key": self.model.key})
            reply = connection.getresponse()
            if reply.status != 200:
                return self._fail(handler, reply.status, json.load(reply)["error"]["message"])
            if not body.get("stream"):
                return handler.send(200, reply.read())
            framed = self.api == "bedrock"
            handler.send_response(200)
            handler.send_header(
                "content-type", "application/vnd.amazon.eventstream" if framed else "text/event-stream"
            )
            handler.send_header("transfer-encoding", "chunked")
            handler.end_headers()
            for line in reply:
                if data := as_frames(line) if framed else line:
                    handler.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            return handler.wfile.write(b"0\r\n\r\n")

    def _fail(self, handler, status, message):
        if self.api == "vertex":
            handler.send(status, [{"error": {"code": status, "message": message, "status": "FAILED"}}])
        elif self.api == "foundry":
            handler.send(status, {"error": {"code": str(status), "message": message}})
        else:
            name = "ExpiredToken" if status == 401 else _AWS_ERRORS.get(status, "InternalServer")
            headers = {"x-amzn-ErrorType": f"{name}Exception:http://internal.test/"}
            handler.send(403 if status == 401 else status, {"message": message}, headers)
