"""Masks a login in a host's replies: some servers quote what they were sent. No I/O.

Each byte of a secret becomes `*`, so lengths and framing stay valid.

A secret inside an archive is not found, nor is a new token that the host hands out.
"""

import zlib
from collections.abc import Iterator, Sequence

import h11

from ..wire import CHUNK, Header

# A session cookie would be a login too. Ranges are not served, as they could split a secret over replies.
_WITHHELD = (b"set-cookie", b"accept-ranges")
_GZIP_OR_ZLIB = 47


class UnreadableError(OSError):
    """The reply cannot be searched for the secret, so it is not passed on."""


class Masker:
    """Masks a stream of bytes. Its end is held back until it is known not to begin a secret."""

    def __init__(self, secrets: Sequence[bytes]) -> None:
        self._secrets = secrets
        self._overlap = max(map(len, secrets), default=1) - 1
        self._held = b""
        self._held_masked = b""

    def feed(self, data: bytes) -> bytes:
        original, masked = self._held + data, bytearray(self._held_masked + data)
        for secret in self._secrets:
            start = -1
            while (start := original.find(secret, start + 1)) >= 0:
                masked[start : start + len(secret)] = b"*" * len(secret)
        ready = max(0, len(original) - self._overlap)
        self._held, self._held_masked = original[ready:], bytes(masked[ready:])
        return bytes(masked[:ready])

    def finish(self) -> bytes:
        rest, self._held, self._held_masked = self._held_masked, b"", b""
        return rest

    def mask(self, whole: bytes) -> bytes:
        return self.feed(whole) + self.finish()


class MaskedReply:
    """One reply from a host with a login. A compressed body is passed on uncompressed."""

    def __init__(
        self, status: int, reason: bytes, headers: Sequence[Header], secrets: Sequence[bytes]
    ) -> None:
        self._masker = Masker(secrets)
        named = (value.lower() for name, value in headers if name.lower() == b"content-encoding")
        encodings = [value for value in named if value not in (b"", b"identity")]
        if encodings not in ([], [b"gzip"], [b"x-gzip"], [b"deflate"]):
            raise UnreadableError("its reply has an encoding that was not asked for")
        self._stream = zlib.decompressobj(_GZIP_OR_ZLIB) if encodings else None
        self._unfinished = False
        dropped = (*_WITHHELD, *((b"content-encoding", b"content-length") if encodings else ()))
        mask = self._masker.mask
        kept = [(mask(name), mask(value)) for name, value in headers if name.lower() not in dropped]
        self.head = h11.Response(status_code=status, reason=mask(reason), headers=kept)

    def feed(self, data: bytes) -> Iterator[bytes]:
        return map(self._masker.feed, self._decoded(data))

    def finish(self) -> bytes:
        if self._unfinished:
            raise UnreadableError("its compressed reply broke off")
        return self._masker.finish()

    def _decoded(self, data: bytes) -> Iterator[bytes]:
        if self._stream is None:
            yield data
            return
        piece = b""
        while data or (self._unfinished and len(piece) == CHUNK):  # a full piece may have more behind it
            if self._stream.eof:  # gzip may have several members
                self._stream = zlib.decompressobj(_GZIP_OR_ZLIB)
            try:
                piece = self._stream.decompress(data, CHUNK)
            except zlib.error:
                raise UnreadableError("its compressed reply is damaged") from None
            self._unfinished = not self._stream.eof
            data = self._stream.unconsumed_tail if self._unfinished else self._stream.unused_data
            yield piece
