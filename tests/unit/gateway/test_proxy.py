import pytest

from ralph_sandbox.gateway import reports, server
from ralph_sandbox.gateway.egress import tunnel
from ralph_sandbox.gateway.egress.rules import Ruling, Verdict
from ralph_sandbox.gateway.names import Target
from ralph_sandbox.gateway.protocol import PROXY_SOCKET, Decision, Traffic
from tests.support.gateway_harness import PUBLIC, chunk, client_hello, reply, until

GET = "GET http://good.test/ HTTP/1.1\r\nHost: good.test\r\n"


def verdicts(gateway):
    return [decision.verdict for decision in gateway.reported(Decision)]


def echo(wire):
    while data := wire.file.read1():
        wire.send(data)


def test_with_no_rules_nothing_is_allowed_or_looked_up(gateway):
    gateway.start()
    _, answer = gateway.tunnel("good.test:443")
    assert answer.status == 403
    assert gateway.network.lookups == gateway.network.dials == []
    assert gateway.reported(Decision) == [Decision("good.test", 443, False, "not_allowed")]


def test_a_refusal_names_the_host_and_the_flag(gateway):
    gateway.start()
    _, tunnelled = gateway.tunnel("good.test:8443")
    assert tunnelled.line.endswith("--allow good.test:8443")
    assert "--allow good.test:80\n" in gateway.connect().send(GET + "\r\n").read().text
    assert gateway.connect().send(GET.replace("GET", "HEAD") + "\r\n").head().status == 403


def test_one_spelling_is_matched_resolved_once_dialled_and_logged(gateway):
    gateway.serve(443, echo)
    gateway.start(allow=["good.test"])
    assert gateway.tunnel("GOOD.Test.:443")[1].status == 200
    assert gateway.network.lookups == ["good.test"]
    assert gateway.network.dials == [(PUBLIC, 443)]
    assert gateway.reported(Decision) == [Decision("good.test", 443, True, "allowed", "good.test")]


def test_a_name_that_could_be_read_two_ways_is_never_looked_up(gateway):
    gateway.start(allow_public=True)
    names = ["a\0.good.test", "a%00.test", "u@good.test", "good..test", "[good.test]", "\xe9.test"]
    for name in [*names, "2130706433", "0x7f.1", "127.1", "0177.0.0.1", "[::1%lo]"]:
        assert gateway.tunnel(f"{name}:443")[1].status == 400, name
    assert gateway.network.lookups == gateway.network.dials == []


@pytest.mark.parametrize(
    ("addresses", "settings", "verdict"),
    [
        (["10.0.0.1"], {}, "private_address"),
        ([PUBLIC, "127.0.0.1"], {}, "private_address"),
        (["64:ff9b::a00:1"], {}, "private_address"),
        (["169.254.0.1"], {"private": ["good.test"]}, "forbidden_address"),
        ([PUBLIC], {"deny": [PUBLIC]}, "denied"),
    ],
)
def test_an_allowed_name_that_resolves_inward_is_not_dialled(gateway, addresses, settings, verdict):
    gateway.network.names["good.test"] = addresses
    gateway.start(allow=["good.test"], **settings)
    assert gateway.tunnel("good.test:443")[1].status == 403
    assert (gateway.network.dials, verdicts(gateway)) == ([], [verdict])


def test_a_host_listed_as_private_is_reached(gateway):
    gateway.network.names["good.test"] = ["10.0.0.1"]
    gateway.serve(443, echo)
    gateway.start(allow=["good.test"], private=["good.test"])
    assert gateway.tunnel("good.test:443")[1].status == 200


def test_an_unreachable_host_is_not_counted_as_denied(gateway):
    gateway.start(allow=["good.test", "gone.test"])
    assert [gateway.tunnel(f"{host}.test:443")[1].status for host in ("good", "gone")] == [502, 502]
    assert [(d.allowed, d.verdict) for d in gateway.reported(Decision)] == [(True, "unreachable")] * 2


def test_the_models_host_is_closed_whatever_the_rules_say(gateway):
    hosts = ["api.anthropic.com:443", "model.test:8000"]
    gateway.start(allow=hosts, private=["model.test"])
    assert [gateway.tunnel(host)[1].status for host in hosts] == [403, 403]
    assert (gateway.network.lookups, verdicts(gateway)) == ([], ["model_host"] * 2)


@pytest.mark.parametrize(
    ("port", "opening", "verdict"),
    [
        (443, client_hello("other.test"), "name_mismatch"),
        (8443, client_hello("other.test"), "name_mismatch"),
        (443, client_hello(None), "name_mismatch"),
        (443, b"GET / HTTP/1.1\r\nHost: other.test\r\n\r\n", "malformed"),
    ],
    ids=["another name", "on another port", "no name", "not TLS"],
)
def test_a_tunnel_sends_nothing_unless_the_tls_name_is_its_target(gateway, port, opening, verdict):
    received = []
    gateway.serve(port, lambda wire: received.append(wire.rest()))
    gateway.start(allow=[f"good.test:{port}"])
    wire, _ = gateway.tunnel(f"good.test:{port}")
    assert wire.send(opening).rest() == tunnel.ACCESS_DENIED
    until(lambda: received)
    assert (received, verdicts(gateway)) == ([b""], ["allowed", verdict])


