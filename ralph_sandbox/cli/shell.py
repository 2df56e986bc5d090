import sys
from pathlib import Path

import click

from ralph_sandbox.cli import options
from ralph_sandbox.cli.setting_flags import setting_flags, typed_flags
from ralph_sandbox.cli.terminal import ask, progress
from ralph_sandbox.config.declaration import Group
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.engines.connect import ensure_engine
from ralph_sandbox.images.ensure import with_current_scripts
from ralph_sandbox.launch import shell
from ralph_sandbox.launch.build_spec import rehearsal_spec
from ralph_sandbox.launch.execute import stop_signals
from ralph_sandbox.launch.prepare import prepare
from ralph_sandbox.launch.prepare_resume import own_images
from ralph_sandbox.launch.temporary import temporary_run, temporary_store
from ralph_sandbox.store.runs import Store
from ralph_sandbox.views.rehearsal import RehearsalConsole

_COMMAND_HINT = "A command goes after --, as in `ralph-sandbox shell -- npm test`."
_NOT_KEPT = "This is a copy: what you change here is not kept."


class _WithCommand(click.Command):
    """Keeps what follows `--` apart. Click would drop the `--`, and take the next word for a run's id."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        try:
            rest = super().parse_args(ctx, args[:end])
        except click.UsageError as error:
            raise click.UsageError(f"{error.format_message()}\n{_COMMAND_HINT}", ctx) from None
        ctx.params["words"] = args[end + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND]"]


@click.command(cls=_WithCommand)
@options.run_argument
@options.repo_option
@click.option("--no-setup", is_flag=True, help="Do not run the set-up first.")
@setting_flags(Group.SETUP, Group.POLICY, "include", "from_", "engine")
def command(run_id: str | None, repo: Path, no_setup: bool, words: list[str], **typed: object) -> int:
    """Open a terminal, or run one COMMAND, in a sandbox like the agent's. It needs no key.

    The sandbox has a run's lockdown, policy and services, and a copy of the repo after the set-up. With RUN,
    it has that run's work, settings and image. Nothing that you change in it is kept.

    A COMMAND of one word is a command line for bash. Standard output and the exit code are the command's own.
    What it prints reaches your terminal unfiltered, as with ssh.

    \b
    Examples:
      ralph-sandbox shell
      ralph-sandbox shell 3fa9c1
      ralph-sandbox shell --policy npm -- npm view react version
    """
    flags, images = typed_flags(typed), None
    if run_id is None:
        spec = rehearsal_spec(repo, None, flags, ask, None)
    elif "from_" in flags:
        raise UsageError("RUN and --from both say where to start.", "Give one of them.")
    else:
        try:
            stored = Store().find(run_id, repo)
        except UsageError as error:
            raise UsageError(error.cause, f"{error.next_step} {_COMMAND_HINT}") from None
        spec = shell.spec_on_work_of(stored, flags)
        images = own_images(ensure_engine(progress, ask, spec.config.settings.cluster), stored.state())
    console = RehearsalConsole(sys.stderr, "A sandbox on a copy of")
    prepared = prepare(spec, progress, ask, temporary_store(spec.config.settings.cluster), images)
    with stop_signals() as interrupted, temporary_run(prepared, [console.show], interrupted) as run:
        if not (no_setup or run.set_up()):
            console.explain_failure()
        assert prepared.engine
        image = with_current_scripts(prepared.engine, run.recorder.state.terms.images["sandbox"], progress)
        progress(_NOT_KEPT if words else f"{_NOT_KEPT} Type `exit` to leave.")
        # The command has the terminal, so the gateway's refusals are shown afterwards.
        with console.held_back():
            end = shell.connect(run, image, words)
    if end.cause:
        progress(f"The sandbox ended: {end.cause}.")
    return end.code
