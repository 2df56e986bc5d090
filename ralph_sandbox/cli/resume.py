import sys
import time
from pathlib import Path

import click

from ralph_sandbox.cli import options
from ralph_sandbox.cli.terminal import ask, print_json, progress
from ralph_sandbox.core.events import HANDOVER
from ralph_sandbox.store.runs import RunDir, Store


@click.command()
@options.run_argument
@options.repo_option
@click.option("--prompt", metavar="TASK", help="A revised prompt: text, a file, or - for standard input.")
@options.check_options
@options.limit_options
@options.policy_options
@options.model_options
@options.detach_option
@options.json_option
def command(
    run_id: str | None, repo: Path, prompt: str | None, detach: bool, as_json: bool, **typed: object
) -> int:
    """Continue a run that was paused, stopped or interrupted, on the same branch.

    Its iterations, time and spend so far still count. It keeps its settings, but for the flags given here,
    and takes in any commits that you added to its branch.

    \b
    Examples:
      ralph-sandbox resume
      ralph-sandbox resume 3fa9c1 --max-cost 40 --allow docs.example.com
      ralph-sandbox resume --prompt PROMPT.md --detach
    """
    from ralph_sandbox.cli.foreground import carry_out
    from ralph_sandbox.launch.commission import recommission
    from ralph_sandbox.launch.orders import resumed_order

    run, flags = Store().find(run_id, repo), options.given(typed)
    state, revised = run.state(), bool(flags) or prompt is not None
    if state.end and state.end.outcome == "completed" and not (revised or run.has_notes()):
        progress(f"Run {run.id} is already completed. For more work, give --prompt or use `steer` first.")
        return _result(run, as_json)
    if run.is_live() and state.request == "pause":
        if not revised:
            return _unpause(run, detach, as_json)
        # New settings need a new controller. A typo in them must not end the old one.
        resumed_order(run, state, flags, None if _reads_once(prompt) else prompt)
        progress(f"Run {run.id} gets a new controller once its current iteration is over.")
        run.request("cancel", HANDOVER)
        run.wait()
    return carry_out(recommission(run, flags, progress, ask, prompt, sys.stdin.buffer), as_json, detach)


def _reads_once(prompt: str | None) -> bool:
    from ralph_sandbox.tasks.files import find

    path = find(prompt or "", Path.cwd())
    return prompt == "-" or bool(path and not path.is_file())  # such as the pipe of <(command)


def _unpause(run: RunDir, detach: bool, as_json: bool) -> int:
    from ralph_sandbox.views.console import Console

    since = time.time()
    run.request("continue")
    progress(
        f"Run {run.id} goes on under its own controller." + ("" if detach else " Ctrl-C leaves it going.")
    )
    if detach:
        _result(run, as_json)
        return 0
    Console(sys.stderr if as_json else sys.stdout).replay(run.follow(), since)
    return _result(run, as_json)


def _result(run: RunDir, as_json: bool) -> int:
    summary = run.summary()
    if as_json:
        print_json(summary.to_json())
    return summary.exit_code
