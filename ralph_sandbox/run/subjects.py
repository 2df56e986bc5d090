"""The subjects of the commits that a run makes for its tasks."""

from collections.abc import Iterable

from ralph_sandbox.core.state import State
from ralph_sandbox.core.text import one_line
from ralph_sandbox.tasks.order import without_order_marks

SUBJECT_WIDTH = 72


def task_subject(opening: str, state: State, task_ids: Iterable[str]) -> str:
    """`opening`, then the tasks' titles without marks such as `[P]`."""
    titles = "; ".join(without_order_marks(state.task_title(task)) for task in task_ids)
    return one_line(f"{opening} {titles}", SUBJECT_WIDTH)
