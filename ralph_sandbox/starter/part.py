"""What `init` learns about one toolchain in one folder.

The file that `init` writes is trusted without review. So every setting that needs trust (policies, packages,
tools) is a fixed name or a version number. Text from the project goes only into commands, quoted, and those
run inside the sandbox.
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
    junit: list[str] = field(default_factory=list)  # the reports that the checks write, from its folder


def distinct(items: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(items))


def in_folder(relative: str, command: str) -> str:
    """Wraps `command` to run in another folder, in a subshell so that later commands are not affected."""
    return command if relative == "." else f"(cd {shlex.quote(relative)} && {command})"
