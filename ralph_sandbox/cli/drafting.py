"""What `spec` and `plan` share: a run whose result is a task list in the working tree."""

from ralph_sandbox.cli.foreground import carry_out
from ralph_sandbox.cli.terminal import ask, progress
from ralph_sandbox.core.text import one_line
from ralph_sandbox.launch.prepare import commission
from ralph_sandbox.run.spec import Order
from ralph_sandbox.tasks.layouts import obstacle


def draft(order: Order, as_json: bool) -> int:
    """The exit code."""
    code = carry_out(commission(order, progress, ask), as_json)
    if code == 0 and (problem := obstacle(order.repo.root, order.config.folder)):
        progress(f"Warning: this is not ready for `ralph-sandbox run`. {one_line(problem, 1000)}")
    return code
