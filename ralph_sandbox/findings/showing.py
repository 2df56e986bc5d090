"""Makes text that the agent wrote safe to display."""

import re
from functools import cache

from ralph_sandbox.core.text import one_line, plain
from ralph_sandbox.findings.secrets import redact

_UNUSUAL = re.compile(r"[^\t\n -~]")
_INVISIBLE = "\u200b\u2060\ufeff"


def reveal_invisible(text: str) -> str:
    """Replace control and invisible characters with their code points, so that a reviewer sees them."""
    return _UNUSUAL.sub(lambda match: _spelled(match[0]), text.replace("\r\n", "\n"))


def safe_text(text: str) -> str:
    """Prose or program output, with control sequences removed and likely secrets masked."""
    return redact(plain(text))


def safe_line(text: str, width: int = 200) -> str:
    # Masked before it is cut: half a secret is no longer recognised.
    return one_line(redact(reveal_invisible(text[: width + 2000])), width)


def safe_path(path: str) -> str:
    """A path as findings and diffs both spell it, so that one can link to the other."""
    return safe_line(path, 400)


@cache
def _spelled(character: str) -> str:
    harmless = plain(character) == character and character not in _INVISIBLE
    return character if harmless else f"<U+{ord(character):04X}>"
