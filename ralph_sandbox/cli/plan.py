from pathlib import Path

import click

from ralph_sandbox.cli import options
from ralph_sandbox.cli.foreground import draft
from ralph_sandbox.cli.grouped_help import GroupedCommand
from ralph_sandbox.cli.setting_flags import setting_flags, typed_flags
from ralph_sandbox.cli.terminal import ask
from ralph_sandbox.config.declaration import Group
from ralph_sandbox.launch.build_spec import planning_spec


@click.command(cls=GroupedCommand)
@click.argument("goal", required=False)
@options.repo_option
@setting_flags(Group.LIMITS, Group.POLICY, Group.MODEL, Group.AGENT)
@options.json_option
def command(goal: str | None, repo: Path, as_json: bool, **flags: object) -> int:
    """Have the agent turn specs/*.md into a task list. Any other change that it makes is undone.

    The list is put into your working tree for review, but never over an edit of yours. The Ralph Playbook's
    PROMPT_plan.md is the prompt, if you have one.

    \b
    Examples:
      ralph-sandbox plan
      ralph-sandbox plan "Only the import feature" --max-iterations 3
    """
    return draft(planning_spec(repo, goal, typed_flags(flags), ask), as_json)
