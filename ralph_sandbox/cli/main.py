"""The `ralph-sandbox` command. It loads a subcommand only when needed, prints errors and exits."""

import os
import sys
from importlib import import_module

import click
from click.shell_completion import CompletionItem

from ralph_sandbox.cli.quick_imports import without_garbage_collection
from ralph_sandbox.cli.terminal import colour
from ralph_sandbox.core.errors import RalphError
from ralph_sandbox.core.text import closest, plain

INTERRUPTED = 130

# The summaries stand here so that `--help` imports no command.
COMMANDS = {
    "Run": {
        "run": "Run a task in a loop until it is done",
        "resume": "Continue a run that stopped, with new limits if you like",
        "batch": "Run a list of jobs under one budget",
        "demo": "Watch a run with a scripted model: no key, no cost",
    },
    "Prepare": {
        "init": "Write a ralph.toml and a prompt for this project",
        "check": "Rehearse the set-up and the checks, with no key",
        "shell": "Open a terminal in a sandbox like the agent's",
        "spec": "Turn an idea into specs and a task list, by interview",
        "plan": "Turn specs into a task list",
    },
    "Follow and control": {
        "status": "Show one run, or list them",
        "logs": "Print what a run did",
        "watch": "Open the dashboard",
        "steer": "Leave a note for the next iteration",
        "pause": "Hold a run after its current iteration",
        "cancel": "End a run, and keep its work",
        "rollback": "Return a stopped run to an earlier iteration",
    },
    "Review": {
        "report": "Write a run's report",
        "diff": "Show what a run changed",
        "merge": "Bring a run's branch into yours",
        "pr": "Push a run's branch, and open a draft pull request",
    },
    "Lock down": {
        "policy": "Show the effective rules, or check a host against them",
        "trust": "Review and accept what a repo's own files ask for",
        "selftest": "Prove the lockdown on this machine",
    },
    "Look after this machine": {
        "doctor": "Check the engine, images, credential, repo and task",
        "build": "Build the images",
        "clean": "Remove leftovers and old runs",
        "completion": "Print a shell completion script",
    },
}
_SUMMARIES = {name: summary for group in COMMANDS.values() for name, summary in group.items()}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUMMARIES:
            return None
        with without_garbage_collection():
            command: click.Command = import_module(f"ralph_sandbox.cli.{cmd_name}").command
        command.name = cmd_name
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _SUMMARIES and not args[0].startswith("-") and not ctx.resilient_parsing:
            hint = f" Did you mean {name!r}?" if (name := closest(args[0], _SUMMARIES)) else ""
            ctx.fail(f"No such command {args[0]!r}.{hint}")
        return super().resolve_command(ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """Click's own method would import every command, to read its summary."""
        names = [
            CompletionItem(name, help=text)
            for name, text in _SUMMARIES.items()
            if name.startswith(incomplete)
        ]
        return [*names, *click.Command.shell_complete(self, ctx, incomplete)]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _SUMMARIES))
        for purpose, group in COMMANDS.items():
            with formatter.section(purpose):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in group.items()])


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Each command's --help has examples. To begin: ralph-sandbox demo",
)
@click.version_option(package_name="ralph-sandbox")
@click.option("--debug", is_flag=True, expose_value=False, help="Show a traceback with any error.")
def cli() -> None:
    """Run Claude Code in a Ralph loop, in disposable, locked-down containers."""


def main() -> None:
    arguments, debug = _without_debug(sys.argv[1:])
    try:
        code = cli.main(arguments, "ralph-sandbox", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        code = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        code = INTERRUPTED
    except Exception as error:
        if debug:
            raise
        code = _explain(error)
    sys.exit(code if isinstance(code, int) else 0)


def _without_debug(arguments: list[str]) -> tuple[list[str], bool]:
    """Takes out `--debug`, which may stand anywhere before `--`, and says whether it was there."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    flags = [argument for argument in arguments[:end] if argument != "--debug"]
    return flags + arguments[end:], len(flags) < end


def _explain(error: Exception) -> int:
    """Prints an error's cause and next step, and returns its exit code."""
    if isinstance(error, RalphError):
        known = error
    elif isinstance(error, OSError) and error.strerror:
        where = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        known = RalphError(f"{where}{error.strerror}.", "Add --debug to see where.")
    else:
        cause = f"ralph-sandbox has a bug: {type(error).__name__}: {error}"
        known = RalphError(cause, "Add --debug for a traceback to report.")
    click.echo(click.style("Error: ", fg="red", bold=True) + plain(known.cause), err=True, color=colour())
    if known.next_step:
        click.echo(plain(known.next_step), err=True)
    return known.exit_code
