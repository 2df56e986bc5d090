"""Logins, by what reached each host and what came back to the sandbox."""

import base64
import gzip
import json
import zlib
from urllib.parse import quote

import pytest

from ralph_sandbox.config.logins import Login
from ralph_sandbox.gateway.protocol import Unauthorized
from tests.support.gateway_harness import authority, chunk, reply, server_tls

SECRET = "canary/token+0123456789"
BEARER = Login("good.test", "a test", SECRET)
BASIC = Login("good.test", "a test", SECRET, "me")
CA = authority().cert_pem.bytes().decode()


@pytest.fixture
def gateway(gateway):
    hosts = ["good.test", "good.test:80", "good.test:8443", "other.test:8443", "host.ralph.internal:4873"]
    gateway.network.names["host.ralph.internal"] = ["127.0.0.1"]
    gateway.start(allow=hosts, private=hosts[-1:], extra_ca=CA)
    return gateway


def fetch(gateway, answer, login=BEARER, headers=None):
    gateway.serve_http(443, answer, server_tls("good.test"))
    gateway.inspect(logins=[login])
    return gateway.tls("good.test").ask("GET /", headers)


@pytest.mark.parametrize(
    ("login", "sent"), [(BEARER, f"Bearer {SECRET}"), (BASIC, "Basic bWU6Y2FuYXJ5L3Rva2VuKzAxMjM0NTY3ODk=")]
)
def test_the_login_replaces_the_clients_own_and_unknown_headers_are_left_out(gateway, login, sent):
    own = {"Authorization": "Bearer theirs", "Cookie": "a=b", "Sudo": "root", "Range": "bytes=0-3"}
    fetch(gateway, reply(), login, {**own, "Accept": "*/*", "Accept-Encoding": "br, gzip"})
    assert gateway.requests[0].headers.items() == [
        ("Host", "good.test"),
        ("Accept", "*/*"),
        ("Accept-Encoding", "gzip"),
        ("Authorization", sent),
    ]


def test_a_host_with_a_login_is_read_only_on_every_port(gateway):
    fetch(gateway, reply())
    gateway.serve_http(8443, reply(), server_tls("good.test"))
    assert [gateway.tls(host).ask("PUT /x").status for host in ("good.test", "good.test:8443")] == [403, 403]
    assert len(gateway.requests) == 1


def test_it_goes_to_no_other_host_or_port_and_a_redirect_is_not_followed(gateway):
    moved = fetch(gateway, reply(status=302, headers={"location": "https://other.test:8443/file"}))
    assert (moved.status, len(gateway.network.dials)) == (302, 1)
    gateway.inspect(read_only=True, logins=[BEARER])
    gateway.serve_http(80, reply())
    assert gateway.connect().ask("GET http://good.test/").status == 200
    for name in ("other.test", "good.test"):
        gateway.serve_http(8443, reply(), server_tls(name))
        assert gateway.tls(f"{name}:8443").ask("GET /file").status == 200
    assert [request.headers["authorization"] for request in gateway.requests[1:]] == [None] * 3


def test_a_login_opens_no_host(gateway):
    gateway.inspect(logins=[Login("other.test", "a test", SECRET)])
    assert (gateway.tunnel("other.test:443")[1].status, gateway.network.dials) == (403, [])


@pytest.mark.parametrize("tunnelled", [False, True])
def test_it_is_not_sent_over_plain_http(gateway, tunnelled):
    gateway.serve_http(8443, reply())
    gateway.inspect(logins=[Login("good.test:8443", "a test", SECRET)])
    wire = gateway.tunnel("good.test:8443")[0] if tunnelled else gateway.connect()
    answer = wire.ask("GET /" if tunnelled else "GET http://good.test:8443/")
    assert (answer.status, gateway.requests) == (403, [])
    assert "never sent over plain HTTP" in answer.text


