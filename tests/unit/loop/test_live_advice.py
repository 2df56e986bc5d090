"""What `doctor --live` says of each failure. The reports come from the real gateway, on a stub network."""

import re

import pytest

from ralph_sandbox.config.credentials import Credential
from ralph_sandbox.config.services import ModelService
from ralph_sandbox.config.settings import Settings
from ralph_sandbox.launch.live_advice import explain
from ralph_sandbox.launch.live_call import LiveCall
from tests.support.gateway_harness import KEY, GatewayHarness, reply, server_tls, until

URL, TLS_URL = "http://model.test:8000", "https://model.test:8000"
HTML = {"content-type": "text/html"}


def error(status, message):
    return reply({"type": "error", "error": {"message": message}}, status)


def said(upstream=URL, answer=None, tls=None, proxy=None, handler=None):
    call = LiveCall("Claude Code", "acme/large")
    with GatewayHarness() as gateway:
        gateway.network.names["proxy.test"] = ["127.0.0.1"]
        if answer:
            gateway.serve_http(8000, answer, tls and server_tls(tls))
        if handler:
            gateway.serve(8000, handler)
        gateway.start(upstream, proxy=proxy)
        gateway.send_call(model=call.asked_for)
        call.on_report(until(lambda: gateway.reports, "a report")[0])
    service = ModelService(upstream, Credential("api_key", KEY, "ANTHROPIC_API_KEY"))
    return " | ".join(explain(call.failure, service, Settings(proxy=proxy), call.asked_for))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"answer": error(401, f"invalid key {KEY}")}, "rejected ANTHROPIC_API_KEY .*401.*Bearer"),
        ({"answer": error(400, "Your credit balance is too low")}, "has no credit.*Add credit"),
        ({"answer": error(404, "model: acme/large")}, "to the model acme/large.*--model"),
        ({"answer": error(403, "key not allowed to access model")}, "to the model acme/large.*--model"),
        ({"answer": error(400, "context_management: Extra inputs")}, "Extra inputs.*EXPERIMENTAL_BETAS=1"),
        ({"answer": error(529, "Overloaded")}, "is overloaded.*529.*later"),
        ({"answer": error(429, "Slow down")}, "limiting.*later"),
        ({"answer": error(404, "Not Found"), "upstream": f"{URL}/v1"}, "no Messages API.*Take /v1 off"),
        ({"answer": reply(b"<html>", 404, HTML), "upstream": f"{URL}/api"}, "404.*Check ANTHROPIC_BASE_URL"),
        ({"answer": reply(b"<html>", 200, HTML)}, "a web page.*sign-in page"),
        ({"answer": reply(b"", 302, {"location": "/login"})}, "redirects.*sign-in page"),
        ({"answer": reply(b"<html>", 403, HTML)}, "gave no reason.*firewall"),
        ({"answer": reply(b"<html>", 502, HTML)}, "502.*later"),
        ({"upstream": "http://modle.test"}, "modle.test.*not known.*Check ANTHROPIC_BASE_URL"),
        ({"handler": lambda wire: wire.read()}, "broke off.*Repeat this"),
        ({}, "Connection refused.*Check ANTHROPIC_BASE_URL"),
        (
            {"upstream": TLS_URL, "answer": reply(), "tls": "model.test"},
            "certificate verify failed.*extra_ca",
        ),
        ({"upstream": TLS_URL, "handler": lambda wire: wire.send(reply()).rest()}, "http and not https"),
        (
            {"upstream": TLS_URL, "answer": reply(b"", 407), "proxy": "http://me:canary@proxy.test:8000"},
            "proxy.test:8000 wants a login",
        ),
        ({"answer": reply(b"", 407), "proxy": "http://proxy.test:8000"}, "proxy.test:8000 wants a login"),
        ({"upstream": TLS_URL, "proxy": "http://proxy.test:1"}, "through the proxy proxy.test:1.*NO_PROXY"),
    ],
)
def test_each_failure_gets_its_own_cause_and_next_step(given, words):
    text = said(**given)
    assert re.search(words, text), text
    assert "canary" not in text
