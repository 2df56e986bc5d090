"""Where each Ralph tool keeps its prompt and its task list.

The lists of `_KNOWN` win. Those of `_OTHERS` count only if there is none of these, and beside a prompt only
if it names their path. Where that leaves several things to run, the user has to name one.

`folder` is the project's folder, from the repo's root. Every path that is taken or returned is from the root.
"""

import json
import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import decode, one_line
from ralph_sandbox.tasks import files
from ralph_sandbox.tasks.lists import parse_list
from ralph_sandbox.tasks.model import TaskList

DEFAULT_PROMPT = "PROMPT.md"
PLAYBOOK_PLAN = "IMPLEMENTATION_PLAN.md"


class NoTaskError(UsageError):
    """No task was found, or several were, so the user has to say what to run."""


@dataclass(frozen=True)
class Layout:
    origin: str  # the tool that uses it
    tasks: str | None
    prompts: tuple[str, ...] = ()  # the first that exists is used

    @property
    def prompt(self) -> str | None:
        return self.prompts[0] if self.prompts else None

    def __str__(self) -> str:
        return " with ".join(name for name in (self.prompt, self.tasks) if name)


_KNOWN = (
    Layout("snarktank/ralph or Ralph TUI", "prd.json", ("prompt.md",)),
    Layout(
        "snarktank/ralph", "scripts/ralph/prd.json", ("scripts/ralph/CLAUDE.md", "scripts/ralph/prompt.md")
    ),
    Layout("snarktank/ralph", "ralph/prd.json", ("ralph/CLAUDE.md", "ralph/prompt.md")),
    Layout("Ralph TUI", "tasks/prd.json"),
    Layout("Ralph Playbook", PLAYBOOK_PLAN, ("PROMPT_build.md",)),
    Layout("frankbria/ralph-claude-code", ".ralph/fix_plan.md", (".ralph/PROMPT.md",)),
    Layout("frankbria/ralph-claude-code", ".ralph/@fix_plan.md", (".ralph/PROMPT.md",)),
    Layout("frankbria/ralph-claude-code", "@fix_plan.md", (DEFAULT_PROMPT,)),
    Layout("frankbria/ralph-claude-code", "fix_plan.md", (DEFAULT_PROMPT,)),
    Layout("ralph-wiggum-cursor", "RALPH_TASK.md"),
    Layout("aymenfurter/ralph or open-ralph-wiggum", "PRD.md"),
    Layout("open-ralph-wiggum", ".ralph/ralph-tasks.md"),
)
# Lists that many repos hold without meaning them for a loop, so they rank below prompts and `_KNOWN`.
_OTHERS = {
    ".taskmaster/tasks/tasks.json": "Taskmaster",
    "tasks/tasks.json": "Taskmaster",
    "specs/*/tasks.md": "spec-kit",
    ".kiro/specs/*/tasks.md": "Kiro",
    "docs/plans/*.md": "ralphex",
    "feature_list.json": "",
    "tasks.json": "",
    "tasks.md": "",
    "plan.md": "",
}
# People keep these for themselves too, so they run only when they are named.
_ONLY_SUGGESTED = ("TASKS.md", "TODO.md", "todo.md", "PLAN.md")
LIST_PATHS = tuple(layout.tasks for layout in _KNOWN if layout.tasks)
LIST_NAMES = {PurePosixPath(path).name for path in LIST_PATHS}
# Prompts that can run without a list.
_LONE_PROMPTS = (DEFAULT_PROMPT, "PROMPT_build.md", ".ralph/PROMPT.md")
# A prompt in one of these places may be meant for a list that lies elsewhere.
_STRAY_PROMPTS = (
    "prompt.md", "PROMPT_build.md", "scripts/prompt.md", ".ralph/PROMPT.md", ".ralph/prompt.md",
    "scripts/ralph/CLAUDE.md", "scripts/ralph/prompt.md", "scripts/ralph/PROMPT.md",
    "ralph/CLAUDE.md", "ralph/prompt.md", "ralph/PROMPT.md",
)  # fmt: skip
# Folders in which tools keep files for the enclosing project. They are not projects of their own.
_TOOL_FOLDER = re.compile(
    r"(?:^|/)(?:scripts|ralph|tasks|specs(?:/[^/]+)?|docs/plans|\.(?:ralph|kiro|specify|taskmaster)(?:/.*)?)$"
)


