import sys
import time
from dataclasses import replace
from pathlib import Path

import click

from ralph_sandbox.cli import options
from ralph_sandbox.cli.grouped_help import GroupedCommand, GroupedOption
from ralph_sandbox.cli.setting_flags import setting_flags, typed_flags
from ralph_sandbox.cli.terminal import ask, print_json, progress
from ralph_sandbox.config.declaration import Group
from ralph_sandbox.core.events import HANDOVER
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.store.runs import Store
from ralph_sandbox.tasks.files import find
from ralph_sandbox.views.account import read_account
from ralph_sandbox.views.console import Console


@click.command(cls=GroupedCommand)
@options.run_argument
@options.repo_option
@click.option(
    "--prompt",
    cls=GroupedOption,
    metavar="TASK",
    help="A revised prompt: text, a file, or - for standard input.",
)
@click.option(
    "--refresh",
    cls=GroupedOption,
    is_flag=True,
    help="Take in your edited settings, prompt, task list and image.",
)
@setting_flags(
    Group.CHECKS,
    Group.EVIDENCE,
    Group.SETUP,
    Group.LIMITS,
    Group.LANES,
    Group.POLICY,
    Group.MODEL,
    Group.PUBLISH,
)
@options.detach_option(cls=GroupedOption)
@options.json_option
def command(
    run_id: str | None,
    repo: Path,
    prompt: str | None,
    refresh: bool,
    detach: bool,
    as_json: bool,
    **typed: object,
) -> int:
    """Continue a run that was paused, stopped or interrupted, on the same branch.

    Its iterations, time and spend so far still count. It keeps its settings, but for the flags given here,
    and takes in any commits that you added to its branch. It names the files that you have edited since.

    A completed run does more only for a new prompt, task or note. With other flags, such as a stricter
    --verify, its claim is judged again, and the agent is called only if that fails.

    \b
    Examples:
      ralph-sandbox resume
      ralph-sandbox resume 3fa9c1 --max-cost 40 --allow docs.example.com
      ralph-sandbox resume --refresh
      ralph-sandbox resume --prompt PROMPT.md --detach
    """
    # Imported here, since they take twice as long to load as all that --help and completion need.
    from ralph_sandbox.cli.foreground import run_and_show
    from ralph_sandbox.launch.moved import find_run
    from ralph_sandbox.launch.prepare_resume import prepare_resume
    from ralph_sandbox.launch.resuming import ResumeRequest, plan_resume, unused_edits

    run = find_run(Store(), run_id, repo)
    state, request = run.state(), ResumeRequest(typed_flags(typed), prompt, sys.stdin.buffer, refresh, repo)
    completed = state.end and state.end.outcome == "completed" and not (request or run.has_notes())
    paused = run.is_live() and state.request == "pause"
    if completed:
        progress(f"Run {run.id} is already completed. For more work, give --prompt or use `steer` first.")
    if completed or (paused and not request):
        for warning in unused_edits(run):
            progress(f"Warning: {warning}")
        return _result(run, as_json) if completed else _unpause(run, detach, as_json)
    if paused:
        # New settings need a new controller. A typo in them must not end the old one.
        plan_resume(run, state, replace(request, prompt=None) if _reads_once(prompt) else request, ask)
        progress(f"Run {run.id} gets a new controller once its current iteration is over.")
        run.request("cancel", HANDOVER)
        run.wait()
    return run_and_show(prepare_resume(run, request, progress, ask), as_json, detach)


def _reads_once(prompt: str | None) -> bool:
    """Whether the prompt comes from a pipe, which cannot be read a second time."""
    path = find(prompt or "", Path.cwd())
    return prompt == "-" or bool(path and not path.is_file())  # such as the pipe of <(command)


def _unpause(run: RunDir, detach: bool, as_json: bool) -> int:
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
    summary = read_account(run)[1].summary
    if as_json:
        print_json(summary.to_json())
    return summary.exit_code
