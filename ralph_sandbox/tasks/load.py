"""Turns TASK, --tasks and the files in the repo into what a run is asked to do."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import decode, one_line, split_lines
from ralph_sandbox.tasks import files, front_matter, layouts
from ralph_sandbox.tasks.lists import parse_list
from ralph_sandbox.tasks.model import TaskList, TaskSpec
from ralph_sandbox.tasks.promise import NO_FINISH, choose_promise, says_when_done
from ralph_sandbox.tasks.prompts import build_prompt, progress_notes
from ralph_sandbox.tasks.signals import tagged

TITLE_WIDTH = 80
_ANY_LIST = re.compile(
    r"(?:ralph |implementation |fix )?(?:to[ -]?dos?|tasks?|plan|prd|backlog)(?: list|\.md)?", re.I
)

Warnings = tuple[str, ...]


@dataclass(frozen=True)
class _Input:
    """A prompt or a task list, as it was read."""

    name: str  # for a file in the repo, its path from the root
    data: bytes
    in_repo: bool = False
    path: Path | None = None
    text: str | None = None  # in place of `data`, for a prompt on the command line

    @property
    def prompt_text(self) -> str:
        return files.prompt_text(self.data if self.text is None else self.text, self.name)


def load_task(
    root: Path,
    cwd: Path,
    task: str | None = None,
    tasks: str | None = None,
    promise: str | None = None,
    stdin: BinaryIO | None = None,
    prompt_file: str | None = None,
    *,
    has_checks: bool = False,
    folder: str = "",
) -> tuple[TaskSpec, Warnings]:
    """Find and read the prompt and the task list. Returns the spec, and warnings to show at the start.

    `prompt_file` is the setting that is used without a TASK. `has_checks` says that the run has checks.
    `folder` is the project's folder from the repo's root, where layouts are looked for and the agent works.
    """
    places = (cwd, root / folder, root)
    prompt = _from_argument(root, places, task, stdin) if task is not None else None
    listing, origin = None, ""
    if tasks is not None:
        if not (path := files.find(tasks, *places)):
            raise files.missing(tasks, cwd)
        listing = _from_file(root, path, tasks, files.read(path, tasks))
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
    spec, warnings = _assemble(prompt, listing, promise, has_checks, folder, tag)
    if origin:
        spec = replace(spec, source=f"{spec.source} (the layout of {origin})")
    if chosen or listing is None:
        return spec, warnings
    unused = tuple(
        f"{name} is not used as the prompt. To use it: ralph-sandbox run {name} --tasks {listing.name}"
        for name in layouts.unused_prompts(root, listing.name, prompt.name if prompt else None, folder)
    )
    return spec, (*warnings, *unused)


def _from_argument(root: Path, places: tuple[Path, ...], task: str, stdin: BinaryIO | None) -> _Input:
    """Read TASK, which is `-`, a file in one of `places`, or the text of the prompt."""
    if task == "-":
        return _Input("standard input", stdin.read(files.MAX_PROMPT_BYTES + 1) if stdin else b"")
    cwd, path = places[0], files.find(task, *places)
    if path and (not path.is_dir() or files.looks_like_a_file(task, cwd)):
        return _from_file(root, path, task, files.read(path, task))
    if files.looks_like_a_file(task, cwd):
        raise files.missing(task, cwd, "Check the path. If it is the task itself, write it as a sentence.")
    return _Input("the command line", b"", text=task)


def _from_repo(root: Path, name: str | None) -> _Input | None:
    return None if name is None else _from_file(root, root / name, name, files.read_repo_chosen(root, name))


def _from_file(root: Path, path: Path, given: str, data: bytes) -> _Input:
    name = files.inside(root, path)
    return _Input(name or given, data, name is not None, path.resolve() if path.is_file() else None)


def _is_a_list(document: _Input) -> bool:
    """Whether TASK names a task list. A prompt may have checkboxes too, so its name and promise count."""
    name = Path(document.name).name
    if name.lower().endswith(".json") or (document.in_repo and name in layouts.LIST_NAMES):
        return True
    if not document.in_repo or "prompt" in name.lower():
        return False
    return (
        not tagged("promise", document.prompt_text) and parse_list(document.name, document.data) is not None
    )


def _assemble(
    prompt: _Input | None,
    listing: _Input | None,
    promise: str | None,
    has_checks: bool,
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
    from_prompt = front_matter.read(prompt.name if prompt else "", text)
    stated = front_matter.read(path or "", list_text) | from_prompt
    command = stated.get("test_command")
    decides = tasks is None or bool(tasks.uncounted)  # whether the run needs the promise to end
    # Without a prompt file, the list itself may name the promise.
    name, searched = (prompt.name, text) if prompt else (path or "", list_text if decides else "")
    promise, origin, doubt = choose_promise(
        promise, stated.get("completion_promise"), searched, name, decides
    )
    named = _list_title(path, tasks) if path else None
    spec = TaskSpec(
        prompt=text,
        promise=promise,
        title=one_line(stated.get("task") or named or _first_line(text), TITLE_WIDTH),
        source=(prompt.name if prompt else "the built-in prompt") + (f" with {path}" if path else ""),
        prompt_file=str(prompt.path) if prompt and prompt.path else None,
        tasks_path=path,
        open_tasks=len(tasks.open) if tasks else 0,
        # Rewording a free-form plan is not progress. Ticking a box is.
        notes=(*progress_notes(folder), *((f"/{path}",) if path and not tasks else ())),
        verify=(command,) if command else (),
        max_iterations=stated.get("max_iterations"),
        promise_source=origin if decides else "",
    )
    warnings = list(list_warnings(path, tasks)) if path else []
    if not (path or has_checks or command or says_when_done(text, promise)):
        warnings.append(NO_FINISH)
    return spec, (*warnings, doubt) if doubt else tuple(warnings)


def _list_title(path: str, tasks: TaskList | None) -> str:
    """The list's own name. If it has none, or one such as "TODO", its first open task says more."""
    if tasks and tasks.name and not _ANY_LIST.fullmatch(tasks.name.strip()):
        return f"{one_line(tasks.name, TITLE_WIDTH // 2)} ({path})"
    if not (tasks and (first := tasks.next())):
        return path
    more = f", and {len(tasks.open) - 1} more" if tasks.open[1:] else ""
    return f"{one_line(first.title, TITLE_WIDTH // 2)}{more} ({path})"


def _first_line(text: str) -> str:
    lines = split_lines(text)
    body = lines[front_matter.span(lines).stop :]
    return next((line.lstrip("# ") for line in body if line.strip("#- \t")), "")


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