def has_own_task(root: Path, folder: Path) -> bool:
    """Whether a subfolder has a list or prompt of its own, rather than those of a project above it."""
    name = files.inside(root, root / folder)
    if name is None or name == "." or _TOOL_FOLDER.search(name):
        return False
    try:
        return bool(_existing(root, name, *_LONE_PROMPTS) or find_layouts(root, name))
    except UsageError:
        return True  # a broken list, which a run there will explain
    except OSError:
        return False


def find_layouts(root: Path, folder: str = "") -> list[Layout]:
    """The layouts whose task list is in the repo, each with the prompts that it has there."""
    found = ralph_layouts(root, folder) or _other_layouts(root, folder)
    if _existing(root, folder, DEFAULT_PROMPT):
        return found
    strays = _stray_prompts(root, folder)
    return [layout if layout.prompts else _with_stray(root, layout, strays) for layout in found]


def unused_prompts(root: Path, tasks: str, used: str | None, folder: str = "") -> list[str]:
    """The other prompt files that may be meant for this list. Empty if `used` is one of its layout's."""
    own = [name for layout in find_layouts(root, folder) if layout.tasks == tasks for name in layout.prompts]
    default = () if used else _existing(root, folder, DEFAULT_PROMPT)
    return [] if used in own else list(dict.fromkeys([*own, *default, *_stray_prompts(root, folder)]))


def _stray_prompts(root: Path, folder: str) -> list[str]:
    """The prompt files that belong to no list."""
    owned = {name for layout in ralph_layouts(root, folder) for name in layout.prompts}
    return [name for name in _existing(root, folder, *_STRAY_PROMPTS) if name not in owned]


def _with_stray(root: Path, layout: Layout, strays: list[str]) -> Layout:
    """Give an unfinished list the stray prompts that name it, provided that they are all in one folder."""
    with suppress(UsageError):
        naming = tuple(name for name in strays if _is_named(root, layout, name))
        if len({posixpath.dirname(name) for name in naming}) == 1 and _has_work(root, layout):
            return replace(layout, prompts=naming)
    return layout


def _other_layouts(root: Path, folder: str) -> list[Layout]:
    """Find the unfinished lists of `_OTHERS`, or else the finished ones.

    If the project has a prompt, only unfinished lists that it mentions count.
    """
    found = [
        Layout(origin, name)
        for pattern, origin in _OTHERS.items()
        for path in sorted((root / folder).glob(pattern))
        if _exists(root, name := path.relative_to(root).as_posix())
    ]
    if prompts := _existing(root, folder, *_LONE_PROMPTS):
        text = "\n".join(_prompt_text(root, name) for name in prompts)
        found = [layout for layout in found if _mentions(text, layout, folder)]
    states = [(layout, _is_unfinished(root, layout.tasks or "")) for layout in found]
    unfinished = [layout for layout, state in states if state]
    return unfinished if unfinished or prompts else [layout for layout, state in states if state is False]


def _is_unfinished(root: Path, name: str) -> bool | None:
    """Whether a list has work left; None if it has no tasks. True if broken, so its error is reported."""
    try:
        tasks = read_list(root, name)
    except UsageError:
        return True
    return tasks.has_work if tasks else None


def ralph_layouts(root: Path, folder: str = "") -> list[Layout]:
    """The layouts of Ralph tools whose task list exists, each with those of its prompts that exist."""
    found = []
    for known in _KNOWN:
        name = posixpath.join(folder, known.tasks or "")
        # Many projects have a PRD.md that is only prose.
        if _exists(root, name) and (known.tasks != "PRD.md" or read_list(root, name)):
            found.append(Layout(known.origin, name, _existing(root, folder, *known.prompts)))
    return found


