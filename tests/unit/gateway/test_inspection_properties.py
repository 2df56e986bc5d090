"""The parsers behind read-only hosts and logins, on generated input."""

import gzip
import posixpath
import re
import unicodedata
from contextlib import suppress
from urllib.parse import unquote

import h11
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from ralph_sandbox.gateway.egress import git_fetch, read_only
from ralph_sandbox.gateway.egress.masking import MaskedReply, Masker, UnreadableError
from ralph_sandbox.gateway.egress.paths import is_under, parse_prefix
from ralph_sandbox.gateway.egress.rules import Rule
from ralph_sandbox.gateway.names import Target
from ralph_sandbox.gateway.wire import CHUNK

PIECES = [
    "/",
    "/",
    ".",
    "..",
    "team",
    "rival",
    ";",
    "\\",
    "%2e",
    "%2F",
    "%5c",
    "%25",
    "%00",
    "%20",
    "2e",
    "#",
]
tails = st.lists(st.sampled_from([*PIECES, "%EF%BC%8E", "%c0%ae", "%3b"]), max_size=8).map("".join)
ids = st.binary(min_size=20, max_size=20).map(bytes.hex)
fetch_lines = st.lists(
    st.builds("{} {}".format, st.sampled_from(["want", "have", "shallow"]), ids)
    | st.sampled_from(["done", "command=ls-refs", "ref-prefix refs/heads/é", "deepen 1", "filter blob:none"])
)


def packets(lines):
    return b"".join(b"%04x%s\n" % (len(data) + 5, data) for data in map(str.encode, lines)) + b"0000"


def as_a_lax_server_reads(path):
    text = unicodedata.normalize("NFKC", unquote(unquote(path))).replace("\\", "/").partition("\0")[0]
    parts = (part.partition(";")[0].strip() for part in text.partition("#")[0].split("/"))
    return posixpath.normpath("/".join(parts))


@given(tails)
@example("..;/rival")
@example("%252e%252e/rival")
@example("..%5crival")
@example("%EF%BC%8E%EF%BC%8E/rival")
@example("..%20/rival")
def test_no_reading_of_an_accepted_path_leaves_the_prefix(tail):
    for path in (f"/team/{tail}", f"/team{tail}", f"/{tail}"):
        if is_under(path, "/team"):
            assert f"{as_a_lax_server_reads(path)}/".startswith("/team/")


@given(st.lists(st.from_regex(r"(?a)[\w@+~-][\w.@+~-]{0,8}", fullmatch=True), min_size=1))
def test_an_ordinary_path_is_under_each_of_its_own_prefixes(parts):
    path = "/" + "/".join(parts)
    for end in range(1, len(parts) + 1):
        prefix = parse_prefix("/".join(parts[:end]) + "/")
        assert is_under(path, prefix)
        assert not is_under(path, f"{prefix}x")


@given(st.text() | tails)
def test_a_prefix_is_refused_or_has_one_spelling_that_covers_itself(text):
    with suppress(ValueError):
        prefix = parse_prefix(text)
        assert (parse_prefix(prefix), prefix.split()) == (prefix, [prefix])
        assert is_under(prefix, prefix)


@given(fetch_lines)
def test_a_fetch_passes_unchanged_whether_or_not_it_is_compressed(lines):
    body = packets(lines)
    assert git_fetch.checked_fetch(body, "") == git_fetch.checked_fetch(gzip.compress(body), "gzip") == body


@given(fetch_lines, st.text(min_size=1), st.data())
def test_one_line_that_no_fetch_has_spoils_it(lines, text, data):
    lines.insert(
        data.draw(st.integers(0, len(lines))), data.draw(st.sampled_from(["=", "done!", "have "])) + text
    )
    with pytest.raises(ValueError, match="not a git fetch"):
        git_fetch.checked_fetch(packets(lines), "")


