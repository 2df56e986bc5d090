"""The `[image] tools` setting: a version for each toolchain.

A version is a prefix ("22", "3.12"), a conda range (">=22.12,<23") or "latest". Several, joined by `|`, are
tried in order.
"""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from ralph_sandbox.core.text import closest
from ralph_sandbox.images.recipe import TOOLCHAINS

_NUMBER = r"\d+(\.\d+)*"
_BOUND = rf"([<>]=?|[=!~]=){_NUMBER}|([=!]=)?{_NUMBER}\.\*"
_CHOICE = re.compile(rf"\*|latest|{_NUMBER}|({_BOUND})(,({_BOUND}))*", re.ASCII)
# What other version managers call a toolchain, and the programs that come with one.
_OTHER_NAMES = {
    "nodejs": "node", "npm": "node", "python3": "python", "pip": "python", "golang": "go", "cargo": "rust",
    "jdk": "java", "openjdk": "java", "maven": "java", "bundler": "ruby", "composer": "php",
}  # fmt: skip


def _tool(name: str) -> str:
    if name in TOOLCHAINS:
        return name
    if meant := _OTHER_NAMES.get(name.lower()) or closest(name.lower(), TOOLCHAINS, 0.7):
        raise ValueError(f"there is no such toolchain; did you mean {meant}? These are known: {_known()}")
    raise ValueError(f"only {_known()} can be pinned; install any other tool with image.apt or in setup")


def _known() -> str:
    return ", ".join(TOOLCHAINS)


def _version(value: object) -> str:
    if isinstance(value, float):
        raise ValueError('put the version in quotes, like "3.10": as a number, 3.10 is the same as 3.1')
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ValueError('give one version, like "22"')
    choices = [re.sub(r"\s*([<>=!~,]+)\s*", r"\1", choice.strip()) for choice in str(value).split("|")]
    if not all(map(_CHOICE.fullmatch, choices)):
        raise ValueError(
            f'{value!r} is not a version; write it like "22", "3.12.4", ">=22.12,<23", "22.14|22" or "latest"'
        )
    return "|".join(choices)


Tools = dict[Annotated[str, AfterValidator(_tool)], Annotated[str, BeforeValidator(_version)]]
