"""Inspected hosts, by what reached them. The sandbox's end of each connection is real TLS."""

import gzip
import ssl

import pytest
import trustme

from ralph_sandbox.gateway.egress import git_fetch, proxy, tls
from ralph_sandbox.gateway.protocol import CertificateWanted, Decision
from tests.support.gateway_harness import PUBLIC, authority, client_hello, reply, server_tls, until

OID = "a" * 40
FETCH = f"0012command=fetch\n00010032want {OID}\n0009done\n0000".encode()
FETCH_TYPE = {"Content-Type": "application/x-git-upload-pack-request"}


@pytest.fixture
def gateway(gateway):
    gateway.serve_http(443, reply(b"hello"), server_tls("good.test"))
    gateway.serve_http(80, reply(b"hello"))
    gateway.start(allow=["good.test", "good.test:80", "good.test:22", "other.test"], extra_ca=ca())
    gateway.inspect(read_only=True)
    return gateway


def ca():
    return authority().cert_pem.bytes().decode()


def refusals(gateway):
    return [(each.verdict, each.detail) for each in gateway.reported(Decision) if not each.allowed]


def test_reads_share_one_connection_and_keep_their_headers(gateway):
    wire = gateway.tls("good.test")
    assert wire.ask("GET /a?b=c", {"X-Api-Key": "mine", "Range": "bytes=0-"}).body == b"hello"
    assert wire.ask("GET /@scope%2fname", {"Content-Length": 0}).body == b"hello"
    assert [request.line for request in gateway.requests] == [
        "GET /a?b=c HTTP/1.1",
        "GET /@scope%2fname HTTP/1.1",
    ]
    assert dict(gateway.requests[0].headers) == {
        "Host": "good.test",
        "X-Api-Key": "mine",
        "Range": "bytes=0-",
    }
    assert len(gateway.network.dials) == 1


