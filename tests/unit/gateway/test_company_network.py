import base64
import select
import socket
from contextlib import suppress

import pytest

from ralph_sandbox.config.logins import Login
from ralph_sandbox.gateway.names import Target, bypasses
from ralph_sandbox.gateway.protocol import ModelFailure
from tests.support.gateway_harness import PUBLIC, authority, client_hello, message, reply, server_tls

PROXY = "http://me:p%40ss@proxy.test:3128"
LOGIN = "Basic " + base64.b64encode(b"me:p@ss").decode()


@pytest.fixture
def extra_ca():
    return "# Zertifikat für Tests\n" + authority().cert_pem.bytes().decode()


def serve_proxy(gateway, tls=None):
    """A company's proxy on a private address. Returns the requests that it gets."""
    asked = []

    def handler(wire):
        if (request := wire.read()) is None:
            return
        asked.append(request)
        method, target, _ = request.line.split()
        if request.headers["proxy-authorization"] != LOGIN:
            wire.send(reply(status=407))
        elif method != "CONNECT":
            wire.send(reply(message()))
        else:
            port = gateway.network.ports[Target.parse(target).port]
            with socket.create_connection(("127.0.0.1", port)) as host, suppress(OSError):
                wire.send("HTTP/1.1 200 OK\r\n\r\n")
                other = {host: wire.sock, wire.sock: host}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                    other[ready].sendall(data)

    gateway.network.names["proxy.test"] = ["10.0.0.8"]
    gateway.serve(3128, handler, tls)
    return asked


@pytest.mark.usefixtures("no_holding")
def test_an_upstream_is_trusted_only_with_its_ca_and_its_own_name(gateway, extra_ca):
    gateway.serve_http(443, reply(message()), server_tls("model.test"))
    gateway.start("https://model.test")
    assert gateway.call().status == 502
    gateway.start("https://other.test", extra_ca=extra_ca)
    assert gateway.call().status == 502
    assert ["CERTIFICATE_VERIFY_FAILED" in failure.message for failure in gateway.reported(ModelFailure)] == [
        True
    ] * 2
    assert gateway.requests == []
    gateway.start("https://model.test", extra_ca=extra_ca)
    assert gateway.call().status == 200


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_model_calls_go_through_the_proxy(gateway, extra_ca, scheme):
    asked = serve_proxy(gateway, server_tls("proxy.test") if scheme == "https" else None)
    gateway.serve_http(443, reply(message()), server_tls("model.test"))
    gateway.start("https://model.test", proxy=PROXY.replace("http", scheme), extra_ca=extra_ca)
    assert gateway.call().status == 200
    assert [request.line for request in asked] == ["CONNECT model.test:443 HTTP/1.1"]
    assert gateway.network.dials == [("10.0.0.8", 3128)]
    assert gateway.requests[0].headers["proxy-authorization"] is None


def test_tunnels_and_plain_requests_go_through_the_proxy(gateway):
    asked = serve_proxy(gateway)
    gateway.serve(443, lambda wire: wire.send(wire.file.read(5)))
    gateway.start(allow=["unresolvable.test", "good.test:80"], proxy=PROXY)
    hello = client_hello("unresolvable.test")
    assert gateway.tunnel("unresolvable.test:443")[0].send(hello).file.read(5) == hello[:5]
    assert (
        gateway.connect().send("GET http://good.test/a HTTP/1.1\r\nHost: good.test\r\n\r\n").read().status
        == 200
    )
    assert [request.line.split()[1] for request in asked] == ["unresolvable.test:443", "http://good.test/a"]


def test_the_rules_hold_in_front_of_the_proxy(gateway):
    asked = serve_proxy(gateway)
    gateway.network.names["inner.test"] = ["10.0.0.1"]
    gateway.start(allow_public=True, deny=["other.test"], proxy=PROXY)
    statuses = [gateway.tunnel(f"{name}.test:443")[1].status for name in ("other", "inner", "unresolvable")]
    assert (statuses, asked) == ([403, 403, 502], [])


def test_a_refusal_by_the_proxy_is_explained_without_its_password(gateway):
    serve_proxy(gateway)
    gateway.start(allow=["good.test"], proxy="http://me:wrong@proxy.test:3128")
    _, answer = gateway.tunnel("good.test:443")
    assert "the upstream proxy answered 407" in answer.text
    assert "wrong" not in f"{answer.text} {gateway.reports}"


def test_a_host_in_no_proxy_is_dialled_directly(gateway):
    gateway.start(allow=["good.test"], proxy=PROXY, no_proxy=["good.test"])
    gateway.tunnel("good.test:443")
    assert gateway.network.dials == [(PUBLIC, 443)]


@pytest.mark.parametrize(
    ("entry", "direct", "proxied"),
    [
        ("", "localhost 127.0.0.1:8000 [::1]", "a.test"),
        ("*", "a.test 10.0.0.1", ""),
        (".A.test", "a.test b.a.test", "ba.test"),
        ("a.test:8443", "a.test:8443", "a.test"),
        ("10.0.0.0/8", "10.1.2.3", "11.0.0.1 a.test"),
        ("0.1", "", "10.0.0.1"),
    ],
)
def test_no_proxy_is_read_as_other_tools_read_it(entry, direct, proxied):
    hosts = direct.split() + proxied.split()
    assert [host for host in hosts if bypasses([entry], Target.parse(host))] == direct.split()


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_hosts_login_passes_the_companys_proxy_only_inside_tls(gateway, extra_ca, scheme):
    asked = serve_proxy(gateway, server_tls("proxy.test") if scheme == "https" else None)
    gateway.serve_http(8443, reply(b"hello"), server_tls("good.test"))
    gateway.network.names["good.test"] = ["127.0.0.1"]  # which the company's proxy need not dial
    hosts = ["good.test:8443"]
    gateway.start(allow=hosts, private=hosts, proxy=PROXY.replace("http", scheme), extra_ca=extra_ca)
    gateway.inspect(logins=[Login("good.test:8443", "a test", "canary-token")])
    assert gateway.tls("good.test:8443").ask("GET /").body == b"hello"
    assert gateway.connect().ask("GET http://good.test:8443/").status == 403
    assert [request.line for request in asked] == ["CONNECT good.test:8443 HTTP/1.1"]
    assert gateway.requests[0].headers.items()[-1] == ("Authorization", "Bearer canary-token")
