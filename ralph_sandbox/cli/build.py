from pathlib import Path

import click

from ralph_sandbox.cli.options import json_option, repo_option
from ralph_sandbox.cli.setting_flags import typed_flags
from ralph_sandbox.cli.terminal import ask, print_json, progress
from ralph_sandbox.config.load import load_config
from ralph_sandbox.config.locations import project_folder
from ralph_sandbox.engines.connect import ensure_engine
from ralph_sandbox.images.ensure import ensure_images
from ralph_sandbox.run import container_specs


@click.command()
@repo_option
@click.option("--agent", metavar="NAME", help="Also install this agent. [default: claude]")
@json_option
def command(repo: Path, agent: str | None, as_json: bool) -> None:
    """Build the sandbox and gateway images, after setting up an engine if none answers.

    A run does this by itself. Only the layers whose inputs changed are built, and it needs no key.

    \b
    Examples:
      ralph-sandbox build
      ralph-sandbox build --agent opencode --json
      RALPH_BASE_IMAGE=bootstrap ralph-sandbox build    # with no container registry
    """
    recipe = container_specs.recipe(
        load_config(project_folder(repo), typed_flags({"agent": agent}), ask, offline=True)
    )
    images = ensure_images(ensure_engine(progress, ask), recipe, progress, ask)
    if as_json:
        print_json(
            {
                "sandbox_image": images.sandbox_tag,
                "gateway_image": images.gateway_tag,
                "sandbox_id": images.sandbox,
                "gateway_id": images.gateway,
            }
        )
    else:
        click.echo(f"The images are ready: {images.sandbox_tag} and {images.gateway_tag}")