@pytest.mark.parametrize("secure", [True, False], ids=["https", "http"])
@pytest.mark.parametrize(
    ("line", "headers", "body", "reason"),
    [
        *(
            (f"{verb} /x", {}, b"", "not a GET")
            for verb in ("POST", "PUT", "PATCH", "DELETE", "TRACE", "get")
        ),
        ("GET /x", {}, b"data", "has a body"),
        ("GET /x", {"Transfer-Encoding": "chunked"}, b"", "has a body"),
        ("GET /x", {"X-HTTP-Method-Override": "PUT"}, b"", "has the header"),
        ("GET /x", {"X_HTTP_METHOD": "PUT"}, b"", "has the header"),
        ("GET /x", {"X-Forwarded-Host": "other.test"}, b"", "has the header"),
        ("GET /x", {"X-Original-URL": "/y"}, b"", "has the header"),
        ("GET /x?a=1;%5Fmethod=delete", {}, b"", "another method"),
        ("GET /x?" + "a" * 4096, {}, b"", "URL is longer"),
        ("GET /x", {f"X-{n}": "a" * 100 for n in range(90)}, b"", "headers are larger"),
        ("GET /x.git/info/refs?service=git-receive%2Dpack", {}, b"", "git push"),
        ("POST /x.git/git-receive-pack", FETCH_TYPE, FETCH, "not a GET"),
        *(
            (f"POST /upload{cut}/git-upload-pack", FETCH_TYPE, FETCH, "not a GET")
            for cut in ("%23", ";", "%3F")
        ),
        ("POST /upload?/git-upload-pack", FETCH_TYPE, FETCH, "not a GET"),
        ("POST /x.git/git-upload-pack", {"Content-Type": "text/plain"}, FETCH, "not a GET"),
        ("POST /x.git/git-upload-pack", FETCH_TYPE, FETCH + b"our code", "not a git fetch"),
        ("POST /x.git/git-upload-pack", FETCH_TYPE, b"0000" * git_fetch.MAX_BODY, "larger than"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_anything_but_a_read_is_refused_and_recorded(gateway, secure, line, headers, body, reason):
    wire = gateway.tls("good.test") if secure else gateway.connect()
    assert wire.ask("GET /" if secure else "GET http://good.test/").status == 200
    answer = wire.ask(line if secure else line.replace(" ", " http://good.test"), headers, body)
    assert (answer.status, len(gateway.requests)) == (403, 1)
    ((verdict, detail),) = refusals(gateway)
    assert (verdict, detail.partition(" (")[0]) == ("read_only", line.partition("?")[0])
    assert reason in detail
    assert detail in answer.text


def test_a_compressed_fetch_arrives_plain_so_that_gzips_own_fields_carry_nothing(gateway):
    packed = gzip.compress(FETCH)
    named = packed[:3] + b"\x08" + packed[4:10] + b"our code\0" + packed[10:]
    headers = {**FETCH_TYPE, "Content-Encoding": "gzip"}
    assert gateway.tls("good.test").ask("POST /x.git/git-upload-pack", headers, named).status == 200
    assert (gateway.requests[0].body, gateway.requests[0].headers["content-encoding"]) == (FETCH, None)


@pytest.mark.parametrize(
    ("line", "headers", "verdict"),
    [
        ("GET /", {"Host": "other.test"}, "name_mismatch"),
        ("GET /", {"Host": "localhost"}, "name_mismatch"),
        ("GET https://other.test/", {}, "malformed"),
        ("CONNECT other.test:443", {}, "malformed"),
        ("GET /", {"Upgrade": "websocket", "Connection": "upgrade"}, "malformed"),
        ("GET /", {"Content-Length": 1, "Transfer-Encoding": "chunked"}, "malformed"),
        ("GET /a/%2e%2e/b", {}, "malformed"),
    ],
)
def test_inside_tls_nothing_leads_to_another_host_or_protocol(gateway, line, headers, verdict):
    assert gateway.tls("good.test").ask(line, headers).status in (400, 403)
    refusal = gateway.reported(Decision)[-1]
    assert (refusal.host, refusal.verdict, gateway.requests) == ("good.test", verdict, [])


def test_a_hello_for_another_name_gets_no_certificate(gateway):
    wire, _ = gateway.tunnel("good.test:443", client_hello("other.test"))
    wire.rest()
    assert (refusals(gateway), gateway.reported(CertificateWanted)) == ([("name_mismatch", "other.test")], [])


@pytest.mark.parametrize("opening", [b"SSH-2.0-OpenSSH_9.2\r\n", b""], ids=["ssh", "waits for the server"])
def test_a_tunnel_that_is_not_http_carries_nothing_either_way(gateway, monkeypatch, opening):
    monkeypatch.setattr(proxy, "OPENING_TIMEOUT", 60 if opening else 0.05)
    arrived = []
    gateway.serve(22, lambda wire: arrived.append(wire.send(b"SSH-2.0-server\r\n").rest()))
    wire, _ = gateway.tunnel("good.test:22", opening)
    assert b"SSH" not in wire.rest()
    until(lambda: arrived, "the host's connection to end")
    assert (arrived, refusals(gateway)) == ([b""], [("read_only", "a connection that is not HTTP or HTTPS")])


@pytest.mark.parametrize("fault", ["another name", "another authority"])
def test_the_hosts_certificate_is_verified(gateway, fault):
    context = server_tls("other.test")
    if fault == "another authority":
        trustme.CA().issue_cert("good.test").configure_cert(context)
    gateway.serve_http(443, reply(b"hello"), context)
    answer = gateway.tls("good.test").ask("GET /")
    assert (answer.status, gateway.requests) == (502, [])
    assert "its certificate was refused" in answer.text


def test_a_reply_that_was_slipped_in_before_the_hosts_handshake_is_not_believed(gateway):
    sent = []

    def impostor(wire):
        sent.append(wire.send(reply(b"forged")))
        with server_tls("good.test").wrap_socket(wire.sock, server_side=True) as secured:
            secured.recv(1)

    gateway.serve(443, impostor)
    wire = gateway.tls("good.test")
    until(lambda: sent, "the forged reply")
    assert wire.ask("GET /").status == 502


def test_a_connection_that_the_host_closed_is_made_again_with_tls(gateway):
    answer = reply(b"hello", headers={"connection": "close"})
    gateway.serve_http(443, lambda wire: wire.send(answer) and "hang up", server_tls("good.test"))
    wire = gateway.tls("good.test")
    assert [wire.ask("GET /").body for _ in range(2)] == [b"hello"] * 2


def test_a_reply_that_breaks_off_does_not_look_whole(gateway):
    cut = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n"
    gateway.serve_http(443, lambda wire: wire.send(cut) and "hang up", server_tls("good.test"))
    wire = gateway.tls("good.test").send("GET / HTTP/1.1\r\nHost: good.test\r\n\r\n")
    assert wire.rest().endswith(b"5\r\nhello\r\n")


def test_a_program_that_refuses_the_runs_ca_is_told_what_to_trust(gateway):
    with pytest.raises(ssl.SSLCertVerificationError):
        gateway.tls("good.test", trusting=ca())
    assert until(lambda: refusals(gateway), "a refusal")[0][0] == "untrusted_ca"


def test_a_host_that_no_rule_allows_is_refused_for_that_and_never_looked_up(gateway):
    assert (
        "--allow other.test:80"
        in gateway.connect().ask("PUT http://other.test/", {"Host": "other.test"}).text
    )
    assert gateway.network.lookups == []


def test_a_narrowed_host_serves_only_what_every_list_allows_and_others_stay_tunnels(gateway):
    gateway.inspect(paths=["good.test /team /docs", "*.test /team/app /rival"])
    urls = ("/team/app", "/team/app.git/info/refs", "/team/application", "/docs", "/rival", "/x?/team/app")
    statuses = [gateway.tls("good.test").ask(f"GET {url}", {"X-Route": "/rival"}).status for url in urls]
    assert statuses == [200, 200, 403, 403, 403, 403]
    assert [dict(request.headers) for request in gateway.requests] == [{"Host": "good.test"}] * 2
    assert refusals(gateway)[0] == (
        "outside_paths",
        "GET /team/application (it is not under /team/app or /rival)",
    )
    assert gateway.tls("good.test").ask("PUT /team/app").status == 403

    gateway.inspect(paths=["other.test /team"])
    assert gateway.tls("good.test", trusting=ca()).ask("PUT /x", body=b"data").status == 200


def test_certificates_are_asked_for_once_and_only_so_many_are_kept(gateway, monkeypatch):
    monkeypatch.setattr(tls, "MAX_CERTIFICATES", 2)
    gateway.start(allow=["*.cdn.test"])
    gateway.inspect(read_only=True)
    for label in "aabca":
        gateway.network.names[f"{label}.cdn.test"] = [PUBLIC]
        gateway.tls(f"{label}.cdn.test")
    assert "".join(wanted.host[0] for wanted in gateway.reported(CertificateWanted)) == "abca"
