"""Reads the server name from a TLS ClientHello (RFC 8446, 4.1.2; RFC 6066, 3). No I/O.

Whatever a server could read in another way, such as two names, is refused.
"""

from ..names import parse_host

HANDSHAKE = 22
MAX_HELLO = 64 * 1024  # one with post-quantum keys takes about 2 kB

_CLIENT_HELLO = 1
_SERVER_NAME = 0
_VERSION_AND_RANDOM = 34


class IncompleteError(Exception):
    """More bytes are needed."""


class _Fields:
    def __init__(self, data: bytes) -> None:
        self._data = memoryview(data)

    def __bool__(self) -> bool:
        return bool(self._data)

    def take(self, size: int) -> bytes:
        if size > len(self._data):
            raise ValueError("the TLS hello is cut short")
        taken, self._data = self._data[:size], self._data[size:]
        return bytes(taken)

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size))

    def vector(self, length_size: int) -> bytes:
        return self.take(self.number(length_size))


def server_name(data: bytes) -> str | None:
    """Returns the name, if any, in the hello that starts `data`. Raises IncompleteError or ValueError."""
    hello = _Fields(_reassemble(data[:MAX_HELLO]))
    hello.take(_VERSION_AND_RANDOM)
    for length_size in (1, 2, 1):  # session id, cipher suites, compression methods
        hello.vector(length_size)
    extensions = _Fields(hello.vector(2) if hello else b"")
    names = []
    while extensions:
        kind, content = extensions.number(2), extensions.vector(2)
        if kind == _SERVER_NAME:
            names.append(_only_name(_Fields(content)))
    if hello or len(names) > 1:
        raise ValueError("the TLS hello is ambiguous")
    return names[0] if names else None


def _only_name(extension: _Fields) -> str:
    entries = _Fields(extension.vector(2))
    kind, name = entries.number(1), entries.vector(2)
    if kind != 0 or entries or extension:
        raise ValueError("the TLS hello is ambiguous")
    return parse_host(name.decode("latin-1"))


def _reassemble(data: bytes) -> bytes:
    """Returns the hello's body, which may be spread over several records."""
    message = bytearray()
    start = 0
    while start < len(data):
        if data[start] != HANDSHAKE:
            raise ValueError("it is not TLS")
        end = start + 5 + int.from_bytes(data[start + 3 : start + 5])
        if end > len(data):
            break
        message += data[start + 5 : end]
        start = end
        if message and message[0] != _CLIENT_HELLO:
            raise ValueError("it does not begin with a TLS hello")
        if len(message) >= (size := 4 + int.from_bytes(message[1:4])):
            return bytes(message[4:size])
    if len(data) >= MAX_HELLO:
        raise ValueError(f"the TLS hello is larger than {MAX_HELLO >> 10} KiB")
    raise IncompleteError
