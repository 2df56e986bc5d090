"""Lays out the `--help` of a command with many flags: the common ones first, and the rest by subject."""

from typing import Any

import click

from ralph_sandbox.config.declaration import Group

COMMON, OTHER = "Common options", "Other options"
_FLAG_WIDTH = 26  # the same in every section, so that the columns line up
_SECTIONS = (COMMON, *(group.value for group in Group), OTHER)


class GroupedOption(click.Option):
    def __init__(self, *args: Any, section: str = COMMON, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.section = section


class GroupedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows: dict[str, list[tuple[str, str]]] = {title: [] for title in _SECTIONS}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                rows[parameter.section if isinstance(parameter, GroupedOption) else OTHER].append(row)
        for title in filter(rows.get, _SECTIONS):
            with formatter.section(title):
                formatter.write_dl(
                    [(flags.ljust(_FLAG_WIDTH), text) for flags, text in rows[title]], _FLAG_WIDTH
                )
