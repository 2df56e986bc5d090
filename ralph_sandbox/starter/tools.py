"""Chooses the `[image] tools` value that suits a project's pins."""

import json
import re
from collections.abc import Collection, Mapping, Sequence

from ralph_sandbox.starter.pins import Pin
from ralph_sandbox.starter.versions import NUMBER, numbers, padded

# What the default image, Debian 13, has.
IN_DEFAULT_IMAGE = {"node": "20.19.2", "python": "3.13.5"}

# The series to try for a range, best first. Development tools drop an old Node long before the packages that
# they build do, and an old Gradle or Maven plugin does not start on a new Java.
_SERIES = {
    "node": ("24", "22", "26", "20", "18", "16", "14", "12"),
    "python": ("3.13", "3.12", "3.14", "3.11", "3.10", "3.9", "3.8", "3.7"),
    "java": ("17", "21", "25"),
    "ruby": ("3.4", "3.3", "3.2", "4.0", "3.1", "3.0", "2.7"),
    # conda-forge's older builds lack extensions that PHPUnit needs.
    "php": ("8.4", "8.5", "8.3", "8.2", "8.1", "8.0", "7.4"),
}
# conda-forge lacks whole series of these, so every series that fits is offered.
_WITH_GAPS = ("ruby", "php")
_UNPINNED = {"java": "21", "ruby": "latest", "php": "8.4"}
# How many numbers name a series.
_SERIES_LENGTH = {"node": 1, "java": 1}
# Stands for the last release of a series.
_LAST = 999


def choose(tool: str, pins: Sequence[Pin], tested: Collection[str] = ()) -> str:
    """The `[image] tools` value for `tool`. If its pins contradict each other, the weakest are dropped.

    `tested` holds versions that the project is known to work with. Within a range, those are preferred.
    """
    pins = [pin for pin in pins if pin.tool == tool]
    if selected := next((pin.wanted.version for pin in pins if pin.wanted.version), None):
        return _with_series_fallback(tool, selected)
    if tool not in _SERIES:
        minimum = max((pin.wanted.minimum or "0" for pin in pins), key=numbers, default="0")
        return "latest" if minimum == "0" else f">={minimum}"
    if not pins and tool in _UNPINNED:
        return _UNPINNED[tool]

    def fits(version: str) -> bool:
        return all(pin.wanted.accepts(padded(version, _LAST)) for pin in pins)

    known = {series(tool, version) for version in tested}
    if fitting := sorted(filter(fits, _SERIES[tool]), key=lambda version: version not in known):
        return "|".join(fitting) if tool in _WITH_GAPS else fitting[0]
    # No known series fits, so try the versions that the pins themselves mention.
    mentioned = [version for pin in pins for version in re.findall(NUMBER, pin.text)]
    for version in (*(series(tool, version) for version in mentioned), *mentioned, *map(padded, mentioned)):
        if fits(version):
            return _with_series_fallback(tool, version)
    return choose(tool, pins[:-1], tested)


def first_choice(value: str) -> str | None:
    """The release that a value of `choose` most likely installs. None for `latest` or a minimum."""
    first = value.partition("|")[0]
    return padded(first, _LAST) if re.fullmatch(NUMBER, first) else None


def series(tool: str, version: str) -> str:
    return ".".join(version.split(".")[: _SERIES_LENGTH.get(tool, 2)])


def as_toml(tools: Mapping[str, str]) -> str:
    return "tools = { " + ", ".join(f"{tool} = {json.dumps(value)}" for tool, value in tools.items()) + " }"


def _with_series_fallback(tool: str, version: str) -> str:
    """`version`, or else any release of its series, since conda-forge lacks many single releases."""
    return "|".join(dict.fromkeys((version, series(tool, version))))