@given(fetch_lines, st.binary(max_size=8), st.integers(0, 200), st.sampled_from(["", "gzip"]))
def test_a_damaged_fetch_raises_nothing_but_a_value_error(lines, noise, place, encoding):
    body = gzip.compress(packets(lines)) if encoding else packets(lines)
    with suppress(ValueError):
        plain = git_fetch.checked_fetch(body[:place] + noise + body[place + 1 :], encoding)
        assert git_fetch.checked_fetch(plain, "") == plain


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (gzip.compress(b"0000" * git_fetch.MAX_BODY), "larger than"),
        (gzip.compress(b"0000") + b"our code", "not gzip"),
        (gzip.compress(packets([f"ref-prefix {'a' * 1000}"] * 20)), "KiB of"),
        (gzip.compress(b"0000" * 10_000), "KiB of"),
    ],
    ids=["bomb", "trailing bytes", "free text", "separators"],
)
def test_a_fetch_is_bounded(body, cause):
    with pytest.raises(ValueError, match=cause):
        git_fetch.checked_fetch(body, "gzip")


@given(st.from_regex(r"[A-Za-z]{1,7}", fullmatch=True) | st.just("GET"), tails, st.integers(0, 2))
def test_only_a_get_or_head_with_no_body_is_a_read(method, tail, length):
    request = h11.Request(
        method=method, target=f"/{tail}", headers=[("host", "x"), ("content-length", str(length))]
    )
    assert (read_only.objection(request, f"/{tail}") is None) == (method in ("GET", "HEAD") and not length)


two_letters = st.text("ab", min_size=1, max_size=5).map(str.encode)


@given(st.lists(two_letters, min_size=1, max_size=3), st.lists(two_letters))
def test_masking_covers_every_occurrence_and_nothing_else_however_the_stream_is_cut(secrets, pieces):
    whole, masker = b"".join(pieces), Masker(secrets)
    found = (
        (len(secret), match.start()) for secret in secrets for match in re.finditer(b"(?=%s)" % secret, whole)
    )
    covered = {start + step for size, start in found for step in range(size)}
    expected = bytes(ord("*") if place in covered else byte for place, byte in enumerate(whole))
    assert b"".join(map(masker.feed, pieces)) + masker.finish() == expected


@given(st.sampled_from([0, 1, CHUNK - 3, CHUNK, 3 * CHUNK + 1]), st.integers(1, 500))
def test_a_compressed_reply_comes_out_whole_in_bounded_pieces(size, step):
    packed = gzip.compress(b"a" * size + b"secret")
    reply = MaskedReply(200, b"", [(b"Content-Encoding", b"gzip")], [b"secret"])
    pieces = [out for at in range(0, len(packed), step) for out in reply.feed(packed[at : at + step])]
    assert b"".join(pieces) + reply.finish() == b"a" * size + b"******"
    assert max(map(len, pieces)) <= CHUNK


def test_a_compressed_reply_that_breaks_off_does_not_end_well():
    reply = MaskedReply(200, b"", [(b"Content-Encoding", b"gzip")], [b"secret"])
    list(reply.feed(gzip.compress(b"text")[:-4]))
    with pytest.raises(UnreadableError):
        reply.finish()


labels = st.lists(st.sampled_from("ab"), max_size=2).map(lambda parts: ".".join([*parts, "x.test"]))
rules = st.builds(Rule, labels, st.sampled_from([None, 443, 80]), st.sampled_from(["", "*.", "**."]))


@given(rules, rules)
def test_one_rule_includes_another_just_if_it_allows_all_that_the_other_does(wide, narrow):
    names = [f"{front}{rule.host}" for rule in (wide, narrow) for front in ("", "c.", "c.c.")]
    targets = [Target(name, port) for name in names for port in (80, 443)]
    assert wide.includes(narrow) == all(map(wide.allows, filter(narrow.allows, targets)))
    if any(map(wide.allows, filter(narrow.allows, targets))):
        assert wide.includes(narrow) or narrow.includes(wide)
