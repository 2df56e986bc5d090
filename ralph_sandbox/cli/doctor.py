from dataclasses import asdict
from pathlib import Path

import click

from ralph_sandbox.cli.options import json_option, repo_option
from ralph_sandbox.cli.setting_flags import setting_flags, typed_flags
from ralph_sandbox.cli.terminal import ask, colour, print_json, progress
from ralph_sandbox.core.text import plain
from ralph_sandbox.launch.diagnosis import LiveCheck, diagnose

_COLOURS = {"ok": "green", "note": "yellow", "failed": "red"}


@click.command()
@repo_option
@click.option("--live", is_flag=True, help="Also make one smallest call to the model, for a cent or less.")
@click.option("--agent", metavar="NAME", help="The agent to check, such as codex.")
@click.option("--model", metavar="ID", help="The model to check, in place of the one that a run would use.")
@setting_flags("engine")
@json_option
def command(
    repo: Path, live: bool, agent: str | None, model: str | None, engine: str | None, as_json: bool
) -> None:
    """Check that a run could start here: repo, settings, task, credential, engine, images and a sandbox.

    Without --live it builds nothing and does not contact the model. It exits with 1 if a check fails.
    With --live it shows the model that answered, the tokens, and our price beside Claude Code's own. With
    --json, those are in that check's `facts`.

    \b
    Examples:
      ralph-sandbox doctor
      ralph-sandbox doctor --live
      ralph-sandbox doctor -C ~/my-project --json
    """
    results = []
    flags = typed_flags({"agent": agent, "model": model, "engine": engine})
    for result in diagnose(repo, flags, LiveCheck(progress, ask) if live else None):
        results.append(result)
        if not as_json:
            status = click.style(f"{result.status:7}", fg=_COLOURS[result.status])
            first, *more = plain(f"{result.detail}\n{result.next_step}").splitlines()
            click.echo(f"\n{'':19}".join([f"{status} {result.name:10} {first}", *more]), color=colour())
    healthy = all(result.status != "failed" for result in results)
    if as_json:
        print_json({"ok": healthy, "checks": [asdict(result) for result in results]})
    if not healthy:
        raise click.exceptions.Exit(1)
