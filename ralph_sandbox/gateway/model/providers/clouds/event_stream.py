"""AWS's binary event stream. No I/O.

A frame is its length, its headers' length, a CRC of those two, the headers, the payload and a CRC of all.
"""

import struct
from dataclasses import dataclass
from zlib import crc32

_PRELUDE = struct.Struct(">III")
_CRC = struct.Struct(">I")
# The size of a header's value, by its type. Types 6 and 7, bytes and text, give their own.
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


@dataclass(frozen=True)
class Frame:
    headers: bytes
    payload: bytes

    def header(self, wanted: bytes) -> str:
        """Returns the text of one header, or "" if there is none."""
        data, at = self.headers, 0
        while at < len(data) and (kind_at := at + 1 + data[at]) < len(data):
            name, at = data[at + 1 : kind_at], kind_at + 1
            if (size := _VALUE_SIZES.get(data[kind_at])) is None:
                size, at = int.from_bytes(data[at : at + 2]), at + 2
            if name == wanted:
                return data[at : at + size].decode(errors="replace")
            at += size
        return ""

    def encode(self) -> bytes:
        total = _PRELUDE.size + len(self.headers) + len(self.payload) + _CRC.size
        lengths = struct.pack(">II", total, len(self.headers))
        start = lengths + _CRC.pack(crc32(lengths)) + self.headers + self.payload
        return start + _CRC.pack(crc32(start))


def take_frame(buffer: bytearray) -> Frame | None:
    """Removes and returns the first frame, or None if it is not whole yet. Raises ValueError if it is bad."""
    if len(buffer) < _PRELUDE.size:
        return None
    total, headers_size, checksum = _PRELUDE.unpack_from(buffer)
    headers_end, end = _PRELUDE.size + headers_size, total - _CRC.size
    if checksum != crc32(buffer[:8]) or headers_end > end:
        raise ValueError("a frame's lengths are wrong")
    if len(buffer) < total:
        return None
    data = bytes(buffer[:total])
    if _CRC.unpack_from(data, end)[0] != crc32(data[:end]):
        raise ValueError("a frame's checksum is wrong")
    del buffer[:total]
    return Frame(data[_PRELUDE.size : headers_end], data[headers_end:end])
