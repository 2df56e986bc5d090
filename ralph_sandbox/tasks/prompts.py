"""The built-in prompt, and the instructions that the loop adds to every prompt."""

import posixpath
import re

from ralph_sandbox.core.feedback import for_agent

PROGRESS_NOTES = (
    "progress.txt", "progress.md", "PROGRESS.md", "/activity.md", "/.ralph/*.log", "/.ralph/logs/",
    "/.ralph/guardrails.md", "/.ralph/status.json",
)  # fmt: skip


def progress_notes(folder: str = "") -> tuple[str, ...]:
    """Gitignore patterns, from the repo's root, of the files whose changes are not progress."""
    own = (f"/{folder}{pattern}" for pattern in PROGRESS_NOTES if folder and pattern.startswith("/"))
    return (*PROGRESS_NOTES, *own)


def system_note(
    promise: str, tasks_path: str | None = None, keep_context: bool = False, scope: tuple[str, ...] = ()
) -> str:
    """The loop's rules, for the system prompt. It is the same in every iteration, so it can be cached."""
    memory = (
        "The conversation carries on, but processes and files outside /workspace do not."
        if keep_context
        else "Each iteration starts with no memory of the last. Only /workspace and its git history\n"
        "carry over, so look there first, and leave there what the next iteration needs to know."
    )
    listing = (
        f"- The task list is /workspace/{tasks_path}. Mark a task done only when it is checked and works.\n"
        "  Never remove or reword an open task. If a note from the loop names your task, do that one.\n"
        if tasks_path
        else ""
    )
    bounds = (
        f"- Change only paths that match these patterns, from /workspace: {', '.join(scope)}\n"
        "  Changes elsewhere are undone, except to the task list and the progress notes.\n"
        if scope
        else ""
    )
    return f"""\
You are running unattended in a loop that gives you the same task again and again.
{memory}

- Nobody is watching. Unless the task tells you how to ask a question, decide for yourself.
- Commit your work. Do not push, whatever the task says: the loop collects the work after each iteration.
- The current commit holds all the work so far. Start any new branch from it, whatever the task says.
- Do not wait for background processes. They end with your final message.
- The network is restricted. If a host is refused, do not look for a way round: say which host you need.
{listing}{bounds}\
- When all of the task is truly done, end your final message with this on a line of its own:
  <promise>{promise}</promise>
  The claim is checked. Until then leave the tag out, and end with what you did and what is left.
- If you cannot go on without a person, end your final message with this on a line of its own:
  <blocked>what is in the way, and what you need</blocked>
  Use that only when no other way is left.
"""


def build_prompt(path: str, folder: str = "") -> str:
    specs, tasks_path = specs_folder(path, folder), for_agent(path, folder)
    notes = posixpath.join(posixpath.dirname(tasks_path), "progress.txt")
    return f"""\
Work through the task list in {tasks_path}, one task in each iteration.

1. Study {tasks_path}, the specifications in {specs} and the notes in {notes}, where they exist.
2. Take the task that the notes from the loop name below. If they name none, take the most important open one.
3. Search the code before you assume that something is missing. Then do that one task in full, with tests,
   and with no placeholders.
4. Run the project's checks, and fix what fails. Never weaken a check to make it pass.
5. When the task meets all its criteria, mark it done in {tasks_path}: `"passes": true` for a story, unless
   the notes from the loop name another field; `[x]` for a box and the boxes under it. Remove an item that
   has no box.
6. Append to {notes} what you did, and what the next iteration should know.
7. Commit, and end your turn. Leave the other tasks to later iterations.

The work is done when no required task is open and the checks pass.
"""


def specs_folder(tasks_path: str, folder: str = "") -> str:
    if re.search(r"(?:^|/)specs/[^/]+/tasks\.md$", tasks_path):  # spec-kit and Kiro
        return for_agent(posixpath.dirname(tasks_path) + "/", folder)
    if ".taskmaster/" in tasks_path:
        return for_agent(tasks_path.partition(".taskmaster/")[0] + ".taskmaster/docs/", folder)
    hidden = tasks_path.startswith(posixpath.join(folder, ".ralph/"))
    names = (".ralph/specs/", "specs/") if hidden else ("specs/",)
    return " or ".join(for_agent(posixpath.join(folder, name), folder) for name in names)
