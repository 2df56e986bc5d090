"""Cuts a container's output into lines."""


class LineTooLongError(Exception):
    pass


class LineBuffer:
    """Splits bytes into lines. A line of over `limit` bytes raises `LineTooLongError`."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._partial = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """The lines that `data` completes, without their line feeds."""
        *lines, rest = data.split(b"\n")
        if lines:
            lines[0] = self.flush() + lines[0]
        self._partial += rest
        if max(len(self._partial), max(map(len, lines), default=0)) > self._limit:
            self._partial.clear()
            raise LineTooLongError
        return lines

    def flush(self) -> bytes:
        """Returns the unfinished line, and forgets it."""
        partial = bytes(self._partial)
        self._partial.clear()
        return partial
