"""Decodes users' files, and makes untrusted text safe to show."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

import webencodings

from ralph_sandbox.core.errors import UsageError

# No sequence spans a line or another introducer: matching is linear, and an unfinished one hides nothing.
_SEQUENCE = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"
    r"|(?:\x1b[\]PX^_]|[\x90\x98\x9d-\x9f])[^\x07\x1b\n\x80-\x9f]*(?:\x07|\x1b\\|\x9c)"
    r"|\x1b[ -/]*[0-~]"
)
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f"  # C0 but for tab and newline, DEL, C1
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # direction marks, overrides and isolates
    r"\ud800-\udfff]"  # lone surrogates, which no encoder takes
)
_SEPARATOR = re.compile(r"[\u2028\u2029]")
_CUT = "..."


def decode(data: bytes, name: str) -> str:
    """The text of a user's file: UTF-8, unless a byte-order mark says UTF-16. Line ends are kept."""
    try:
        text, _ = _decode(data, "strict")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        cause = f"{name}:{line}: this is not UTF-8 text, or UTF-16 with a byte-order mark."
        raise UsageError(cause, "Save it as UTF-8.") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise UsageError(
            f"{name}:{line}: a NUL byte, which text does not hold.",
            "Remove it. If the file is UTF-32, or UTF-16 with no byte-order mark, save it as UTF-8.",
        )
    return text


def decode_leniently(data: bytes) -> str:
    """As `decode`, for a file that is only searched or shown. A bad byte becomes U+FFFD."""
    return _decode(data, "replace")[0]


def encode_like(text: str, model: bytes) -> bytes:
    """`text` in the encoding of the file `model`, with a byte-order mark if that has one."""
    _, encoding = _decode(model, "replace")
    mark = "\ufeff".encode(encoding)
    return (mark if model.startswith(mark) else b"") + text.encode(encoding, "backslashreplace")


def _decode(data: bytes, errors: str) -> tuple[str, str]:
    text, encoding = webencodings.decode(data, "utf-8", errors)
    return text, encoding.name


def split_lines(text: str) -> list[str]:
    """Lines as an editor numbers them. `str.splitlines` also breaks at form feeds and the like."""
    return re.split(r"\r\n|\r|\n", text)


def certificates_in(text: str) -> list[str]:
    """The PEM certificates in `text`. A private key in the same file is left out."""
    pems = re.findall(r"(?s)-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", text)
    return [f"{pem}\n" for pem in pems]


def plain(text: str) -> str:
    """Remove all that could drive a terminal or reorder what it shows. Newlines and tabs stay."""
    return _SEPARATOR.sub("\n", _UNSAFE.sub("", _SEQUENCE.sub("", text)))


def one_line(text: str, width: int = 200) -> str:
    """`plain` text on one line of at most `width` characters."""
    line = " ".join(plain(text).split())
    if len(line) <= width:
        return line
    return (line[: max(width - len(_CUT), 0)].rstrip() + _CUT)[:width]


def tail(text: str, limit: int) -> str:
    """The end of `text` in at most `limit` characters, marked if cut. It is not sanitised."""
    if len(text) <= limit:
        return text
    return (_CUT + text[len(text) - limit + len(_CUT) :])[:limit]


def both_ends(text: str, limit: int) -> str:
    """The start and the end of `text`, `limit` characters in all, and how much lay between them."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[len(text) - half :]}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def in_tags(kind: str, text: str) -> str:
    """Quotes untrusted text for a prompt. The tags carry its hash, so the text cannot hold its own end."""
    tag = f"{kind}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}"
    return f"<{tag}>\n{text}\n</{tag}>"


def join_first(items: Sequence[str], limit: int, separator: str = ", ") -> str:
    """The first `limit` items, then "and N more" if there are others."""
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return separator.join(items[:limit]) + more


def first_names(paths: Sequence[str], limit: int = 20) -> tuple[str, ...]:
    """The first paths, made safe to show, then "and N more" if there are others."""
    more = (f"and {len(paths) - limit} more",) if len(paths) > limit else ()
    return (*map(one_line, paths[:limit]), *more)


def split_names(names: Sequence[str]) -> tuple[Sequence[str], int]:
    """Takes a result of `first_names` apart: the names, and how many more there were."""
    more = re.fullmatch(r"and ([0-9]+) more", names[-1]) if names else None
    return (names[:-1], int(more[1])) if more else (names, 0)


def join_names(names: Sequence[str], limit: int) -> str:
    """As `join_first`, for a result of `first_names`, which may have left some out already."""
    named, more = split_names(names)
    more += len(named[limit:])
    return "; ".join(named[:limit]) + (f" and {more:,} more" if more else "")


def list_paths(paths: Iterable[str]) -> str:
    """The first few of `paths` in sorted order, made safe to show in a message."""
    return join_first([one_line(path, 100) for path in sorted(set(paths))], 5)


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known word that `word` is most likely a typo of, or None."""
    return next(iter(get_close_matches(word, list(known), 1, cutoff)), None)
