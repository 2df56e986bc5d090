"""Checks that a request's body is a git fetch (gitprotocol-pack and gitprotocol-v2). No I/O.

It is the only body that a read-only host is sent, so every line must be one that a fetch needs.
"""

import re
import zlib
from collections.abc import Iterator

MAX_BODY = 2 << 20  # about 40,000 objects or refs asked for at once
MAX_TEXT = 16 << 10  # of all but the lines that name one object

_ID = rb"(?:[0-9a-f]{40}|[0-9a-f]{64})"
_ONE_OBJECT = re.compile(rb"[0-9a-f]{4}(?:want|have|shallow) %s\n?" % _ID)
_OTHER_PACKET = re.compile(
    rb"000[01]|[0-9a-f]{4}(?:"
    rb"command=(?:ls-refs|fetch|bundle-uri)|object-format=sha(?:1|256)|deepen(?:-since)? [0-9]{1,12}"
    rb"|done|peel|symrefs|unborn|thin-pack|no-progress|include-tag|ofs-delta|deepen-relative|sideband-all"
    rb"|wait-for-done|(?:ref-prefix |want-ref |deepen-not |filter |packfile-uris |agent=|session-id=)\S+"
    rb"|want %s [ -~]*"  # the older protocol lists the client's capabilities after its first want
    rb")\n?" % _ID
)
_LENGTH = re.compile(rb"[0-9a-f]{4}")


def checked_fetch(body: bytes, encoding: str) -> bytes:
    """Returns the body uncompressed, so that the host gets just what was checked. Raises ValueError."""
    if encoding not in ("", "gzip"):
        raise ValueError("its body has an unknown encoding")
    plain = _gunzip(body) if encoding else body
    text = 0
    for packet in _packets(plain):
        if _ONE_OBJECT.fullmatch(packet):
            continue
        if not _OTHER_PACKET.fullmatch(packet):
            raise ValueError("its body is not a git fetch")
        if (text := text + len(packet)) > MAX_TEXT:
            raise ValueError(f"it has more than {MAX_TEXT >> 10} KiB of ref names and options")
    return plain


def _gunzip(body: bytes) -> bytes:
    stream = zlib.decompressobj(wbits=31)
    try:
        plain = stream.decompress(body, MAX_BODY + 1)
    except zlib.error:
        raise ValueError("its body is not gzip") from None
    if len(plain) > MAX_BODY:
        raise ValueError(f"the body is larger than {MAX_BODY >> 20} MiB")
    if not stream.eof or stream.unused_data:
        raise ValueError("its body is not gzip")
    return plain


def _packets(body: bytes) -> Iterator[bytes]:
    """Yields each packet, with the four hex digits of its length. Lengths under 4 mark separators."""
    start = 0
    while start < len(body):
        length = _LENGTH.match(body, start)
        if length is None or (end := start + max(4, int(length[0], 16))) > len(body):
            raise ValueError("its body is not a git fetch")
        yield body[start:end]
        start = end
