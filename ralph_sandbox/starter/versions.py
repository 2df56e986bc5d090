"""Parses a version, or a range of versions, as each toolchain writes it."""

import re
from collections.abc import Callable
from dataclasses import dataclass

NUMBER = r"[0-9]{1,4}(?:\.[0-9]{1,4}){0,2}"
MAX_RANGE_LENGTH = 200

_NODE_LTS = {
    "argon": "4", "boron": "6", "carbon": "8", "dubnium": "10", "erbium": "12", "fermium": "14",
    "gallium": "16", "hydrogen": "18", "iron": "20", "jod": "22", "krypton": "24", "lithium": "26",
}  # fmt: skip
_MEANS_NEWEST = ("lts", "lts/*", "lts/-1", "latest", "stable", "current", "node", "*")
_RECENT = {"node": "22"}


@dataclass(frozen=True)
class Constraint:
    """Either one release or series (`version`), or a range."""

    accepts: Callable[[str], bool]  # takes three numbers: "22.14.0"
    version: str | None = None
    minimum: str | None = None  # set if the range is just a lower bound


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def padded(version: str, filler: int = 0) -> str:
    return ".".join(map(str, (*numbers(version), filler, filler)[:3]))


def exactly(version: str) -> Constraint:
    prefix = numbers(version)
    return Constraint(lambda found: numbers(found)[: len(prefix)] == prefix, ".".join(map(str, prefix)))


def at_least(text: str) -> Constraint | None:
    found = re.fullmatch(rf"({NUMBER})(?:(?:rc|beta)[0-9]+)?", text)
    if not found:
        return None
    return Constraint(lambda version: numbers(version) >= numbers(found[1]), minimum=found[1])


def parse_pin(tool: str, text: str) -> Constraint | None:
    """Parses a version as the files of nvm, pyenv, asdf and the like write it. None if it is not one."""
    text = text.lower()
    if text in _MEANS_NEWEST:
        return at_least(_RECENT.get(tool, "0"))
    if tool == "java":
        # Vendors number their builds differently, so only the major version counts.
        found = re.fullmatch(r"(?:[a-z][a-z0-9]*-)*(?:1\.)?([0-9]{1,2})(?:[.+_u-][\w.+-]*)?", text)
        return exactly(found[1]) if found else None
    if tool == "node":
        text = _NODE_LTS.get(re.sub("^lts[/-]", "", text), text)
    found = re.fullmatch(
        rf"(?:v|go|(?:ruby|c?python)[-@]?|prefix:)?({NUMBER})(?:\.[x*])*(?:-?p[0-9]+)?", text
    )
    if found:
        return exactly(found[1])
    return npm_range(text) if text.startswith(("^", "~", ">", "<")) else None


def npm_range(text: str) -> Constraint | None:
    import nodesemver  # here, to keep 30 ms out of the start of a run that pins no range

    if len(text) > MAX_RANGE_LENGTH or nodesemver.valid_range(text, False) is None:
        return None
    return Constraint(lambda version: bool(nodesemver.satisfies(version, text, False)))


def python_range(text: str) -> Constraint | None:
    """Parses a PEP 440 specifier, or else one of Poetry's own forms."""
    from packaging.specifiers import InvalidSpecifier, SpecifierSet  # here, since many runs read no range

    if len(text) > MAX_RANGE_LENGTH:
        return None
    try:
        return Constraint(SpecifierSet(text).contains)
    except InvalidSpecifier:
        return npm_range(re.sub(r"!=\s*[0-9.*]+|,", " ", text))


def composer_range(text: str) -> Constraint | None:
    # Composer's ~8.2 allows 8.3, as npm's ^8.2 does.
    text = re.sub(r"~(?=[0-9]+\.[0-9]+(?![0-9.]))", "^", text)
    return npm_range(re.sub(r"\|+", "||", text).replace(",", " "))


def gem_range(text: str) -> Constraint | None:
    return parse_pin("ruby", text) if text[:1].isdigit() else python_range(text.replace("~>", "~="))
