from dataclasses import asdict
from pathlib import Path

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ralph_sandbox.cli.options import json_option, repo_option
from ralph_sandbox.cli.setting_flags import setting_flags, typed_flags
from ralph_sandbox.cli.terminal import ask, print_json, progress
from ralph_sandbox.config.declaration import Group
from ralph_sandbox.config.load import load_config
from ralph_sandbox.config.locations import project_folder
from ralph_sandbox.core.text import plain
from ralph_sandbox.engines.connect import ensure_engine
from ralph_sandbox.images.ensure import ensure_images
from ralph_sandbox.launch.temporary import temporary_id
from ralph_sandbox.run import container_specs
from ralph_sandbox.selftest.promises import PromiseResult, judge
from ralph_sandbox.selftest.trial import collect_evidence

_STYLES = {"pass": "green", "fail": "bold red", "unknown": "yellow"}
_WIDTH_IN_A_FILE = 160


@click.command()
@repo_option
@setting_flags(Group.POLICY, "engine")
@json_option
def command(repo: Path, as_json: bool, **flags: object) -> None:
    """Try each promise of the lockdown from inside a real sandbox.

    It uses this engine and the policy that a run would get. It needs no key and, once the images are built,
    contacts nothing outside. So it does not dial the hosts that your policy allows. It starts no services and
    mounts no repository. The exit code is 1 if a promise fails.

    \b
    Examples:
      ralph-sandbox selftest
      ralph-sandbox selftest --policy npm --json
    """
    config = load_config(project_folder(repo), typed_flags(flags), ask, offline=True)
    engine = ensure_engine(progress, ask, config.settings.cluster)
    images = ensure_images(engine, container_specs.recipe(config), progress, ask)
    with temporary_id(engine) as run_id:
        config = container_specs.fit_to_image(config, engine, run_id, images.sandbox, offline=True)
        for warning in config.warnings:
            progress(f"Warning: {warning}")
        setting = {
            "engine": engine.describe(),
            "runtime": config.policy.runtime or "default",
            "policy": config.policy.headline,
            "image": images.sandbox,
        }
        for name, value in setting.items():
            progress(f"{name.capitalize():8} {value}")
        # The trial brings its own upstream and key.
        rules = container_specs.gateway_config(config, (), config.limits())
        sandbox = container_specs.sandbox_spec(config, run_id, images.sandbox)
        results = judge(collect_evidence(engine, sandbox, images.gateway, rules))
    passed = all(result.verdict != "fail" for result in results)
    if as_json:
        print_json({"passed": passed, **setting, "results": [asdict(result) for result in results]})
    else:
        _print_table(results)
    click.get_current_context().exit(0 if passed else 1)


def _print_table(results: list[PromiseResult]) -> None:
    table = Table("Promise", "Observation", "Verdict", box=None, pad_edge=False)
    for result in results:
        verdict = Text(result.verdict, _STYLES[result.verdict])
        table.add_row(result.promise, Text(plain(result.observation)), verdict)
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = _WIDTH_IN_A_FILE
    console.print(table)
    counts = {verdict: sum(result.verdict == verdict for result in results) for verdict in _STYLES}
    console.print("\n" + ", ".join(f"{count} {verdict}" for verdict, count in counts.items() if count))
