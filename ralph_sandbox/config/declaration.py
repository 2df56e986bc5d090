"""The vocabulary in which settings.py declares each setting.

A declaration is the only place that describes a setting. Its flag, its RALPH_* variable, its API keyword, the
trust prompt, the machine's ceilings and the table in docs/settings.md are all derived from it.
"""

from dataclasses import dataclass
from enum import Enum
from typing import Any

from pydantic import Field


class Group(Enum):
    """Related settings. A command takes the flags of whole groups. The value is the title in `--help`."""

    TASK = "Task"
    CHECKS = "Checks"
    EVIDENCE = "Verification"
    SETUP = "Set-up"
    LIMITS = "Limits"
    LANES = "Lanes"
    POLICY = "Network"
    MODEL = "Model and notifications"
    PUBLISH = "Pull request"
    AGENT = "Agent and engine"  # fixed for the life of a run, like TASK, so `resume` does not take them
    NO_FLAG = "Without a flag"


class Trust(Enum):
    """Whether a repository's ralph.toml may give the setting. The value is the wording in the manual."""

    FREE = "freely"  # it only tightens, or acts only inside the sandbox
    ASK = "trust"  # the user is asked, unless their own settings say the same
    TO_RAISE = "trust to raise"  # a cap, where 0 or no value means unlimited
    TO_LOWER = "trust to lower"  # a floor
    AS_POLICY = "trust for what it opens"  # it becomes policy entries, and each of those is judged
    NEVER = "never"  # it reaches outside the sandbox, or says what spending costs


@dataclass(frozen=True)
class Setting:
    default: Any
    help: str
    group: Group
    trust: Trust
    flag: str = ""  # if it is not the setting's own name
    metavar: str | None = None  # the flag's placeholder; a number takes its unit's
    when_unset: float | None = None  # the usual value of a limit whose default is worked out for each run
    default_text: str = "{}"  # how the default is described; {} stands for its value
    more: str = ""  # a link to the manual's section on it
    common: bool = False  # `--help` shows it first
    negatable: bool = False  # it also has a --no- flag, so that `resume` can switch it off
    adds_up: bool = False  # the lists from all sources are joined; otherwise the strongest source wins
    secret: bool = False  # it can hold a password or a token, so it is never stored or printed
    ceiling: bool = False  # the machine-wide policy can cap it
    free_suffixes: tuple[str, ...] = ()  # a path with one of these endings needs no trust


def setting(default: object, help: str, group: Group, trust: Trust = Trust.ASK, **details: Any) -> Any:
    """Returns a pydantic field that carries its `Setting`. `details` are that class's optional fields."""
    declared = Setting(default, help, group, trust, **details)
    field: Any = Field(default, repr=not declared.secret)
    field.metadata.append(declared)
    return field
