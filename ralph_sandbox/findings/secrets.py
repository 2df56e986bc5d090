"""Finds and masks text that looks like a credential."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

MASK = "[likely secret]"

# Each begins with a literal, which lets the search skip ahead: one pattern for all is ten times slower.
_SHAPES = {
    "an Anthropic key": r"sk-(?<!\wsk-)ant-[\w-]{20,}",
    "an OpenAI key": r"sk-(?<!\wsk-)(?:(?:proj|svcacct|admin)-[\w-]{40,}|[A-Za-z0-9]{40,})",
    "an AWS access key": r"A[KS]IA[A-Z2-7]{16}\b",
    "a GitHub token": r"g(?:h[pousr]_[A-Za-z0-9]{36,}|ithub_pat_\w{40,})",
    "a GitLab token": r"glpat-[\w-]{20,}",
    "a Slack token": r"xox[abeprs]-[0-9][\w-]{20,}",
    "a Slack webhook": r"hooks\.slack\.com/services/(?P<secret>T\w{8,}/B\w{8,}/\w{20,})",
    "a Stripe key": r"k_live_(?P<secret>[A-Za-z0-9]{20,})",
    "a Google API key": r"AIza[\w-]{35}",
    "an npm token": r"npm_[A-Za-z0-9]{36}",
    "a PyPI token": r"pypi-AgE[\w-]{50,}",
    "a Hugging Face token": r"hf_[A-Za-z]{34}\b",
    "a signed web token": r"eyJ(?<![\w-]eyJ)[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{20,}",
}
_PATTERNS = {label: re.compile(shape, re.ASCII) for label, shape in _SHAPES.items()}
_KEY_BEGINS = re.compile(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----")
_KEY_MATERIAL = re.compile(r"[A-Za-z0-9+/]{40}")
LONGEST_KEY = 16_000
_IN_URL = re.compile(r"://[^\s:/@]{0,100}:(?P<secret>[^\s/@$<{%]{6,200})@")
# Matched against lower-case text, for the same speed.
_ASSIGNED = [
    re.compile(
        name + r"""[a-z_]{0,12}["']?[ \t]{0,8}[:=]>?[ \t]{0,8}(?P<quote>["']?)"""
        r"(?P<secret>[a-z0-9+/=_!#*@-]{12,200})(?P=quote)(?![\w(.\[])"
    )
    for name in ("secret", "passw", "token", "api[_-]?key", "access[_-]?key", "private[_-]?key")
]
_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}  # str.lower can change a text's length
_PLACEHOLDER = re.compile(r"example|placeholder|dummy|changeme|your[_-]|xxxx|\*\*\*|^passw", re.IGNORECASE)
_LETTERS_THEN_DIGIT = re.compile(r"[A-Za-z][0-9]|[0-9][A-Za-z]")


@dataclass(frozen=True)
class LikelySecret:
    start: int
    end: int
    label: str


def find_secrets(text: str) -> list[LikelySecret]:
    """The likely secrets in `text`, in order. Overlapping ones are merged."""
    found: list[LikelySecret] = []
    for secret in sorted(_candidates(text), key=lambda secret: secret.start):
        if found and secret.start < found[-1].end:
            found[-1] = LikelySecret(found[-1].start, max(secret.end, found[-1].end), found[-1].label)
        else:
            found.append(secret)
    return found


def redact(text: str) -> str:
    """Mask each likely secret. Line breaks and diff signs are kept, so a diff keeps its numbering."""
    parts, position = [], 0
    for secret in find_secrets(text):
        first, *rest = text[secret.start : secret.end].split("\n")
        lines = [first and MASK, *map(_masked, rest)]
        parts += [text[position : secret.start], "\n".join(lines)]
        position = secret.end
    return "".join([*parts, text[position:]])


def ends_inside_key(text: str) -> bool:
    """Whether a private key begins in `text` and has not ended."""
    return bool(_KEY_BEGINS.search(text, max(text.rfind("-----END"), 0)))


def _masked(line: str) -> str:
    sign = line[0] if line.startswith(("+", "-", " ")) else ""
    return sign + MASK if line.strip("+- \t") else line


def _private_keys(text: str) -> Iterator[LikelySecret]:
    """Find PEM private keys, including truncated ones with no END line."""
    position = 0
    while begins := _KEY_BEGINS.search(text, position):
        position = start = begins.end()
        if _KEY_MATERIAL.search(text, start, start + 300):
            end = text.find("-----END", start, start + LONGEST_KEY)
            position = end if end >= 0 else min(start + LONGEST_KEY, len(text))
            yield LikelySecret(start, position, "a private key")


def _candidates(text: str) -> Iterator[LikelySecret]:
    yield from _private_keys(text)
    for label, pattern in _PATTERNS.items():
        for match in pattern.finditer(text):
            if not match[0].endswith("EXAMPLE"):  # as in AWS's documentation
                yield LikelySecret(*match.span(match.lastgroup or 0), label)
    for match in _IN_URL.finditer(text):
        if not _PLACEHOLDER.search(match["secret"]) and not match["secret"].isalpha():
            yield LikelySecret(*match.span("secret"), "a password in a URL")
    lowered = text.lower() if text.isascii() else text.translate(_LOWER)
    for pattern in _ASSIGNED:
        for match in pattern.finditer(lowered):
            value = match["secret"]
            # Names and words have a digit or two at most; generated values switch back and forth.
            if len(_LETTERS_THEN_DIGIT.findall(value)) > 1 and not _PLACEHOLDER.search(value):
                yield LikelySecret(*match.span("secret"), "a password or token")
