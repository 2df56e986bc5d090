"""Makes command-line flags from the declarations in config/settings.py."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, TypeVar

import click

from ralph_sandbox.cli.grouped_help import COMMON, GroupedOption
from ralph_sandbox.config.declaration import Group
from ralph_sandbox.config.settings import SETTINGS, Settings, describe_default, flag_of
from ralph_sandbox.config.values import unit_of

Command = TypeVar("Command", bound=Callable[..., Any])

ALL_GROUPS = tuple(group for group in Group if group is not Group.NO_FLAG)


def setting_flags(
    *wanted: Group | str, common: Collection[Group] = ALL_GROUPS
) -> Callable[[Command], Command]:
    """A decorator that adds a flag for each setting that is named, or is in one of these groups.

    `--help` shows first the common flags of the groups in `common`.
    """

    def decorate(command: Command) -> Command:
        for name, declared in reversed(SETTINGS.items()):
            if name in wanted or declared.group in wanted:
                command = _option(name, declared.common and declared.group in common)(command)
        return command

    return decorate


def typed_flags(flags: Mapping[str, object]) -> dict[str, object]:
    """The flags that the user typed. The others must not override weaker sources."""
    return {name: value for name, value in flags.items() if value not in (None, ())}


def _option(name: str, is_common: bool) -> Callable[[Command], Command]:
    """Click passes the text on as it is. The setting's own type reads it, as it does a file's."""
    declared, unit, default = SETTINGS[name], unit_of(Settings, name), describe_default(name)
    repeats = isinstance(declared.default, tuple)
    text = declared.help + (" Repeats." if repeats else "") + (f" [default: {default}]" if default else "")
    section = COMMON if is_common else declared.group.value
    option = partial(click.option, cls=GroupedOption, section=section, help=text)
    if isinstance(declared.default, bool):
        flags = flag_of(name) + f"/{flag_of(f'no_{name}')}" * declared.negatable
        return option(flags, name, is_flag=True, default=None)
    metavar = declared.metavar or (unit.metavar if unit else None)
    return option(flag_of(name), name, multiple=repeats, metavar=metavar)
