"""Where each Ralph tool keeps its prompt and its task list.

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
    """Nothing is broken, but the user has to say what to run."""


@dataclass(frozen=True)
class Layout:
    origin: str
    tasks: str | None
    prompts: tuple[str, ...] = ()  # the first that exists is used

    @property
    def prompt(self) -> str | None:
        return self.prompts[0] if self.prompts else None

    def within(self, folder: str) -> "Layout":
        prompts = tuple(posixpath.join(folder, name) for name in self.prompts)
        return Layout(self.origin, self.tasks and posixpath.join(folder, self.tasks), prompts)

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
# Lists that many repos hold without meaning them for a loop, so they never displace a prompt or a list above.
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
LIST_PATHS = tuple(layout.tasks for layout in _KNOWN if layout.tasks)
LIST_NAMES = {PurePosixPath(path).name for path in LIST_PATHS}


_LONE_PROMPTS = (DEFAULT_PROMPT, "PROMPT_build.md", ".ralph/PROMPT.md")
# A prompt in one of these places may be meant for a list that lies elsewhere.
_STRAY_PROMPTS = (
    "prompt.md", "PROMPT_build.md", "scripts/prompt.md", ".ralph/PROMPT.md", ".ralph/prompt.md",
    "scripts/ralph/CLAUDE.md", "scripts/ralph/prompt.md", "scripts/ralph/PROMPT.md",
    "ralph/CLAUDE.md", "ralph/prompt.md", "ralph/PROMPT.md",
)  # fmt: skip
# Where the tools keep the files of the project above.
_TOOL_FOLDER = re.compile(
    r"(?:^|/)(?:scripts|ralph|tasks|specs(?:/[^/]+)?|docs/plans|\.(?:ralph|kiro|specify|taskmaster)(?:/.*)?)$"
)


def has_own_task(root: Path, folder: Path) -> bool:
    """Whether a subfolder has a list or prompt of its own, rather than those of a project above it."""
    name = files.inside(root, root / folder)
    if name in (None, ".") or _TOOL_FOLDER.search(name or ""):
        return False
    try:
        return any(_exists(root / folder, prompt) for prompt in _LONE_PROMPTS) or bool(
            with_lists(root, name or "")
        )
    except UsageError:
        return True  # a broken list, which a run there will explain
    except OSError:
        return False


def with_lists(root: Path, folder: str = "") -> list[Layout]:
    """The layouts whose task list is in the repo, each with the prompts that it has there."""
    found = ralph_lists(root, folder) or _other_lists(root, folder)
    if _exists(root, posixpath.join(folder, DEFAULT_PROMPT)):
        return found
    strays = _stray_prompts(root, folder)
    return [layout if layout.prompts else _with_stray(root, layout, strays) for layout in found]


def unused_prompts(root: Path, tasks: str, used: str | None, folder: str = "") -> list[str]:
    """The prompt files that may be meant for this list, other than `used` and its twins for other agents."""
    own = [name for layout in with_lists(root, folder) if layout.tasks == tasks for name in layout.prompts]
    return [] if used in own else list(dict.fromkeys([*own, *_stray_prompts(root, folder)]))


def _stray_prompts(root: Path, folder: str) -> list[str]:
    """The prompt files that belong to no list."""
    owned = {name for layout in ralph_lists(root, folder) for name in layout.prompts}
    names = (posixpath.join(folder, name) for name in _STRAY_PROMPTS)
    return [name for name in names if name not in owned and _exists(root, name)]


def _with_stray(root: Path, layout: Layout, strays: list[str]) -> Layout:
    """The list takes the prompts that name it, if they are in one folder. A finished list takes none."""
    with suppress(UsageError):
        naming = tuple(name for name in strays if _is_named(root, layout, name))
        if len({posixpath.dirname(name) for name in naming}) == 1 and _has_work(root, layout):
            return replace(layout, prompts=naming)
    return layout


def _other_lists(root: Path, folder: str) -> list[Layout]:
    """Beside a prompt, only the unfinished ones that it names. Otherwise the unfinished ones, if any is."""
    found = [
        Layout(origin, name)
        for pattern, origin in _OTHERS.items()
        for path in sorted((root / folder).glob(pattern))
        if _exists(root, name := path.relative_to(root).as_posix())
    ]
    prompts = [name for lone in _LONE_PROMPTS if _exists(root, name := posixpath.join(folder, lone))]
    if prompts:
        text = "\n".join(_prompt_text(root, name) for name in prompts)
        found = [
            each for each in found if _mentions(text, posixpath.relpath(each.tasks or "", folder or "."))
        ]
    states = [(layout, _is_unfinished(root, layout.tasks or "")) for layout in found]
    unfinished = [layout for layout, state in states if state]
    return unfinished if unfinished or prompts else [layout for layout, state in states if state is False]


def _is_unfinished(root: Path, name: str) -> bool | None:
    """None for a file that holds no tasks. A broken list counts, so that its fault is told."""
    try:
        tasks = read_list(root, name)
    except UsageError:
        return True
    return tasks.has_work if tasks else None


def ralph_lists(root: Path, folder: str = "") -> list[Layout]:
    """Those of `with_lists` that are a Ralph tool's own."""
    return [
        replace(layout, prompts=tuple(name for name in layout.prompts if _exists(root, name)))
        for layout in (known.within(folder) for known in _KNOWN)
        if layout.tasks and _is_list(root, layout.tasks)
    ]


