"""What a run is asked to do, whichever files it came from."""

from collections.abc import Collection
from dataclasses import dataclass

from ralph_sandbox.core.events import TaskRow


@dataclass(frozen=True)
class Task:
    id: str
    title: str
    done: bool
    required: bool = True
    detail: str = ""  # what the agent is told beside the title
    priority: float = 0.0  # lowest first; equals go in reading order
    needs: tuple[str, ...] = ()
    parts_done: int = 0  # of its subtasks, or the boxes under it
    line: int = 0  # of a box
    parent: int = 0  # the line of the box that it stands under
    section: tuple[str, ...] = ()  # the headings above a box
    section_is_item: bool = False  # its heading names one piece of work, as `### Task 2` does
    comes_last: bool = False  # a check on work that has no box, so the agent is never set to it alone


@dataclass(frozen=True)
class TaskList:
    """Ids are unique, and every dependency names one of them."""

    tasks: tuple[Task, ...]
    name: str = ""  # its own, such as its first heading
    remarks: tuple[str, ...] = ()  # for the user: what the file says and the run will not follow
    uncounted: tuple[str, ...] = ()  # sections with work that no task stands for; the promise is then needed
    tag: str = ""  # the one that was read, of a Taskmaster file

    @property
    def rows(self) -> tuple[TaskRow, ...]:
        return tuple(TaskRow(t.id, t.title, t.done, t.required, t.parts_done) for t in self.tasks)

    @property
    def open(self) -> list[Task]:
        """The tasks that stand between the run and its completion."""
        return [task for task in self.tasks if task.required and not task.done]

    @property
    def has_work(self) -> bool:
        return bool(self.open or self.uncounted)

    def next(self, parked: Collection[str] = ()) -> Task | None:
        """The most urgent open task that is not parked and waits for no other."""
        waiting = {task.id for task in self.open}
        free = (task for task in self.open if task.id not in parked and not task.comes_last)
        ready = (task for task in free if waiting.isdisjoint(task.needs))
        return min(ready, key=lambda task: task.priority, default=None)


@dataclass(frozen=True)
class Assignment:
    prompt: str
    promise: str
    title: str  # one line, to tell runs apart
    source: str  # where the prompt and the list came from, for the user
    prompt_file: str | None = None  # absolute, if the prompt was read from a regular file
    tasks_path: str | None = None  # from the repo's root, with forward slashes
    tasks: TaskList | None = None  # None beside a path: a plan without boxes
    drafts: str | None = None  # the list that `plan` or `spec` is to write
    notes: tuple[str, ...] = ()  # gitignore patterns of files whose changes are not progress
    verify: tuple[str, ...] = ()  # this and the next come from front matter, and yield to settings
    max_iterations: int | None = None
    warnings: tuple[str, ...] = ()
    promise_source: str = ""  # where the phrase came from; empty where a list alone ends the run
