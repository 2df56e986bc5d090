"""What `spec` and `plan` share: a run whose result is a task list in the working tree."""

from ralph_sandbox.cli.foreground import run_and_show
from ralph_sandbox.cli.terminal import ask, progress
from ralph_sandbox.core.text import one_line
from ralph_sandbox.launch.prepare import prepare
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.tasks.layouts import why_not_runnable


def draft(spec: RunSpec, as_json: bool) -> int:
    """Runs `spec` or `plan`, and returns the exit code."""
    code = run_and_show(prepare(spec, progress, ask), as_json)
    if code == 0 and (problem := why_not_runnable(spec.repo.root, spec.config.folder)):
        progress(f"Warning: this is not ready for `ralph-sandbox run`. {one_line(problem, 1000)}")
    return code
