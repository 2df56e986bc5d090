"""An agent's text, made fit for a reviewer's eyes."""

import re
from functools import cache

from ralph_sandbox.core.text import one_line, plain
from ralph_sandbox.findings.secrets import redact

_UNUSUAL = re.compile(r"[^\t\n -~]")
_INVISIBLE = "\u200b\u2060\ufeff"


def revealed(text: str) -> str:
    """Names each character that the sanitiser would drop. In code and file names, it is evidence."""
    return _UNUSUAL.sub(lambda match: _spelled(match[0]), text.replace("\r\n", "\n"))


def shown(text: str) -> str:
    """For prose and program output."""
    return redact(plain(text))


def shown_line(text: str, width: int = 200) -> str:
    # Masked before it is cut: half a secret is no longer recognised.
    return one_line(redact(revealed(text[: width + 2000])), width)


@cache
def _spelled(character: str) -> str:
    harmless = plain(character) == character and character not in _INVISIBLE
    return character if harmless else f"<U+{ord(character):04X}>"
