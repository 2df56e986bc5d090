"""Edits a task list in any format: sets its done marks, and puts back what the agent may not remove."""

from collections.abc import Collection
from dataclasses import dataclass

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import decode, decode_leniently, encode_like
from ralph_sandbox.core.units import format_size
from ralph_sandbox.tasks import repairs
from ralph_sandbox.tasks.checklist import parse_checklist, tick
from ralph_sandbox.tasks.lists import MAX_LIST_BYTES, is_json, looks_like_json, parse_list
from ralph_sandbox.tasks.picking import only
from ralph_sandbox.tasks.stories import mark_story, reopen_stories


@dataclass(frozen=True)
class Repair:
    data: bytes  # the file as it should be
    notes: tuple[str, ...]  # one sentence for each thing that was put back


def restore(
    path: str, original: bytes, current: bytes | None, previous: bytes | None = None
) -> Repair | None:
    """Undo the deletion of the list, and the removal, rewriting or cancelling of any story of `original`.

    `previous` is the version before `current`; a restored story gets its state from there. Returns None if
    nothing needs restoring, or if the file is too broken to tell: `parse_list` then says why.
    """
    earlier = previous or original
    if current is None:
        return Repair(earlier, (f"{path} was deleted.",))
    try:
        if not is_json(path, original):
            return None
        text, notes = repairs.put_back(path, *(decode(data, path) for data in (original, current, earlier)))
    except repairs.ListGoneError:
        return Repair(earlier, (f"A list of tasks was removed from {path}, or renamed.",))
    except UsageError:
        return None
    if not notes:
        return None
    if len(data := encode_like(text, current)) > MAX_LIST_BYTES:
        undone = f"{path} would be larger than {format_size(MAX_LIST_BYTES)}, so the whole edit was undone."
        return Repair(earlier, (undone, *notes))
    return Repair(data, tuple(notes))


def reopen(path: str, data: bytes, task_ids: Collection[str], tag: str, users: bytes | None) -> bytes:
    """Takes the done marks off these tasks. The user's version of the list has its word for an open one."""
    text = decode(data, path)
    if looks_like_json(path, text):
        return encode_like(reopen_stories(path, text, task_ids, tag, decode_leniently(users or b"")), data)
    found = parse_checklist(path, text)
    lines = [task.line for task in found.tasks if task.id in task_ids] if found else []
    return encode_like(tick(text, lines, " "), data)


def mark_done(path: str, data: bytes, task_id: str, tag: str) -> bytes:
    """Marks a task and its parts as done, and changes nothing else."""
    text = decode(data, path)
    if looks_like_json(path, text):
        return encode_like(mark_story(path, text, task_id, tag), data)
    parts = only(path, parse_checklist(path, text), [task_id]).open
    return encode_like(tick(text, [task.line for task in parts]), data)


def carry_over(path: str, before: bytes, users: bytes, runs: bytes) -> tuple[bytes, tuple[str, ...]]:
    """Put the run's done marks on the user's edited list. Also returns a sentence for each that is lost."""
    text = decode(users, path)
    in_json = looks_like_json(path, text)
    try:
        carry = repairs.carry_marks if in_json else _carry_ticks
        marked, lost = carry(path, decode(before, path), text, decode(runs, path))
    except UsageError:
        parse_list(path, users)  # if the user's own is the broken one, that is an error
        return users, (f"The run's copy of {path} is broken, so its done marks are not kept.",)
    notes = tuple(f'"{title}" was done, but your list lacks it.' for title in lost)
    return encode_like(marked, users), notes


def tick_removed(path: str, task_id: str, current: bytes, previous: bytes) -> Repair | None:
    """For a run of some tasks only: puts a box that the agent removed as finished back, ticked."""
    try:
        if is_json(path, previous):
            return None
        before, now = (
            found.tasks if (found := parse_list(path, data)) else () for data in (previous, current)
        )
    except UsageError:
        return None
    known = {task.id for task in before}
    if task_id not in known or any(task.id == task_id or task.id not in known for task in now):
        return None
    note = f'"{task_id}" was removed as finished, so the list was put back, with that task ticked.'
    return Repair(mark_done(path, previous, task_id, ""), (note,))


def _carry_ticks(path: str, before: str, users: str, runs: str) -> tuple[str, list[str]]:
    given, edited, worked = (
        found.tasks if (found := parse_checklist(path, text)) else () for text in (before, users, runs)
    )
    was_done = {task.id for task in given if task.done}
    ticked = {task.id: task.title for task in worked if task.done and task.id not in was_done}
    lines = [task.line for task in edited if ticked.pop(task.id, None) and not task.done]
    return tick(users, lines), list(ticked.values())
