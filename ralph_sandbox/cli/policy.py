from dataclasses import asdict, replace
from pathlib import Path

import click

from ralph_sandbox.cli.options import json_option, repo_option
from ralph_sandbox.cli.setting_flags import setting_flags, typed_flags
from ralph_sandbox.cli.terminal import print_json, progress
from ralph_sandbox.config import explain, trust
from ralph_sandbox.config.declaration import Group
from ralph_sandbox.config.load import preview_config
from ralph_sandbox.config.locations import project_folder
from ralph_sandbox.config.policy_files import descriptions
from ralph_sandbox.config.run_config import Config
from ralph_sandbox.config.trust_requests import TrustRequest
from ralph_sandbox.core.text import one_line, plain
from ralph_sandbox.gateway.egress.rules import Verdict


@click.group()
def command() -> None:
    """Show the effective rules, or check a host against them.

    \b
    Examples:
      ralph-sandbox policy list
      ralph-sandbox policy show --policy npm
      ralph-sandbox policy check github.com
    """


@command.command("list")
def list_policies() -> None:
    """List the presets and your own named policies.

    \b
    Examples:
      ralph-sandbox policy list
    """
    known = descriptions()
    for name, description in known.items():
        click.echo(plain(f"{name:{max(map(len, known))}}  {one_line(description)}"))


@command.command()
@repo_option
@setting_flags(Group.POLICY)
@json_option
def show(repo: Path, as_json: bool, **flags: object) -> None:
    """Print the rules that a run would have, and where each came from.

    \b
    Examples:
      ralph-sandbox policy show
      ralph-sandbox policy show --policy pip --deny example.com --json
    """
    config, waiting = _preview(repo, flags, offline=False)
    if as_json:
        asked = [
            {"key": request.key, "value": request.value, "source": request.source} for request in waiting
        ]
        print_json({**config.policy.describe(), "machine": config.machine.describe(), "untrusted": asked})
        return
    click.echo(plain("\n".join(explain.table(config))))
    if waiting:
        click.echo(f"\nNo run starts until `ralph-sandbox trust` accepts these:\n{trust.describe(waiting)}")


@command.command()
@click.argument("host", metavar="HOST[:PORT]")
@repo_option
@setting_flags(Group.POLICY)
@json_option
def check(host: str, repo: Path, as_json: bool, **flags: object) -> None:
    """Say which rule decides on a host, with no lookup. Exits with 0 if it is allowed, and 1 if not.

    It judges the name alone. In a run, the gateway also vets the host's addresses.

    \b
    Examples:
      ralph-sandbox policy check github.com --policy github
      ralph-sandbox policy check git.example.com:8443 --json
    """
    target = explain.parse_target(host)
    config, waiting = _preview(repo, flags, offline=True)
    answer = explain.check(config.policy, target)
    if answer.verdict == Verdict.NOT_ALLOWED:
        answer = replace(answer, advice=config.machine.refusal(target) or answer.advice)
    if waiting:
        progress(
            "Warning: this leaves out what the repository asks for until `ralph-sandbox trust` accepts it."
        )
    if as_json:
        print_json(asdict(answer))
    else:
        lines = [f"{target.authority()} is {'allowed' if answer.allowed else 'refused'}."]
        lines += [f"Rule: {answer.rule}  [{answer.source}]"] if answer.rule else []
        lines += [f"Read-only: {limit}" for limit in answer.limits]
        lines += [] if answer.allowed else [answer.advice]
        click.echo(plain("\n".join(lines)))
    raise click.exceptions.Exit(0 if answer.allowed else 1)


def _preview(repo: Path, flags: dict[str, object], offline: bool) -> tuple[Config, list["TrustRequest"]]:
    config, waiting = preview_config(project_folder(repo), typed_flags(flags), offline)
    for warning in config.warnings:
        progress(f"Warning: {warning}")
    return config, waiting
