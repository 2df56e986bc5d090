"""Reads a task list in any format, and puts back what the agent may not take out of one."""

import json
from contextlib import suppress
from dataclasses import dataclass

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import decode
from ralph_sandbox.core.units import format_size
from ralph_sandbox.tasks import stories
from ralph_sandbox.tasks.checklist import parse_checklist
from ralph_sandbox.tasks.located_json import Object
from ralph_sandbox.tasks.model import TaskList
from ralph_sandbox.tasks.stories import CRITERIA, STORIES, Document, story_id

MAX_LIST_BYTES = 2 << 20  # some thousands of stories
# What a story asks for. Its state, notes, priority and dependencies are the agent's to change.
_FIXED = ("title", "description", *CRITERIA)


@dataclass(frozen=True)
class Repair:
    data: bytes  # the file as it should be
    notes: tuple[str, ...]  # one sentence for each thing that was put back


def parse_list(path: str, data: bytes) -> TaskList | None:
    """None for a plan without boxes. A broken list raises UsageError, with its file, line and cause."""
    if len(data) > MAX_LIST_BYTES:
        raise UsageError(f"{path} is larger than {format_size(MAX_LIST_BYTES)}.", "Split the list.")
    text = decode(data, path)
    return stories.parse_stories(path, text) if _is_json(path, text) else parse_checklist(path, text)


def restore(
    path: str, original: bytes, current: bytes | None, previous: bytes | None = None
) -> Repair | None:
    """Undo the deletion of the list, and the removal or rewriting of any story that `original` has.

    `previous` is the version before `current`, which knows what was done before it vanished. None means that
    nothing needs putting back, or that the file is too broken to tell: `parse_list` then says why.
    """
    if current is None:
        return Repair(previous or original, (f"{path} was deleted.",))
    try:
        if not _is_json(path, decode(original, path)):
            return None
        wanted, document = (stories.load(path, decode(data, path)) for data in (original, current))
    except UsageError:
        return None
    present, latest = _by_id(document), _by_id(wanted)
    with suppress(UsageError):
        latest = _by_id(stories.load(path, decode(previous or original, path)))
    notes = []
    for index, (key, story) in enumerate(_by_id(wanted).items()):
        if key not in present:
            document.stories.insert(index, _reworded(latest.get(key, story), story))
            notes.append(f"Story {key} was removed.")
        elif changed := [name for name in _FIXED if present[key].get(name) != story.get(name)]:
            # Passing a rewritten story proves nothing about the real one.
            _reworded(present[key], story)["passes"] = latest.get(key, story).get("passes", False)
            notes.append(f"Story {key} had its {' and '.join(changed)} rewritten.")
    if not notes:
        return None
    text = json.dumps(document.whole, indent=2, ensure_ascii=False) + "\n"
    return Repair(text.encode(errors="backslashreplace"), tuple(notes))


def carry_over(path: str, before: bytes, users: bytes, runs: bytes) -> tuple[bytes, tuple[str, ...]]:
    """Put the run's done marks on the user's edited list. Also returns a sentence for each that is lost."""
    edited = parse_list(path, users)
    try:
        given, worked = parse_list(path, before), parse_list(path, runs)
    except UsageError:
        return users, (f"The run's copy of {path} is broken, so its done marks are not kept.",)
    if not edited or not worked:
        return users, ()
    was_done = {task.id for task in given.tasks if task.done} if given else set()
    ticked = {task.id: task for task in worked.tasks if task.done and task.id not in was_done}
    text = decode(users, path)
    if _is_json(path, text):
        document = stories.load(path, text)
        for key, story in _by_id(document).items():
            if ticked.pop(key, None):
                story["passes"] = True
        text = json.dumps(document.whole, indent=2, ensure_ascii=False) + "\n"
    else:
        lines = text.split("\n")
        for task in edited.tasks:
            if ticked.pop(task.id, None):
                index = int(task.detail.split(")")[0].removeprefix("(line ")) - 1
                lines[index] = lines[index].replace("[ ]", "[x]", 1)
        text = "\n".join(lines)
    return text.encode(), tuple(
        f'"{task.title}" was done, but your list lacks it.' for task in ticked.values()
    )


def _is_json(path: str, text: str) -> bool:
    return path.lower().endswith(".json") or (text.lstrip().startswith("{") and f'"{STORIES}"' in text)


def _by_id(document: Document) -> dict[str, Object]:
    return {story_id(story): story for story in document.stories}


def _reworded(story: Object, model: Object) -> Object:
    for name in _FIXED:
        if name in model:
            story[name] = model[name]
        else:
            story.pop(name, None)
    return story