def test_bytes_sent_with_the_connect_are_carried_and_all_are_counted(gateway):
    gateway.serve(443, echo)
    gateway.start(allow=["good.test"])
    data = client_hello("good.test") + b"more"
    wire, _ = gateway.tunnel("good.test:443", early=data[:20])
    wire.send(data[20:]).sock.shutdown(1)
    assert wire.rest() == data
    gateway.end_turn()
    assert gateway.reported(Traffic) == [Traffic("good.test", 443, len(data), len(data))]


def test_a_named_port_carries_a_protocol_whose_server_speaks_first(gateway):
    gateway.serve(22, lambda wire: echo(wire.send("SSH-2.0\n")))
    gateway.start(allow=["good.test:22"])
    wire, _ = gateway.tunnel("good.test:22")
    assert wire.file.readline() == b"SSH-2.0\n"
    assert wire.send("hello\n").file.readline() == b"hello\n"


def test_plain_requests_share_a_connection_and_lose_their_proxy_headers(gateway):
    gateway.serve_http(80, reply(b"hi"))
    gateway.start(allow=["good.test:80"])
    wire = gateway.connect().send(GET + "Proxy-Authorization: x\r\n\r\n")
    wire.send("PUT http://good.test/a%2fb?c=.. HTTP/1.1\r\nHost: good.test\r\n")
    wire.send(b"Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n")
    assert (wire.read().text, wire.read().status) == ("hi", 100)
    assert wire.send(chunk(b"up") + chunk(b"")).read().text == "hi"
    first, second = gateway.requests
    assert first.headers.items() == [("Host", "good.test")]
    assert (second.line, second.body) == ("PUT /a%2fb?c=.. HTTP/1.1", b"up")
    assert len(gateway.network.dials) == 1


@pytest.mark.parametrize("second", ["http://other.test/", "http://good.test/"])
def test_every_plain_request_on_a_connection_is_checked(gateway, second):
    gateway.serve_http(80, reply())
    gateway.start(allow=["good.test:80"])
    wire = gateway.connect().send(f"{GET}\r\nGET {second} HTTP/1.1\r\nHost: other.test\r\n\r\n")
    assert [wire.read().status, wire.read().status] == [200, 403]
    assert len(gateway.requests) == 1


def test_plain_requests_inside_a_tunnel_to_port_80_are_checked_too(gateway):
    gateway.serve_http(80, reply())
    gateway.start(allow=["good.test:80"])
    wire, _ = gateway.tunnel("good.test:80")
    assert wire.send("GET / HTTP/1.1\r\nHost: good.test\r\n\r\n").read().status == 200
    assert wire.send("GET / HTTP/1.1\r\nHost: other.test\r\n\r\n").read().status == 403
    assert len(gateway.requests) == 1


@pytest.mark.parametrize(
    "head",
    [
        GET + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n",
        GET + "Upgrade: websocket\r\nConnection: Upgrade\r\n",
        GET + "Host: other.test\r\n",
        GET.replace("test/", "test/a/../b"),
        GET.replace("test/", "test/a/%2E%2e%2fb"),
        GET.replace("http:", "https:"),
        GET.replace("http://good.test", ""),
    ],
    ids=["two framings", "upgrade", "two hosts", "dots", "encoded dots", "https URL", "no URL"],
)
def test_confusing_requests_are_refused_before_any_dial(gateway, head):
    gateway.start(allow=["good.test:80", "good.test"])
    assert gateway.connect().send(head + "\r\n").read().status == 400
    assert (gateway.network.dials, verdicts(gateway)) == ([], ["malformed"])


def test_endless_headers_are_refused(gateway):
    gateway.start()
    assert gateway.connect().send(GET + "X: " + "x" * 200_000).read().status == 431


def test_connections_past_the_cap_are_told_so(gateway, monkeypatch):
    monkeypatch.setitem(server.MAX_CONNECTIONS, PROXY_SOCKET, 2)
    gateway.serve(443, echo)
    gateway.start(allow=["good.test"])
    assert [gateway.tunnel("good.test:443")[1].status for _ in range(2)] == [200, 200]
    answer = gateway.connect().read()
    assert answer.status == 503
    assert "more than 2 connections" in answer.text


def test_a_silent_tunnel_is_closed(gateway, monkeypatch):
    monkeypatch.setattr(tunnel, "SILENCE", 0.01)
    gateway.serve(443, echo)
    gateway.start(allow=["good.test"])
    assert gateway.tunnel("good.test:443")[0].rest() == b""


def test_the_end_of_a_turn_cuts_its_tunnels_and_serves_no_more(gateway):
    gateway.serve(443, echo)
    gateway.start(allow=["good.test"])
    wire, _ = gateway.tunnel("good.test:443")
    gateway.end_turn()
    assert wire.rest() == gateway.connect().rest() == b""


def test_a_flood_takes_few_reports_keeps_exact_counts_and_hides_no_allowed_host():
    lines = []
    reporter = reports.Reporter(lines.append)
    for number in range(3000):
        reporter.decision(Target(f"h{number}.test"), Ruling(Verdict.NOT_ALLOWED))
        reporter.traffic(Target("good.test"), 1, 2)
    reporter.decision(Target("good.test"), Ruling(Verdict.ALLOWED))
    reporter.finish()
    decisions = [line for line in lines if isinstance(line, Decision)]
    assert len(lines) < reports.MAX_TARGETS + 40
    assert sum(decision.count for decision in decisions if not decision.allowed) == 3000
    assert [decision.host for decision in decisions if decision.allowed] == ["good.test"]
    assert sum(line.received for line in lines if isinstance(line, Traffic)) == 6000