def discover(root: Path, folder: str = "") -> Layout:
    """The repo's one layout. PROMPT.md goes with a list that has no prompt of its own."""
    found, default = with_lists(root, folder), posixpath.join(folder, DEFAULT_PROMPT)
    if _exists(root, default):
        # A list left over from earlier work would complete the run before a new prompt was ever sent.
        found = [
            replace(layout, prompts=(default,))
            if not layout.prompts and (_has_work(root, layout) or _is_named(root, layout, default))
            else layout
            for layout in found
        ]
    for name in (posixpath.join(folder, name) for name in _LONE_PROMPTS):
        if _exists(root, name) and all(name != layout.prompt for layout in found):
            found.append(Layout("", None, (name,)))
    if not found:
        raise NoTaskError(
            f"No task was given, and {root / folder} has no {DEFAULT_PROMPT} or task list.",
            "Give a task as text or as a file, or run `ralph-sandbox init`.",
        )
    return only(found)


def obstacle(root: Path, folder: str = "") -> str | None:
    """Why a run with no TASK would not get as far as working on a list."""
    try:
        if not with_lists(root, folder):
            return "There is no task list."
        if name := discover(root, folder).tasks:
            read_list(root, name)
    except UsageError as error:
        return str(error)
    return None


def only(found: list[Layout]) -> Layout:
    if len(found) > 1:
        raise NoTaskError(
            f"There are several things to run here: {one_line('; '.join(map(str, found)), 600)}.",
            "Name one: a prompt as TASK, or a list with --tasks.",
        )
    return found[0]


def prompt_for(root: Path, tasks: str, folder: str = "") -> str | None:
    default = posixpath.join(folder, DEFAULT_PROMPT)
    own = next((layout.prompt for layout in with_lists(root, folder) if layout.tasks == tasks), None)
    return own or (default if _exists(root, default) else None)


def list_for(root: Path, prompt: str, folder: str = "") -> str | None:
    """The list of the prompt's layout. PROMPT.md also brings an unfinished one that it names."""
    lists = with_lists(root, folder)
    found = [layout for layout in lists if prompt in layout.prompts]
    if not found and prompt == posixpath.join(folder, DEFAULT_PROMPT):
        found = [layout for layout in lists if _is_named(root, layout, prompt) and _has_work(root, layout)]
    return only(found).tasks if found else None


def read_list(root: Path, name: str) -> TaskList | None:
    return parse_list(name, files.read(files.repo_chosen_file(root, name), name), current_tag(root, name))


def current_tag(root: Path, name: str) -> str:
    """The tag that Taskmaster was last told to use, if `name` is its list."""
    state = root / posixpath.dirname(posixpath.dirname(name)) / "state.json"
    if state.parent.name != ".taskmaster" or not state.is_file():
        return ""
    try:
        return str(json.loads(decode(files.read(state, state.name), str(state))).get("currentTag") or "")
    except (ValueError, AttributeError, RecursionError):
        raise UsageError(
            f"{state} is broken, so the current tag is unknown.", "Correct or remove it."
        ) from None


def _has_work(root: Path, layout: Layout) -> bool:
    tasks = read_list(root, layout.tasks or "")
    return tasks is None or tasks.has_work


def _is_named(root: Path, layout: Layout, prompt: str) -> bool:
    return PurePosixPath(layout.tasks or "").name in _prompt_text(root, prompt)


def _mentions(text: str, path: str) -> bool:
    """By its whole path: `plan.md` is not `fix_plan.md` or `docs/plan.md`."""
    return bool(re.search(rf"(?<![\w/-])(?:\./)?{re.escape(path)}\b", text))


def _prompt_text(root: Path, name: str) -> str:
    return decode(files.read(files.repo_chosen_file(root, name), name), name)


def _exists(root: Path, name: str) -> bool:
    # By its exact name: on macOS, PROMPT.md would also answer to prompt.md.
    path = root / name
    return path.is_file() and any(other.name == path.name for other in path.parent.iterdir())


def _is_list(root: Path, name: str) -> bool:
    if not _exists(root, name):
        return False
    # Many projects have a PRD.md that is only prose.
    return posixpath.basename(name) != "PRD.md" or read_list(root, name) is not None