def test_a_mirror_on_loopback_gets_it_over_plain_http_under_its_own_name(gateway):
    gateway.serve_http(4873, reply())
    gateway.inspect(logins=[Login("host.ralph.internal:4873", "a test", SECRET)])
    wire, _ = gateway.tunnel("host.ralph.internal:4873")
    assert [wire.ask("GET /", {"Host": host}).status for host in ("localhost:4873", "localhost:1")] == [
        200,
        403,
    ]
    (headers,) = (request.headers for request in gateway.requests)
    assert (headers["host"], headers["authorization"]) == ("localhost:4873", f"Bearer {SECRET}")


def test_of_several_on_one_host_the_one_with_the_longest_path_is_sent(gateway):
    gateway.serve_http(443, reply(), server_tls("good.test"))
    gateway.inspect(logins=[Login("good.test", "", path[-2], path=path) for path in ("/a/", "/b/", "/b/c/")])
    for url in ("/b/x", "/b/c/x", "/b/cd", "/files/x"):
        gateway.tls("good.test").ask(f"GET {url}")
    assert "".join(request.headers["authorization"][-1] for request in gateway.requests) == "bcba"


@pytest.mark.parametrize("login", [BEARER, BASIC], ids=["bearer", "basic"])
def test_it_is_masked_in_every_part_of_a_reply(gateway, login):
    sent = login.authorization.split()[1]
    quotes = [SECRET, sent, quote(SECRET, safe=""), json.dumps(SECRET).replace("/", "\\/")]
    quotes += [quote(SECRET), quote(SECRET, safe="").lower()]
    quotes += [base64.b64encode(f"{lead}{SECRET}".encode()).decode() for lead in ("", "a", "ab")]
    headers = {"location": f"https://other.test/?t={quotes[2]}", "x-echo": sent, "set-cookie": "session=1"}
    answer = reply(" ".join(quotes).encode(), 302, headers).replace(b"302 X", f"302 {SECRET}".encode())
    got = fetch(gateway, answer, login)
    assert (got.line, got.headers["set-cookie"]) == ("HTTP/1.1 302 " + "*" * len(SECRET), None)
    assert (got.headers["x-echo"].strip("*"), got.headers["location"].strip("*")) == (
        "",
        "https://other.test/?t=",
    )
    assert [len(word.replace("*", "")) <= 8 for word in got.text.split()] == [True] * len(quotes)


@pytest.mark.parametrize(
    ("encoding", "encode"),
    [
        ("identity", bytes),
        ("gzip", gzip.compress),
        ("GZIP", lambda data: gzip.compress(data[:12]) + gzip.compress(data[12:])),
        ("deflate", zlib.compress),
    ],
)
def test_it_is_masked_when_compressed_and_split_into_single_bytes(gateway, encoding, encode):
    head = f"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Encoding: {encoding}\r\n\r\n".encode()
    chunks = b"".join(chunk(bytes([byte])) for byte in encode(f"Hello {SECRET}!".encode()))
    got = fetch(gateway, head + chunks + f"0\r\nX-Trailer: {SECRET}\r\n\r\n".encode())
    assert (got.text, got.headers.get("content-encoding", "identity")) == (f"Hello {'*' * 23}!", "identity")


@pytest.mark.parametrize("encoding", ["br", "gzip, gzip"])
def test_a_reply_that_cannot_be_searched_is_not_passed_on(gateway, encoding):
    got = fetch(gateway, reply(gzip.compress(b"opaque"), headers={"content-encoding": encoding}))
    assert (got.status, "encoding that was not asked for" in got.text) == (502, True)


def test_a_401_is_reported_once_a_turn_and_no_report_holds_the_secret(gateway):
    for _ in range(2):
        fetch(gateway, reply(SECRET.encode(), 401))
    assert fetch(gateway, f"{SECRET}\r\n\r\n".encode()).status == 502
    gateway.end_turn()
    assert gateway.reported(Unauthorized) == [Unauthorized("good.test", 443)]
    assert "canary" not in repr(gateway.reports)
