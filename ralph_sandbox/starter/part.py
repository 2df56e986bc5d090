"""What `init` learns about one toolchain in one folder.

What `init` writes is trusted unseen. So whatever needs trust (policies, packages, tools) is a fixed name or a
version number, and the project's own words reach only commands, quoted, which run inside the sandbox.
"""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from ralph_sandbox.starter.pins import Pin

T = TypeVar("T")


@dataclass
class Part:
    name: str  # as the user knows it: "Node (pnpm)"
    tool: str | None = None  # its key in `[image] tools`
    setup: list[str] = field(default_factory=list)
    verify: list[str] = field(default_factory=list)
    policies: list[str] = field(default_factory=list)
    apt: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    pins: list[Pin] = field(default_factory=list)  # beyond those that `read_pins` finds
    tested: list[str] = field(default_factory=list)  # versions of the tool that it is known to work with
    notes: list[str] = field(default_factory=list)  # what is left out, each with the way to get it in


def distinct(items: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(items))


def in_folder(way: str, command: str) -> str:
    """`command`, run in another folder. The commands after it stay where they were."""
    return command if way == "." else f"(cd {shlex.quote(way)} && {command})"
