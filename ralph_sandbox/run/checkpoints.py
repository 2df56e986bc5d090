"""Brings the work back to the run's branch."""

import hashlib
from collections.abc import Collection
from pathlib import Path

from pathspec import GitIgnoreSpec

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import RalphError
from ralph_sandbox.core.text import first_names, list_paths, one_line
from ralph_sandbox.run.list_reader import ListReader
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.run.subjects import task_subject
from ralph_sandbox.run.task_files import given_files
from ralph_sandbox.tasks.lists import MAX_LIST_BYTES
from ralph_sandbox.workspace.repo import ABSENT_MODE, TreeChange
from ralph_sandbox.workspace.workspace import Workspace

MAX_REPAIRS = 20


class Checkpoints:
    """Takes checkpoints, undoes damage to the task list and the prompt, and records both."""

    def __init__(self, workspace: Workspace, spec: RunSpec, recorder: Recorder) -> None:
        self._workspace = workspace
        self._spec = spec
        self._repo = spec.repo
        self._path = spec.task.tasks_path
        self._draft = spec.task.drafts
        self._progress_notes = GitIgnoreSpec.from_lines(spec.task.notes)
        self._recorder = recorder
        self._state = recorder.state
        self.task_list = ListReader(spec, recorder)

    def save(self, cause: ev.CheckpointCause, message: str, user_commit: str | None = None) -> None:
        state = self._state
        point = self._workspace.checkpoint(message)
        restored, notes = point.restored, point.notes
        changed = self._changes(point.commit)
        given = self._restore_given(changed, point.commit, user_commit or state.user_commit)
        repairs = self._repair_list(point.commit, user_commit or state.user_commit, self._is_work(changed))
        if given:
            notes += (f"The run works from these files, so they were put back: {list_paths(given)}.",)
        if repairs or given:
            point = self._workspace.checkpoint(f"Restore {self._path if repairs else list_paths(given)}")
            changed = self._changes(point.commit)
        self._recorder.record(
            ev.Checkpointed(
                commit=point.commit,
                branch=point.branch,
                fingerprint=self._fingerprint(changed),
                cause=cause,
                files=len(changed),
                restored=first_names(restored),
                repairs=tuple(map(one_line, repairs[:MAX_REPAIRS])),
                notes=tuple(one_line(note, 1000) for note in notes),
                stranded=point.stranded,
                user_commit=user_commit,
            )
        )
        if self._draft or any(entry.path == self._path for entry in changed):
            self.task_list.read(worked=cause == "iteration" and self._is_work(changed))

    def reopen(self, task_ids: Collection[str]) -> None:
        """Takes the done marks off these tasks, in a commit of its own."""
        from ralph_sandbox.tasks.edits import reopen  # here, to keep 15 ms out of the start

        state, path = self._state, self._path
        assert path
        current, users = (
            self._repo.read(at, path, MAX_LIST_BYTES) for at in (state.commit, state.user_commit)
        )
        self._workspace.write(path, reopen(path, current or b"", task_ids, state.listing.tag, users))
        self.save("reopen", task_subject("Reopen", state, task_ids))
        if any(task.done and task.id in task_ids for task in state.listing.tasks or ()):
            titles = "; ".join(map(state.task_title, task_ids))
            raise RalphError(
                f"A done mark could not be taken off in {path}: {one_line(titles)}.",
                "Take it off on the run's branch, then resume.",
            )

    def keep_branch(self) -> None:
        """Recreates the run's branch if it was deleted, from the commits on the run's volumes."""
        if self._repo.tip(self._state.branch or "") is None:
            self.save("resume", "Work found on putting the branch back")

    def _is_work(self, changed: list[TreeChange]) -> bool:
        return any(e.path != self._path and not self._progress_notes.match_file(e.path) for e in changed)

    def _changes(self, commit: str) -> list[TreeChange]:
        return self._repo.entries(self._state.commit, commit) if commit != self._state.commit else []

    def _restore_given(self, changed: list[TreeChange], commit: str, user_commit: str) -> list[str]:
        """Brings back a deleted prompt and its specs, and returns their paths."""
        task, root = self._spec.task, self._repo.root
        deleted = {entry.path for entry in changed if entry.mode == ABSENT_MODE}
        if not deleted or task.mode != "build":
            return []
        prompt = Path(task.prompt_file or "")
        own = [self._path] if self._path else []
        own += [prompt.relative_to(root).as_posix()] if root in prompt.parents else []
        deleted &= set(self._repo.files(user_commit))
        found = given_files(deleted, self._repo.files(commit), own, task.prompt, self._spec.config.folder)
        if paths := [path for path in found if path != self._path]:
            self._workspace.restore(self._state.commit, paths)
        return paths

    def _repair_list(self, commit: str, user_commit: str, worked: bool) -> tuple[str, ...]:
        if self._path is None or commit == self._state.commit:
            return ()
        original, current, previous = (
            self._repo.read(source, self._path, MAX_LIST_BYTES)
            for source in (user_commit, commit, self._state.commit)
        )
        if original is None or current == previous:
            return ()
        from ralph_sandbox.tasks.edits import restore, tick_removed  # here, to keep 15 ms out of the start

        repair = restore(self._path, original, current, None if self._state.listing.error else previous)
        task = self._state.listing.next if self._state.terms.only_tasks and worked else None
        if repair is None and task and current is not None and previous is not None:
            repair = tick_removed(self._path, task, current, previous)
        if repair is None:
            return ()
        self._workspace.write(self._path, repair.data)
        return repair.notes

    def _fingerprint(self, changed: list[TreeChange]) -> str:
        """A hash of the tree without its progress notes, updated from the change alone."""
        value = int(self._state.fingerprint or "0", 16)
        for entry in changed:
            if not self._progress_notes.match_file(entry.path):
                value ^= _digest(entry.path, entry.old_mode, entry.old_id)
                value ^= _digest(entry.path, entry.mode, entry.id)
        return f"{value:032x}" if value else ""


def _digest(path: str, mode: str, blob: str) -> int:
    if mode == ABSENT_MODE:
        return 0
    data = f"{mode} {blob} {path}".encode(errors="surrogateescape")
    return int.from_bytes(hashlib.blake2b(data, digest_size=16).digest())
