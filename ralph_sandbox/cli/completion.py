import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print a script that completes commands, flags and run ids.

    \b
    Examples:
      eval "$(ralph-sandbox completion bash)"    # in ~/.bashrc
      eval "$(ralph-sandbox completion zsh)"     # in ~/.zshrc, after compinit
      ralph-sandbox completion fish | source     # in config.fish
    """
    kind = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}[shell]
    click.echo(kind(context.find_root().command, {}, "ralph-sandbox", "_RALPH_SANDBOX_COMPLETE").source())
