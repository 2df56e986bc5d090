"""Text at the borders: files as people save them, and output that is safe to show."""

import codecs
import re

from ralph_sandbox.core.errors import UsageError

# UTF-32 comes first: its little-endian mark begins with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)

# No sequence spans a line or another introducer: matching is linear, and an unfinished one hides nothing.
_SEQUENCE = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"
    r"|(?:\x1b[\]PX^_]|[\x90\x98\x9d-\x9f])[^\x07\x1b\n\x80-\x9f]*(?:\x07|\x1b\\|\x9c)"
    r"|\x1b[ -/]*[0-~]"
)
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f"  # C0 but for tab and newline, DEL, C1
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # direction marks, overrides and isolates
    r"\ud800-\udfff]"  # lone surrogates, which no encoder takes
)
_SEPARATOR = re.compile(r"[\u2028\u2029]")
_CUT = "..."


def decode(data: bytes, name: str) -> str:
    """Read UTF-8 or UTF-16, with or without a byte-order mark. Line ends are kept."""
    mark, encoding = _detect(data)
    body = data[len(mark) :]
    try:
        text = body.decode(encoding)
    except UnicodeDecodeError as error:
        line = body[: error.start].decode(encoding, "replace").count("\n") + 1
        raise UsageError(f"{name}:{line}: this is not UTF-8 or UTF-16 text.", "Save it as UTF-8.") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise UsageError(f"{name}:{line}: a NUL byte, so this is not text.", "Save it as UTF-8.")
    return text


def _detect(data: bytes) -> tuple[bytes, str]:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return mark, encoding
    # Unmarked UTF-16 shows in its ASCII characters, half of which is NUL. Any script has a few: spaces and
    # line ends. One stray NUL in a long UTF-8 file must not pass for that.
    even, odd = data[0::2].count(0), data[1::2].count(0)
    if len(data) % 2 == 0 and max(even, odd) * 50 > len(data):
        return b"", "utf-16-le" if odd > even else "utf-16-be"
    return b"", "utf-8"


def split_lines(text: str) -> list[str]:
    """Lines as an editor numbers them. `str.splitlines` also breaks at form feeds and the like."""
    return re.split(r"\r\n|\r|\n", text)


def certificates_in(text: str) -> list[str]:
    """Each with its line end. A private key in the same PEM file is left behind."""
    pems = re.findall(r"(?s)-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", text)
    return [f"{pem}\n" for pem in pems]


def plain(text: str) -> str:
    """Remove all that could drive a terminal or reorder what it shows. Newlines and tabs stay."""
    return _SEPARATOR.sub("\n", _UNSAFE.sub("", _SEQUENCE.sub("", text)))


def one_line(text: str, width: int = 200) -> str:
    """`plain` text on one line of at most `width` characters."""
    line = " ".join(plain(text).split())
    if len(line) <= width:
        return line
    return (line[: max(width - len(_CUT), 0)].rstrip() + _CUT)[:width]


def tail(text: str, limit: int) -> str:
    """The end of `text` in at most `limit` characters, marked if cut. It is not sanitised."""
    if len(text) <= limit:
        return text
    return (_CUT + text[len(text) - limit + len(_CUT) :])[:limit]
