"""Parses untrusted TOML in bounded time and memory."""

import re
import tomllib
from typing import Any

# tomllib takes time and memory in the square of a dotted key's length.
MAX_KEY_PARTS = 32

_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_LONG_KEY = re.compile(rf"(?:\.[ \t]*+{_PART}[ \t]*+){{{MAX_KEY_PARTS}}}")


def load_toml(text: str) -> dict[str, Any]:
    """Raises ValueError, with the position in tomllib's words."""
    if found := _LONG_KEY.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise ValueError(f"a dotted key has more than {MAX_KEY_PARTS} parts (at line {line})")
    return tomllib.loads(text)
