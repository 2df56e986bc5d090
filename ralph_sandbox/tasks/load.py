"""Turns TASK, --tasks and the files in the repo into what a run is asked to do."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import decode, one_line, split_lines
from ralph_sandbox.tasks import files, front_matter, layouts
from ralph_sandbox.tasks.lists import parse_list
from ralph_sandbox.tasks.model import TaskList, TaskSpec
from ralph_sandbox.tasks.promise import (
    NO_FINISH,
    choose_promise,
    one_item_warning,
    promise_source,
    says_when_done,
)
from ralph_sandbox.tasks.prompts import build_prompt, progress_notes
from ralph_sandbox.tasks.signals import tagged

TITLE_WIDTH = 80

Warnings = tuple[str, ...]


@dataclass(frozen=True)
class _Document:
    name: str  # for a file in the repo, its path from the root
    data: bytes
    in_repo: bool = False
    path: Path | None = None
    typed: str | None = None  # given as text, so it has no bytes to decode

    @property
    def prompt_text(self) -> str:
        return files.prompt_text(self.data if self.typed is None else self.typed, self.name)


def load_task(
    root: Path,
    cwd: Path,
    task: str | None = None,
    tasks: str | None = None,
    promise: str | None = None,
    stdin: BinaryIO | None = None,
    prompt_file: str | None = None,
    *,
    verified: bool = False,
    folder: str = "",
) -> tuple[TaskSpec, Warnings]:
    """`prompt_file` is the setting that stands in for a missing TASK. `verified`: the run has checks.

    `folder` is the project's, from the repo's root. Layouts are looked for there, and the agent works there.
    """
    places = (cwd, root / folder, root)
    prompt = _given(root, places, task, stdin) if task is not None else None
    listing = _named_list(root, places, tasks) if tasks is not None else None
    origin = ""
    if prompt_file:
        prompt_file = files.inside(root, root / folder / prompt_file) or prompt_file
    chosen = False  # whether the user said which prompt to use
    if prompt and not listing and _is_a_list(prompt):
        prompt, listing = None, prompt
    elif prompt or prompt_file not in (None, posixpath.join(folder, layouts.DEFAULT_PROMPT)):
        prompt, chosen = prompt or _from_repo(root, prompt_file), True
        if prompt and prompt.in_repo and not listing:
            listing = _from_repo(root, layouts.list_for(root, prompt.name, folder))
    elif listing:
        prompt = _from_repo(root, prompt_file or layouts.prompt_for(root, listing.name, folder))
    else:
        layout = layouts.discover(root, folder)
        prompt, listing = _from_repo(root, prompt_file or layout.prompt), _from_repo(root, layout.tasks)
        origin = layout.origin
    tag = layouts.current_tag(root, listing.name) if listing and listing.in_repo else ""
    spec, warnings = _assemble(prompt, listing, origin, promise, verified, folder, tag)
    if chosen or listing is None:
        return spec, warnings
    unused = tuple(
        f"{name} is not used as the prompt. To use it: ralph-sandbox run {name} --tasks {listing.name}"
        for name in layouts.unused_prompts(root, listing.name, prompt.name if prompt else None, folder)
    )
    return spec, (*warnings, *unused)


def _given(root: Path, places: tuple[Path, ...], task: str, stdin: BinaryIO | None) -> _Document:
    cwd = places[0]
    if task == "-":
        return _Document("standard input", stdin.read(files.MAX_PROMPT_BYTES + 1) if stdin else b"")
    path = files.find(task, *places)
    if path and (not path.is_dir() or files.looks_like_a_file(task, cwd)):
        return _read(root, path, task)
    if files.looks_like_a_file(task, cwd):
        raise files.missing(task, cwd, "Check the path. If it is the task itself, write it as a sentence.")
    return _Document("the command line", b"", typed=task)


def _named_list(root: Path, places: tuple[Path, ...], tasks: str) -> _Document:
    path = files.find(tasks, *places)
    if path is None:
        raise files.missing(tasks, places[0])
    return _read(root, path, tasks)


def _from_repo(root: Path, name: str | None) -> _Document | None:
    return None if name is None else _read(root, files.repo_chosen_file(root, name), name)


def _read(root: Path, path: Path, given: str) -> _Document:
    name, data = files.inside(root, path), files.read(path, given)
    return _Document(name or given, data, name is not None, path.resolve() if path.is_file() else None)


def _is_a_list(document: _Document) -> bool:
    """A prompt may have boxes too, as criteria that nobody ticks. Its name or its promise tells it apart."""
    name = Path(document.name).name
    if name.lower().endswith(".json") or (document.in_repo and name in layouts.LIST_NAMES):
        return True
    if not document.in_repo or "prompt" in name.lower():
        return False
    text = document.prompt_text
    return not tagged("promise", text) and parse_list(document.name, document.data) is not None


def _assemble(
    prompt: _Document | None,
    listing: _Document | None,
    origin: str,
    promise: str | None,
    verified: bool,
    folder: str,
    tag: str,
) -> tuple[TaskSpec, Warnings]:
    if listing and not listing.in_repo:
        raise UsageError(
            f"The task list {listing.name} is outside the repository, where the agent cannot update it.",
            "Move it into the repository.",
        )
    path = listing.name if listing else None
    tasks = parse_list(listing.name, listing.data, tag) if listing else None
    if path and not tasks and not files.is_prose(path):
        # A list is committed even if git ignores it, so a setting must not make one of just any file.
        raise UsageError(f"{path} holds no tasks, and is not a markdown or text file.", "Name a task list.")
    list_text = decode(listing.data, listing.name) if listing else ""
    if listing and not list_text.strip() and not prompt:
        raise UsageError(f"The task list {path} is empty.", "Add tasks, or run `ralph-sandbox plan`.")
    text = prompt.prompt_text if prompt else build_prompt(path or "", folder)
    first, second = (
        front_matter.read(prompt.name if prompt else "", text),
        front_matter.read(path or "", list_text),
    )
    command = first.test_command or second.test_command
    decides = tasks is None or bool(tasks.uncounted)
    speaker, words = (prompt, text) if prompt else (listing, list_text if decides else "")
    promise, chosen_by, doubt = _promise(
        promise,
        first.completion_promise or second.completion_promise,
        words,
        speaker.name if speaker else "",
        decides,
    )
    named = f"{one_line(tasks.name, TITLE_WIDTH // 2)} ({path})" if tasks and tasks.name else path
    source = f"{prompt.name if prompt else 'the built-in prompt'}{f' with {path}' if path else ''}"
    spec = TaskSpec(
        prompt=text,
        promise=promise,
        title=one_line(first.task or second.task or named or _first_line(text), TITLE_WIDTH),
        source=f"{source} (the layout of {origin})" if origin else source,
        prompt_file=str(prompt.path) if prompt and prompt.path else None,
        tasks_path=path,
        open_tasks=len(tasks.open) if tasks else 0,
        # Rewording a free-form plan is not progress. Ticking a box is.
        notes=(*progress_notes(folder), *((f"/{path}",) if path and not tasks else ())),
        verify=(command,) if command else (),
        max_iterations=second.max_iterations if first.max_iterations is None else first.max_iterations,
        promise_source=chosen_by if decides else "",
    )
    if path:
        return spec, (*list_warnings(path, tasks), *doubt)
    has_ending = verified or command or says_when_done(text, promise)
    return spec, doubt if has_ending else (NO_FINISH, *doubt)


def _promise(
    given: str | None, stated: str | None, text: str, name: str, decides: bool
) -> tuple[str, str, tuple[str, ...]]:
    """The phrase, where it came from, and a warning if it may not mean that all is done."""
    if given is not None:
        return choose_promise(given, text), "your settings", ()
    if stated:
        return choose_promise(stated, text), "the front matter", ()
    promise = choose_promise(None, text, decides=decides)
    warning = one_item_warning(promise, text, name) if decides else None
    return promise, promise_source(promise, text, name), (warning,) if warning else ()


def _first_line(text: str) -> str:
    lines = split_lines(text)
    return next((line for line in lines[front_matter.span(lines).stop :] if line.strip("#- \t")), "").lstrip(
        "# "
    )


def list_warnings(path: str, tasks: TaskList | None, start: str = "") -> Iterator[str]:
    """The start-up warnings about a task list. `start` names the commit that it was read from, if any."""
    if tasks is None:
        yield f"{path} has no required checkboxes, so nothing is counted and the run ends by the promise."
        return
    yield from tasks.remarks
    if tasks.uncounted:
        yield (
            f"{path} has work that is not counted, so the run needs the promise as well as the ticks. "
            f"It is under: {one_line('; '.join(tasks.uncounted), 120)}"
        )
    if start and not tasks.open:
        yield f"Every required task in {path} is marked done in {start}."
    elif not tasks.has_work:
        yield f"Every required task in {path} is already marked done: the agent starts only if a check fails."
