from ipaddress import ip_address

import pytest

from ralph_sandbox.gateway.egress.addresses import AddressKind, classify
from ralph_sandbox.gateway.egress.rules import NetworkRules, Rule, Verdict, advice
from ralph_sandbox.gateway.names import Target


def verdict(target, **rules):
    return NetworkRules(**rules).decide(Target.parse(target)).verdict


@pytest.mark.parametrize(
    ("rule", "allowed", "refused"),
    [
        ("a.test", ["a.test", "A.Test.:443"], ["a.test:80", "a.test:22", "b.a.test", "aa.test", "a.test.b"]),
        ("a.test:8443", ["a.test:8443"], ["a.test"]),
        ("*.a.test", ["b.a.test"], ["a.test", "c.b.a.test", "ba.test"]),
        ("**.a.test", ["b.a.test", "c.b.a.test"], ["a.test", "ba.test"]),
        ("93.184.0.1", ["93.184.0.1", "[::ffff:93.184.0.1]"], ["93.184.0.2", "93.184.0.1:80"]),
    ],
)
def test_a_rule_allows_what_it_names_and_no_more(rule, allowed, refused):
    assert {verdict(target, allow=[rule]) for target in allowed} == {Verdict.ALLOWED}
    assert {verdict(target, allow=[rule]) for target in refused} == {Verdict.NOT_ALLOWED}


@pytest.mark.parametrize(
    "rule", ["*", "*.com", "**.co.uk", "a*.test", "*.1.2.3.4", "https://a.test", "", "a:0", "\u212a.test"]
)
def test_a_rule_that_is_too_wide_or_malformed_is_refused(rule):
    with pytest.raises(ValueError, match="is not a host rule"):
        Rule.parse(rule)


def test_deny_wins_on_every_port():
    rules = {"allow": ["b.a.test", "b.a.test:22"], "deny": ["*.a.test"], "allow_public": True}
    assert verdict("b.a.test", **rules) == verdict("b.a.test:22", **rules) == Verdict.DENIED


def test_public_allows_names_on_web_ports_only():
    assert verdict("a.test", allow_public=True) == verdict("a.test:80", allow_public=True) == Verdict.ALLOWED
    assert verdict("a.test:22", allow_public=True) == Verdict.NOT_ALLOWED
    assert verdict("93.184.0.1", allow_public=True) == Verdict.NOT_ALLOWED


def test_only_an_exact_host_may_be_private():
    with pytest.raises(ValueError, match="wildcard"):
        NetworkRules(private=["*.a.test"])


@pytest.mark.parametrize(
    ("kind", "addresses"),
    [
        (AddressKind.PUBLIC, "93.184.0.1 172.32.0.1 2600::1 64:ff9b::5db8:1"),
        (
            AddressKind.PRIVATE,
            "10.0.0.1 127.0.0.1 172.17.0.1 192.168.0.1 100.64.0.1 ::1 fd00::1 64:ff9b::a00:1",
        ),
        (
            AddressKind.NEVER,
            "0.0.0.0 169.254.0.1 224.0.0.1 :: fe80::1 ff0e::1 2002:a00:1:: ::ffff:169.254.0.1",
        ),
    ],
)
def test_addresses_are_classified_by_the_table(kind, addresses):
    assert {classify(ip_address(address)) for address in addresses.split()} == {kind}


def test_every_verdict_has_advice():
    assert len({advice(Target("a.test"), verdict, "why") for verdict in Verdict}) == len(Verdict)
