"""Reads the task list from the run's branch, and records it."""

from dataclasses import replace

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import one_line
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.tasks import order
from ralph_sandbox.tasks.layouts import current_tag
from ralph_sandbox.tasks.lists import MAX_LIST_BYTES, parse_list
from ralph_sandbox.tasks.model import Task, TaskList
from ralph_sandbox.tasks.picking import only
from ralph_sandbox.tasks.removals import removed_tasks


class ListReader:
    def __init__(self, spec: RunSpec, recorder: Recorder) -> None:
        self._repo = spec.repo
        self._path = spec.task.tasks_path
        self._draft = spec.task.drafts
        self._recorder = recorder
        self._state = recorder.state
        self._last_read: tuple[Task, ...] = ()

    def read(self, worked: bool = False) -> None:
        """Records the task list and its next task, if either changed. `worked`: other files did too."""
        before = replace(self._state.listing, at=0.0)
        # The journal's rows lack headings and nesting, so they serve only until the list has been read.
        earlier = self._last_read or [Task(t.id, t.title, t.done, t.required) for t in before.tasks or ()]
        try:
            tasks = self._tasks()
            listing, self._last_read = self._listing(tasks), tasks.tasks if tasks else ()
        except UsageError as error:
            listing = replace(before, next=None, detail="", error=one_line(str(error), 1000))
        if listing == before:
            return
        self._recorder.record(listing)
        if listing.error:
            return
        gone = removed_tasks(earlier, self._last_read, before.next if worked else None)
        if gone.finished:
            text = f"Removed from {self._path} as finished: {'; '.join(gone.finished)}"
            self._recorder.record(ev.Activity("notice", one_line(text, 500)))
        if gone.dropped:
            lead = f"Open tasks left {self._path} unticked, or were made optional"
            self._recorder.warn(one_line(f"{lead}: {'; '.join(gone.dropped)}", 500))

    def _tasks(self) -> TaskList | None:
        """Parses the run's task list. A list that `plan` or `spec` claims to have written must parse too."""
        last = self._state.last
        if self._draft and last and last.end and last.end.claim:
            self._parse(self._draft)
        return self._parse(self._path) if self._path else None

    def _parse(self, path: str) -> TaskList | None:
        data = self._repo.read(self._state.commit, path, MAX_LIST_BYTES)
        if data is None:
            raise UsageError(f"{path} is missing, too large, or not a regular file.")
        # The first reading settles the tag, so the agent cannot switch to one that is finished.
        tasks = parse_list(path, data, self._state.listing.tag or current_tag(self._repo.root, path))
        picked = self._state.terms.only_tasks
        return only(path, tasks, picked) if picked else tasks

    def _listing(self, tasks: TaskList | None) -> ev.Listed:
        if tasks is None:
            return ev.Listed(None)
        parked = self._state.streaks.parked
        ready = order.ready(tasks, parked) if self._state.has_lanes else []
        chosen = next(iter(ready), None) if self._state.has_lanes else tasks.next(parked)
        key, detail = (chosen.id, chosen.detail) if chosen else (None, "")
        uncounted = one_line("; ".join(tasks.uncounted), 500)
        return ev.Listed(
            tasks.rows,
            key,
            detail,
            uncounted=uncounted,
            tag=tasks.tag,
            ready=tuple(task.id for task in ready),
        )
