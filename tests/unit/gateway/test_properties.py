"""Seeded properties of the parsers. Inputs are built from the pieces that each one treats specially."""

import json
import math
import random
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address

import pytest

from ralph_sandbox.gateway.egress.addresses import AddressKind, classify
from ralph_sandbox.gateway.egress.hello import MAX_HELLO, IncompleteError, server_name
from ralph_sandbox.gateway.egress.rules import NetworkRules, Rule
from ralph_sandbox.gateway.model.pricing import Prices, TokenCounts
from ralph_sandbox.gateway.model.provider import RefusedCallError, Route
from ralph_sandbox.gateway.model.providers.anthropic.vetting import vet
from ralph_sandbox.gateway.names import Target, as_address
from tests.support.gateway_harness import PRICES, STREAM_END, STREAM_START, client_hello, message_reader

PIECES = [*"aA.....:[]*%@/\\\0 \n-_10\u212a\u3002", "a.test", "b.", "0x7f", "127", "::", ":443", "*.", "**."]
HELLO = client_hello("good.test")


@pytest.fixture
def chance():
    return random.Random(1)


def texts(chance):
    return ["".join(chance.choices(PIECES, k=chance.randint(1, 5))) for _ in range(5000)]


def parsed(parse, chance):
    results = []
    for text in texts(chance):
        with suppress(ValueError):
            results.append(parse(text))
    assert len(results) > 100
    return results


def anything(chance, keys, depth=3):
    if depth == 0 or chance.random() < 0.25:
        return chance.choice([None, True, -1, 7, 10**400, math.inf, math.nan, "", *keys])
    if chance.random() < 0.2:
        return [anything(chance, keys, depth - 1) for _ in range(2)]
    return {key: anything(chance, keys, depth - 1) for key in chance.sample(keys, 3)}


def test_an_accepted_name_means_the_same_to_the_resolver(chance):
    for target in parsed(Target.parse, chance):
        assert Target.parse(str(target)) == target
        assert target.host.encode("idna").decode() == target.host
        with suppress(OSError):  # if the C library reads it as an address, so did we
            assert IPv4Address(socket.inet_aton(target.host)) == as_address(target.host)


def test_a_rule_survives_being_written_and_its_denial_wins(chance):
    for rule in parsed(Rule.parse, chance):
        assert Rule.parse(str(rule)) == rule
        target = Target(f"x.{rule.host}" if rule.wildcard else rule.host, rule.port or 443)
        assert rule.allows(target)
        assert not rule.allows(Target(f"x{rule.host}", target.port))
        assert not NetworkRules([str(rule)], [str(rule)], allow_public=True).decide(target).allowed


def test_an_address_is_public_in_no_disguise_unless_it_is_global(chance):
    for _ in range(500):
        address = IPv4Address(
            chance.choice([10, 100, 127, 169, 172, 192, 198, 224, 8]) << 24 | chance.getrandbits(24)
        )
        reach = classify(address)
        assert reach is not AddressKind.PUBLIC or (address.is_global and not address.is_multicast)
        assert (
            classify(IPv6Address(f"::ffff:{address}"))
            is classify(IPv6Address(f"64:ff9b::{address}"))
            is reach
        )
        assert classify(IPv6Address(0x2002 << 112 | int(address) << 80)) is AddressKind.NEVER


def records(message, size):
    pieces = [message[start : start + size] for start in range(0, len(message), size)]
    return b"".join(b"\x16\x03\x01" + len(piece).to_bytes(2) + piece for piece in pieces)


def test_a_hello_gives_its_name_however_it_is_split_and_never_early(chance):
    for size in (1, 2, 3, 7, 100, 9999):
        data = records(HELLO[5:], size)
        assert server_name(data + b"\x17more") == "good.test"
        for length in chance.sample(range(len(data)), 20):
            with pytest.raises(IncompleteError):
                server_name(data[:length])


def test_a_damaged_hello_gives_only_a_name_that_it_holds(chance):
    names = set()
    for _ in range(2000):
        data = bytearray(HELLO)
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(250)] = chance.choice([0, 1, 255, chance.randrange(256)])
        with suppress(ValueError, IncompleteError):
            names.add(name := server_name(bytes(data)))
            assert name is None or name.encode() in data.lower()
    assert "good.test" in names


def test_a_hello_with_two_names_or_no_end_is_refused():
    def vector(data, size=2):
        return len(data).to_bytes(size) + data

    def hello(*extensions):
        names = b"".join(b"\0\0" + vector(vector(entries)) for entries in extensions)
        return records(b"\1" + vector(bytes(34 + 1 + 2 + 1) + vector(names), 3), 9999)

    good, other = b"\0" + vector(b"good.test"), b"\0" + vector(b"other.test")
    assert server_name(hello(good)) == "good.test"
    for data in (hello(good, other), hello(good + other)):
        with pytest.raises(ValueError, match="ambiguous"):
            server_name(data)
    with pytest.raises(ValueError, match="larger"):
        server_name(records(b"\1\xff\xff\xff" + bytes(MAX_HELLO), 9999))


def test_a_stream_counts_the_same_however_its_lines_arrive(chance):
    for ending in (b"\n", b"\r\n"):
        lines = (b": comment\n" + STREAM_START + STREAM_END).replace(b"\n", ending).splitlines(keepends=True)
        for split in range(len(lines)):
            reader = message_reader()
            reader.feed(b"".join(lines[:split]))
            reader.feed(b"data: " + chance.randbytes(20) + b"\n" + b"".join(lines[split:]))
            assert (reader.complete, reader.parts()) == (True, [TokenCounts(1000, 100)])


def test_no_stream_crashes_the_reader_or_gives_a_cost_that_is_not_a_number(chance):
    keys = [
        "usage",
        "message",
        "delta",
        "text",
        "input_tokens",
        "output_tokens",
        "cache_creation",
        "iterations",
    ]
    for _ in range(300):
        reader = message_reader(10)
        for kind in ("message_start", "content_block_delta", "message_delta", [], "error"):
            fields = {key: anything(chance, keys, 2) for key in keys[:3]}
            reader.feed(b"data: " + json.dumps({"type": kind, **fields}).encode() + b"\n")
        assert all(0 <= Prices(PRICES).cost("m", part) < math.inf for part in reader.parts())


def test_no_body_crashes_the_vetting_or_hides_a_url_source(chance):
    keys = ["type", "tools", "source", "content", "fallbacks", "messages", "tool_use", "base64"]
    for _ in range(300):
        hidden = {"source": {"type": "url"}}
        for key in chance.choices(keys, k=3):
            hidden = {"other": anything(chance, keys, 1), key: chance.choice([hidden, [hidden]])}
        request = {
            **{key: anything(chance, keys, 2) for key in chance.sample(keys, 2)},
            **hidden,
            "model": "m",
        }
        with pytest.raises((RefusedCallError, ValueError)):
            vet(Route(b"/v1/messages", billed=True), json.dumps(request).encode(), (), lambda model: None)
