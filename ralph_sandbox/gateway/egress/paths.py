"""Narrows a host to some path prefixes. No I/O.

Servers differ in how they read a path: some decode it twice, take a backslash for a slash, or drop what
follows a semicolon. A path that could leave its prefix under any such reading is inside no prefix.
The query is not judged, so a prefix does not narrow a path whose query chooses what is served.
"""

import re
import unicodedata
from dataclasses import dataclass
from urllib.parse import unquote

from .rules import Rule

# Checked after decoding, so a % is the sign of a second encoding. U+FFFD stands for bytes that are not UTF-8.
_AMBIGUOUS = re.compile(r"[%\\?#\x00-\x1f\x7f\ufffd]|/\s*\.\s*\.[.\s]*(?:[/;]|$)")


def segments(path: str) -> list[str] | None:
    """Returns the decoded segments of a path with no query, or None if servers could read it differently."""
    decoded = unquote(path)
    if not path.startswith("/") or _AMBIGUOUS.search(unicodedata.normalize("NFKC", decoded)):
        return None
    return decoded.split("/")[1:]


def is_under(path: str, prefix: str) -> bool:
    """Whether the path begins with the prefix's whole segments. `/team/app` also covers `/team/app.git`."""
    found, wanted = segments(path), segments(prefix.rstrip("/") + "/")
    if found is None or wanted is None:
        return False
    wanted.pop()
    start = found[: len(wanted)]
    return start == wanted or start == [*wanted[:-1], f"{wanted[-1]}.git"]


def parse_prefix(text: str) -> str:
    """Returns a prefix as it is stored, or raises ValueError."""
    prefix = "/" + text.strip().removeprefix("/").removesuffix("/")
    parts = segments(prefix)
    if parts is None or re.search(r"[\s*;]", prefix) or {"", "."} & set(parts):
        raise ValueError(
            f"{text!r} is not a path prefix; write whole segments with no wildcard, as in /my-org"
        )
    return prefix


@dataclass(frozen=True)
class PathRule:
    """A host rule and its prefixes, separated by spaces: `github.com /my-org /other-org/tool`."""

    hosts: Rule
    prefixes: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> "PathRule":
        hosts, *prefixes = text.split()
        return cls(Rule.parse(hosts, denial=True), tuple(map(parse_prefix, prefixes)))

    def allows(self, path: str) -> bool:
        return any(is_under(path, prefix) for prefix in self.prefixes)
