"""Options that several commands share."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _value(flag: str, metavar: str, text: str) -> Callable[[Any], Any]:
    return click.option(flag, metavar=metavar, help=text)


def _values(flag: str, metavar: str, text: str) -> Callable[[Any], Any]:
    return click.option(flag, metavar=metavar, multiple=True, help=f"{text} Repeats.")


def _switch(flag: str, text: str) -> Callable[[Any], Any]:
    return click.option(flag, is_flag=True, help=text)


def _complete_run(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    from ralph_sandbox.store.runs import Store

    return [run.id for run in reversed(Store().runs()) if run.id.startswith(start)]


run_argument = click.argument("run_id", metavar="[RUN]", required=False, shell_complete=_complete_run)
repo_option = click.option(
    "-C",
    "--repo",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    metavar="DIR",
    help="The repository, or a project's folder in it. [default: .]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask.")
detach_option = _switch("--detach", "Run in the background, and survive logout.")
include_option = _values("--include", "GLOB", "Bring in ignored files, which are never committed.")
from_option = click.option(
    "--from", "from_", metavar="REF|RUN", help="Start at this commit, or at another run's work."
)

policy_options = _together(
    _values("--policy", "NAME|FILE", "A preset or a policy file. [default: strict, the model only]"),
    _values("--allow", "HOST", "Let the sandbox reach HOST[:PORT]."),
    _values("--deny", "HOST", "Refuse HOST[:PORT], whatever allows it."),
)

setup_options = _together(
    _value("--setup", "CMD", "Installs dependencies, before iteration 1 and on the clean checkout."),
    _switch("--no-cache", "Set up with empty caches, and keep no download for later."),
    _value("--verify-timeout", "TIME", "For each check and the set-up. [default: 30m]"),
)

check_options = _together(
    _value(
        "--completion-promise", "TEXT", "What the agent says when done. [default: the prompt's, or COMPLETE]"
    ),
    _values("--verify", "CMD", "A check that must pass, on a clean checkout too."),
    setup_options,
    _values("--protect", "GLOB", "Paths whose changes are undone."),
    _values("--scope", "GLOB", "Only these paths may change; other changes are undone."),
)

limit_options = _together(
    _value("--max-iterations", "N", "0 is no cap. [default: 10, or twice the open tasks]"),
    _value("--max-cost", "USD", "Enforced at the gateway. [default: 25]"),
    _value("--max-tokens", "N", "Input, output and cached tokens together."),
    _value("--max-time", "TIME", "For the whole run, such as 90s, 30m or 1h30m. [default: 8h]"),
    _value("--iteration-timeout", "TIME", "For one iteration. [default: 1h]"),
    _value("--idle-timeout", "TIME", "For an agent that prints nothing. [default: 15m]"),
    _value("--max-stalls", "N", "Iterations in a row that change nothing new. [default: 3]"),
    _value("--max-context", "TOKENS", "End an iteration at this context size, and start a fresh one."),
    _value("--max-calls-per-hour", "N", "Pace the model calls."),
    _value("--max-workspace-size", "SIZE", "Stop when the workspace and its caches grow past this."),
    _value("--min-free-space", "SIZE", "Stop when the disk has less than this left."),
    _switch("--allow-overage", "Let a subscription spend paid overage."),
)

model_options = _together(
    _value("--model", "ID", "[default: the agent's own]"),
    _value("--effort", "LEVEL", "[default: the agent's own]"),
    _values("--notify", "URL", "An Apprise URL, told of the end and of long waits."),
)

# Fixed for the life of a run, so `resume` does not take them.
start_options = _together(
    _value("--agent", "NAME", "claude, opencode, or one from your config file. [default: claude]"),
    include_option,
    _switch("--repo-hooks", "Run the repo's Claude Code hooks, inside the sandbox."),
    _switch("--repo-mcp", "Start the repo's MCP servers, inside the sandbox."),
)

run_options = _together(
    repo_option,
    _value("--tasks", "FILE", "A task list: prd.json, or markdown with checkboxes."),
    check_options,
    limit_options,
    policy_options,
    model_options,
    start_options,
    from_option,
    _switch("--keep-context", "Carry one conversation through all iterations."),
    _switch("--in-place", "Mount the working tree itself. Weaker: see docs/security.md."),
)


def given(flags: Mapping[str, object]) -> dict[str, object]:
    """The flags that the user typed, so that the rest fall to weaker sources."""
    return {name: value for name, value in flags.items() if value not in (None, (), False)}
