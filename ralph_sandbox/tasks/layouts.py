"""Where each Ralph tool keeps its prompt and its task list."""

from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.tasks import files
from ralph_sandbox.tasks.lists import parse_list
from ralph_sandbox.tasks.model import TaskList

DEFAULT_PROMPT = "PROMPT.md"
PLAYBOOK_PLAN = "IMPLEMENTATION_PLAN.md"


@dataclass(frozen=True)
class Layout:
    origin: str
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
LIST_PATHS = tuple(layout.tasks for layout in _KNOWN if layout.tasks)
LIST_NAMES = {PurePosixPath(path).name for path in LIST_PATHS}


def with_lists(root: Path) -> list[Layout]:
    """The layouts whose task list is in the repo, each with the prompts that it has there."""
    return [
        replace(layout, prompts=tuple(name for name in layout.prompts if _exists(root, name)))
        for layout in _KNOWN
        if layout.tasks and _is_list(root, layout.tasks)
    ]


def discover(root: Path) -> Layout:
    """The repo's one layout. PROMPT.md goes with a list that has no prompt of its own."""
    found = with_lists(root)
    if _exists(root, DEFAULT_PROMPT):
        # A list left over from earlier work would complete the run before a new prompt was ever sent.
        found = [
            replace(layout, prompts=(DEFAULT_PROMPT,))
            if not layout.prompts and (_has_work(root, layout) or _is_named(root, layout))
            else layout
            for layout in found
        ]
    for name in (DEFAULT_PROMPT, "PROMPT_build.md", ".ralph/PROMPT.md"):
        if _exists(root, name) and all(name != layout.prompt for layout in found):
            found.append(Layout("", None, (name,)))
    if not found:
        raise UsageError(
            f"No task was given, and {root} has no {DEFAULT_PROMPT} or task list.",
            "Give a task as text or as a file, or run `ralph-sandbox init`.",
        )
    return only(found)


def obstacle(root: Path) -> str | None:
    """Why a run with no TASK would not get as far as working on a list."""
    try:
        if not with_lists(root):
            return "There is no task list."
        if name := discover(root).tasks:
            read_list(root, name)
    except UsageError as error:
        return str(error)
    return None


def only(found: list[Layout]) -> Layout:
    if len(found) > 1:
        raise UsageError(
            f"There are several things to run here: {'; '.join(map(str, found))}.",
            "Name one: a prompt as TASK, or a list with --tasks.",
        )
    return found[0]


def prompt_for(root: Path, tasks: str) -> str | None:
    own = next((layout.prompt for layout in with_lists(root) if layout.tasks == tasks), None)
    return own or (DEFAULT_PROMPT if _exists(root, DEFAULT_PROMPT) else None)


def list_for(root: Path, prompt: str) -> str | None:
    """The list of the prompt's layout. PROMPT.md also brings an unfinished one that it names."""
    lists = with_lists(root)
    found = [layout for layout in lists if prompt in layout.prompts]
    if not found and prompt == DEFAULT_PROMPT:
        found = [layout for layout in lists if _is_named(root, layout) and _has_work(root, layout)]
    return only(found).tasks if found else None


def read_list(root: Path, name: str) -> TaskList | None:
    return parse_list(name, files.read(files.unaided(root, name), name))


def _has_work(root: Path, layout: Layout) -> bool:
    tasks = read_list(root, layout.tasks or "")
    return tasks is None or bool(tasks.open)


def _is_named(root: Path, layout: Layout) -> bool:
    data = files.read(files.unaided(root, DEFAULT_PROMPT), DEFAULT_PROMPT)
    return PurePosixPath(layout.tasks or "").name in files.prompt_text(data, DEFAULT_PROMPT)


def _exists(root: Path, name: str) -> bool:
    # By its exact name: on macOS, PROMPT.md would also answer to prompt.md.
    path = root / name
    return path.is_file() and any(other.name == path.name for other in path.parent.iterdir())


def _is_list(root: Path, name: str) -> bool:
    if not _exists(root, name):
        return False
    # Many projects have a PRD.md that is only prose.
    return name != "PRD.md" or read_list(root, name) is not None
