import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import decode, encode_like, one_line, plain, split_lines, tail

REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
PIECES = [
    "\x1b",
    "[",
    "]",
    "\\",
    "\x07",
    "\x9b",
    "\x9d",
    "\x9c",
    "P",
    "0",
    ";",
    "m",
    "\r",
    "\n",
    "\u202e",
    "\ud800",
]
hostile = st.lists(st.sampled_from(PIECES) | st.characters(), max_size=30).map("".join)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def drives_a_terminal(character):
    control = unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") and character not in "\n\t"
    return control or unicodedata.bidirectional(character) in REORDERING


@seeded
@given(hostile, st.integers(0, 20))
def test_sanitised_text_is_inert_stable_and_keeps_the_lines_around_it(text, width):
    clean = plain(text)
    assert not any(map(drives_a_terminal, clean))
    assert plain(clean) == clean
    assert plain(f"before\n{text}\nafter") == f"before\n{clean}\nafter"
    line = one_line(text, width)
    assert len(line) <= width
    assert line.splitlines() in ([], [line])


def test_no_single_character_that_drives_a_terminal_gets_through():
    assert not any(map(drives_a_terminal, plain("\n".join(map(chr, range(0x10000))))))


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("\x1b[1;31mred\x1b[0m", "red"),
        ("\x1b]8;;https://example.test\x1b\\link\x1b]8;;\x07", "link"),
        ("\x9b2Jkept", "kept"),
        ("failed\rpassed", "failedpassed"),
        ("a\u202etxt.exe", "atxt.exe"),
        ("[/x] <b> é 日本語 שלום 👩\u200d💻\tend\n", "[/x] <b> é 日本語 שלום 👩\u200d💻\tend\n"),
    ],
)
def test_sequences_go_and_words_stay(text, clean):
    assert plain(text) == clean


@pytest.mark.parametrize("piece", ["\x1b]", "\x1b[0", "\x9d", "\x1b "])
def test_a_flood_of_unfinished_sequences_hides_nothing(piece):
    assert plain(piece * 50_000 + "\nend").endswith("\nend")


@pytest.mark.parametrize(
    ("mark", "encoding"), [("", "utf-8"), *(("\ufeff", name) for name in ("utf-8", "utf-16-le", "utf-16-be"))]
)
@pytest.mark.parametrize("text", ["a é\r\n", "- [ ] 日本語のタスク\n", ""])
def test_utf_8_and_marked_utf_16_are_read_and_written_back_alike(text, mark, encoding):
    data = (mark + text).encode(encoding)
    assert decode(data, "f") == text
    assert encode_like("new é", data) == f"{mark}new é".encode(encoding)


@pytest.mark.parametrize("place", range(14))
def test_a_stray_nul_is_refused_wherever_it_stands(place):
    text = b"Fix the tests"
    with pytest.raises(UsageError, match="f:1: a NUL"):
        decode(text[:place] + b"\0" + text[place:], "f")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ["café", "€ 5"])
def test_an_encoding_that_would_take_a_guess_is_refused_with_the_cure(text, encoding):
    with pytest.raises(UsageError, match=r"byte-order mark.*ave it as UTF-8"):
        decode(text.encode(encoding), "f")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a\ncaf\xe9", "f:2: this is not UTF-8"),
        (b"a\n" * 99 + b"b\0", "f:100: a NUL"),
        (b"\xff\xfea", "f:1"),
    ],
)
def test_other_bytes_are_refused_with_their_line(data, message):
    with pytest.raises(UsageError, match=message):
        decode(data, "f")


def test_lines_break_where_an_editor_breaks_them():
    assert split_lines("a\r\nb\rc\nd\x0ce") == ["a", "b", "c", "d\x0ce"]


def test_cut_text_is_marked_and_fits():
    assert one_line("one\n two three", 10) == "one two..."
    assert [tail("0123456789", limit) for limit in (10, 6, 0)] == ["0123456789", "...789", ""]
