import sys
from pathlib import Path

import click

from ralph_sandbox.cli import options
from ralph_sandbox.cli.grouped_help import GroupedCommand
from ralph_sandbox.cli.setting_flags import ALL_GROUPS, setting_flags, typed_flags
from ralph_sandbox.cli.terminal import ask, print_json, progress
from ralph_sandbox.config.declaration import Group
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.launch.build_spec import rehearsal_spec
from ralph_sandbox.launch.execute import stop_signals
from ralph_sandbox.launch.prepare import prepare
from ralph_sandbox.launch.temporary import temporary_run, temporary_store
from ralph_sandbox.views import rehearsal

_SANDBOX_FLAGS = {"setup", "policy", "allow", "deny", "include", "from_"}
_LOOK_INSIDE = "To look inside, type `ralph-sandbox shell`"


@click.command(cls=GroupedCommand)
@click.argument("task", required=False)
@options.repo_option
@setting_flags(*ALL_GROUPS, common=(Group.CHECKS, Group.SETUP, Group.POLICY))
@options.json_option
def command(task: str | None, repo: Path, as_json: bool, **flags: object) -> int:
    """Rehearse the set-up and the checks, in the sandbox that a run would use. It needs no key.

    It works on a copy of the repo and stores no run. It takes the flags of `run`, and a TASK, since a task
    file can name a check. A failure ends with its likely cause and cure.

    With --json, it prints `ok`, `denied`, `warnings`, `setup`, `verify` and any `holdout`. Each stage is null
    if it did not run, or else has the fields of the journal's `checked` event.

    \b
    Examples:
      ralph-sandbox check
      ralph-sandbox check --policy npm --setup "npm ci" --verify "npm test"

    \b
    Exit codes:
      0 all passed, 1 something failed, 2 wrong usage or nothing to check, 130 cancelled
    """
    explicit = typed_flags(flags)
    spec = rehearsal_spec(repo, task, explicit, ask, sys.stdin.buffer if sys.stdin else None)
    if not (spec.verify or spec.config.settings.setup):
        raise UsageError(
            "There is nothing to check: no set-up and no check is set.",
            "Type `ralph-sandbox init` to find them, or give --setup and --verify.",
        )
    console = rehearsal.RehearsalConsole(sys.stderr if as_json else sys.stdout, "Checking a copy of")
    prepared = prepare(spec, progress, ask, temporary_store(spec.config.settings.cluster))
    with stop_signals() as interrupted, temporary_run(prepared, [console.show], interrupted) as run:
        passed = run.set_up() and run.verify()
        # Give the verdict before the workspace is removed, which can take a while.
        if passed:
            console.announce_success(verified=bool(spec.verify))
        else:
            console.explain_failure(
                _LOOK_INSIDE
                + (", with the same set-up and policy flags" if explicit.keys() & _SANDBOX_FLAGS else "")
            )
    if as_json:
        print_json(rehearsal.as_json(run.recorder.state))
    return 0 if passed else 1