def discover(root: Path, folder: str = "") -> Layout:
    """The one layout to run when no TASK is given. PROMPT.md goes with a list that has no prompt."""
    found, default = find_layouts(root, folder), posixpath.join(folder, DEFAULT_PROMPT)
    if _exists(root, default):
        # A list left over from earlier work would complete the run before a new prompt was ever sent.
        found = [
            replace(layout, prompts=(default,))
            if not layout.prompts and (_has_work(root, layout) or _is_named(root, layout, default))
            else layout
            for layout in found
        ]
    for name in _existing(root, folder, *_LONE_PROMPTS):
        if all(name != layout.prompt for layout in found):
            found.append(Layout("", None, (name,)))
    if not found:
        lists = _existing(root, folder, *_ONLY_SUGGESTED)
        raise NoTaskError(
            f"No task was given, and {root / folder} has no {DEFAULT_PROMPT} or task list.",
            f"To work through {lists[0]}, add --tasks {lists[0]}"
            if lists
            else "Give a task as text or as a file, or run `ralph-sandbox init`.",
        )
    return _only(found)


def why_not_runnable(root: Path, folder: str = "") -> str | None:
    """Why a run with no TASK could not start on a task list, or None if it could."""
    try:
        if not find_layouts(root, folder):
            return "There is no task list."
        if name := discover(root, folder).tasks:
            read_list(root, name)
    except UsageError as error:
        return str(error)
    return None


def _only(found: list[Layout]) -> Layout:
    if len(found) > 1:
        raise NoTaskError(
            f"There are several things to run here: {one_line('; '.join(map(str, found)), 600)}.",
            "Name one: a prompt as TASK, or a list with --tasks.",
        )
    return found[0]


def prompt_for(root: Path, tasks: str, folder: str = "") -> str | None:
    default = posixpath.join(folder, DEFAULT_PROMPT)
    own = next((layout.prompt for layout in find_layouts(root, folder) if layout.tasks == tasks), None)
    return own or (default if _exists(root, default) else None)


def list_for(root: Path, prompt: str, folder: str = "") -> str | None:
    """The list that goes with a prompt: its layout's, or for PROMPT.md an unfinished one that it names."""
    lists = find_layouts(root, folder)
    found = [layout for layout in lists if prompt in layout.prompts]
    if not found and prompt == posixpath.join(folder, DEFAULT_PROMPT):
        found = [layout for layout in lists if _is_named(root, layout, prompt) and _has_work(root, layout)]
    return _only(found).tasks if found else None


def read_list(root: Path, name: str) -> TaskList | None:
    return parse_list(name, files.read_repo_chosen(root, name), current_tag(root, name))


def current_tag(root: Path, name: str) -> str:
    """Taskmaster's current tag if `name` is a Taskmaster list, and otherwise the empty string."""
    state = root / posixpath.dirname(posixpath.dirname(name)) / "state.json"
    if state.parent.name != ".taskmaster" or not state.is_file():
        return ""
    try:
        return str(json.loads(decode(files.read(state, state.name), str(state))).get("currentTag") or "")
    except (ValueError, AttributeError, RecursionError):
        cause = f"{state} is broken, so the current tag is unknown."
        raise UsageError(cause, "Correct or remove it.") from None


def _has_work(root: Path, layout: Layout) -> bool:
    tasks = read_list(root, layout.tasks or "")
    return tasks is None or tasks.has_work


def _is_named(root: Path, layout: Layout, prompt: str) -> bool:
    return PurePosixPath(layout.tasks or "").name in _prompt_text(root, prompt)


def _mentions(text: str, layout: Layout, folder: str) -> bool:
    """Whether `text` has the list's whole path from `folder`. `docs/plan.md` does not mention `plan.md`."""
    path = posixpath.relpath(layout.tasks or "", folder or ".")
    return bool(re.search(rf"(?<![\w/-])(?:\./)?{re.escape(path)}\b", text))


def _prompt_text(root: Path, name: str) -> str:
    return decode(files.read_repo_chosen(root, name), name)


def _existing(root: Path, folder: str, *names: str) -> tuple[str, ...]:
    return tuple(path for name in names if _exists(root, path := posixpath.join(folder, name)))


def _exists(root: Path, name: str) -> bool:
    # Compare the exact name: on macOS, `is_file` finds PROMPT.md when asked for prompt.md.
    path = root / name
    return path.is_file() and any(other.name == path.name for other in path.parent.iterdir())
