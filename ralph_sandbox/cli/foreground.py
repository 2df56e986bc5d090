"""Executes a prepared run in front of the user, or in the background."""

import sys
from functools import partial
from pathlib import Path

from ralph_sandbox.cli.terminal import ask, mention_unread, print_json, progress
from ralph_sandbox.core.events import Started
from ralph_sandbox.core.summary import Summary
from ralph_sandbox.core.text import first_names, one_line, plain
from ralph_sandbox.launch.background import detach
from ralph_sandbox.launch.execute import execute, stop_signals
from ralph_sandbox.launch.prepare import PreparedRun, prepare
from ralph_sandbox.launch.starts import uncommitted_at_start
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.tasks.layouts import why_not_runnable
from ralph_sandbox.views.account import read_account
from ralph_sandbox.views.console import Console
from ralph_sandbox.views.live import LiveView, finish, own_buffer
from ralph_sandbox.views.wording import uncommitted_notice
from ralph_sandbox.workspace.export import export


def run_and_show(prepared: PreparedRun, as_json: bool = False, detached: bool = False) -> int:
    """Executes or detaches the run, and returns the command's exit code."""
    stream = sys.stderr if as_json else sys.stdout
    run, mode = prepared.run, prepared.spec.task.mode
    if detached:
        detach(prepared)
        Console(stream).show(prepared.opening, run.state())
        for warning in prepared.spec.all_warnings:
            progress(f"Warning: {warning}")
        if isinstance(prepared.opening, Started) and (paths := uncommitted_at_start(prepared.spec)):
            progress(uncommitted_notice(first_names(paths)))
        progress(f"It runs in the background. To follow it: ralph-sandbox logs -f {run.id}")
        summary = read_account(run)[1].summary
    else:
        view = LiveView(run, Console(own_buffer(stream)).show)
        with stop_signals() as interrupted:
            summary = execute(prepared, [view.listen], progress, interrupted, partial(_interview, view))
            if not finish(view, stream, lambda: interrupted.is_set() or summary.outcome == "cancelled"):
                mention_unread(run.id)
        if mode != "build":
            _export_drafts(prepared, summary)
    if as_json:
        print_json(summary.to_json())
    return 0 if detached else summary.exit_code


def draft(spec: RunSpec, as_json: bool) -> int:
    """Runs `spec` or `plan`, and returns the exit code."""
    code = run_and_show(prepare(spec, progress, ask), as_json)
    if code == 0 and (problem := why_not_runnable(spec.repo.root, spec.config.folder)):
        progress(f"Warning: this is not ready for `ralph-sandbox run`. {one_line(problem, 1000)}")
    return code


def _interview(view: LiveView, question: str) -> str:
    """Asks a question of `spec`'s. A cancel abandons this thread, so it avoids Python's own streams."""
    view.catch_up(lambda stuck: False)
    with own_buffer(sys.stderr) as screen:
        screen.write(f"\n{plain(question)}\n\nYour answer (an empty one ends the interview): ")
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as keyboard:
        return keyboard.readline().decode(sys.stdin.encoding, "replace").strip()


def _export_drafts(prepared: PreparedRun, summary: Summary) -> None:
    """Puts the result of `spec` or `plan` into the working tree."""
    mode = prepared.spec.task.mode
    if summary.base is None or summary.commit is None:
        return
    result = export(prepared.spec.repo, summary.base, summary.commit, prepared.spec.results)
    for path in result.written:
        progress(f"Wrote {Path(summary.repo) / path}")
    for path, reason in result.skipped.items():
        progress(f"Left {path} alone: {reason}. The agent's version: git show {summary.branch}:{path}")
    if result.written:
        then = "`ralph-sandbox plan` or `ralph-sandbox run`" if mode == "spec" else "`ralph-sandbox run`"
        progress(f"Review the files, then type {then}. There is no need to commit them first.")
