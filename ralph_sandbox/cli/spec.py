from pathlib import Path

import click

from ralph_sandbox.cli import options
from ralph_sandbox.cli.foreground import draft
from ralph_sandbox.cli.grouped_help import GroupedCommand
from ralph_sandbox.cli.setting_flags import setting_flags, typed_flags
from ralph_sandbox.cli.terminal import ask
from ralph_sandbox.config.declaration import Group
from ralph_sandbox.launch.build_spec import interview_spec


@click.command(cls=GroupedCommand)
@click.argument("idea")
@options.repo_option
@setting_flags(Group.LIMITS, Group.POLICY, Group.MODEL, Group.AGENT)
@options.json_option
def command(idea: str, repo: Path, as_json: bool, **flags: object) -> int:
    """Have the agent interview you about IDEA, then write specs/*.md and a prd.json.

    The files are put into your working tree for review, but never over an edit of yours. Answers are read
    from standard input, one a line.

    \b
    Examples:
      ralph-sandbox spec "A command that imports bank statements"
      ralph-sandbox spec "Dark mode" < answers.txt
    """
    return draft(interview_spec(repo, idea, typed_flags(flags), ask), as_json)
