import sys
from pathlib import Path

import click

from ralph_sandbox.cli import options
from ralph_sandbox.cli.grouped_help import GroupedCommand, GroupedOption
from ralph_sandbox.cli.quick_imports import without_garbage_collection, without_rich
from ralph_sandbox.cli.setting_flags import ALL_GROUPS, setting_flags, typed_flags
from ralph_sandbox.cli.terminal import ask, progress


@click.command(cls=GroupedCommand)
@click.argument("task", required=False)
@options.repo_option
@setting_flags(*ALL_GROUPS)
@options.detach_option(cls=GroupedOption)
@options.json_option
def command(task: str | None, repo: Path, detach: bool, as_json: bool, **flags: object) -> int:
    """Give TASK to the agent again and again, in a fresh sandbox each time, until it is done.

    TASK is text, a file, a GitHub issue's URL, or - for standard input. Without one, the repo's PROMPT.md or
    task list is used. The work lands on a new branch; only --in-place touches your working tree.

    \b
    Examples:
      ralph-sandbox run "Fix the failing tests" --verify "make test"
      ralph-sandbox run prd.json --policy npm --setup "npm ci" --verify "npm test" --max-cost 10
      ralph-sandbox run PROMPT.md --max-time 6h --detach
      ralph-sandbox run "Now add the docs" --from 3fa9c1
      ralph-sandbox run https://github.com/OWNER/REPO/issues/12 --pr

    \b
    Exit codes:
      0 completed, 1 failed, 2 wrong usage, 3 a limit, 4 stalled or blocked, 130 cancelled
    """
    # Imported here, since they take twice as long to load as all that --help and completion need.
    with without_garbage_collection(), without_rich():
        from ralph_sandbox.cli.foreground import run_and_show
        from ralph_sandbox.launch.build_spec import run_spec
        from ralph_sandbox.launch.prepare import prepare

    spec = run_spec(repo, task, typed_flags(flags), ask, sys.stdin.buffer if sys.stdin else None)
    return run_and_show(prepare(spec, progress, ask), as_json, detach)
