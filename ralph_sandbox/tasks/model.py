"""What a run is asked to do, whichever files it came from."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Literal

from ralph_sandbox.core.events import TaskRow

Mode = Literal["build", "plan", "spec"]


@dataclass(frozen=True)
class Task:
    id: str
    title: str
    done: bool
    required: bool = True
    detail: str = ""  # sent to the agent with the title
    priority: float = 0.0  # lowest first; equals go in reading order
    needs: tuple[str, ...] = ()
    parts_done: int = 0  # how many of its subtasks, or of the boxes under it, are done
    phase: int = 0  # which of a JSON list's groups it is in
    line: int = 0  # this and the fields below are for markdown checkboxes only
    parent: int = 0  # the line of the box that it is nested in
    section: tuple[str, ...] = ()  # the headings above a box
    section_is_item: bool = False  # its heading names one piece of work, as `### Task 2` does
    is_step: bool = False  # it is one of the steps under a heading such as `Task 2`
    comes_last: bool = False  # it checks work that has no box, so it is never given to the agent as its task


@dataclass(frozen=True)
class TaskList:
    """A parsed task list. Ids are unique, and every dependency names one of them."""

    tasks: tuple[Task, ...]
    name: str = ""  # its first heading, or its project name
    remarks: tuple[str, ...] = ()  # warnings about what the file says but the run will not follow
    uncounted: tuple[str, ...] = ()  # sections with work that no task covers; the promise is then needed
    tag: str = ""  # the Taskmaster tag that was read
    has_dependency_keys: bool = False  # a JSON list has them, if only as empty lists

    @property
    def rows(self) -> tuple[TaskRow, ...]:
        return tuple(TaskRow(t.id, t.title, t.done, t.required, t.parts_done) for t in self.tasks)

    @property
    def open(self) -> list[Task]:
        """The required tasks that are not done."""
        return [task for task in self.tasks if task.required and not task.done]

    @property
    def has_work(self) -> bool:
        return bool(self.open or self.uncounted)

    def next(self, parked: Collection[str] = ()) -> Task | None:
        """The most urgent open task that is not parked and waits for no other.

        One that the list calls in progress gets no precedence.
        """
        waiting = {task.id for task in self.open}
        free = (task for task in self.open if task.id not in parked and not task.comes_last)
        ready = (task for task in free if waiting.isdisjoint(task.needs))
        return min(ready, key=lambda task: task.priority, default=None)


@dataclass(frozen=True)
class TaskSpec:
    """What a run is asked to do. The field names are stored in order.json, so they must not change."""

    prompt: str  # in `spec` mode only the idea, from which each round's prompt is built
    promise: str
    title: str  # one line, to tell runs apart
    source: str  # where the prompt and the list came from, shown to the user
    mode: Mode = "build"
    prompt_file: str | None = None  # absolute, if the prompt was read from a regular file
    tasks_path: str | None = None  # the task list, from the repo's root, with forward slashes
    drafts: str | None = None  # the list that `plan` or `spec` must leave valid in order to complete
    open_tasks: int = 0  # at the start of the run
    notes: tuple[str, ...] = ()  # gitignore patterns of files whose changes are not progress
    # These two come from front matter, or from `spec` mode. They override the settings files, but not
    # a value that the user gave explicitly (`Config.explicit`).
    verify: tuple[str, ...] = ()
    max_iterations: int | None = None
    promise_source: str = ""  # where the promise came from; empty if the task list alone ends the run
    issue: str = ""  # its URL, if the prompt was made from an issue
    only: tuple[str, ...] = ()  # the ids of the tasks that `--task` picked

    @classmethod
    def restore(cls, data: dict[str, Any]) -> "TaskSpec":
        """Rebuild a spec from its JSON form. Fields that an older release did not store get their default."""
        spec = cls(**data)
        return replace(spec, notes=tuple(spec.notes), verify=tuple(spec.verify), only=tuple(spec.only))
