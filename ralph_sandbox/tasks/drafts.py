"""The prompts of `plan` and `spec`, which write a task list instead of working through one."""

import posixpath
from collections.abc import Sequence
from pathlib import Path

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.feedback import for_agent
from ralph_sandbox.core.text import one_line
from ralph_sandbox.tasks import files, layouts
from ralph_sandbox.tasks.model import TaskSpec
from ralph_sandbox.tasks.promise import DEFAULT_PROMISE, promise_in
from ralph_sandbox.tasks.prompts import specs_folder

# What each may change, as gitignore patterns from the project's folder. `plan` updates the lists of Ralph
# tools only, and not those of Taskmaster, spec-kit, Kiro or ralphex.
PLAN_FILES = tuple(f"/{path}" for path in layouts.LIST_PATHS)
SPEC_FILES = ("/specs/**/*.md", "/prd.json")

MAX_QUESTIONS = 8
SPEC_ITERATIONS = 20  # each question takes one

_STORY_FORMAT = """\
{"project": "...", "userStories": [{"id": "US-001", "title": "...", "description": "...",
 "acceptanceCriteria": ["..."], "priority": 1, "dependsOn": [], "passes": false, "notes": ""}]}
Ids are unique, and priority 1 comes first. Stories may be built at the same time by different agents, so give
each its dependsOn: the ids of those whose work it needs, or that change the same lines. [] means none."""
_CHECKLIST_FORMAT = """\
One `- [ ] task` line each, the most urgent first, after the tasks that it needs. Tasks may be built at the
same time by different agents. Write `- [ ] [P] task` for neighbours that need nothing of each other and
change different files. A task without [P] waits for all above it, and all below it wait for it."""
_TASK_SIZE = """\
Each task must be small enough to finish in one sitting with no memory of the others, and have criteria that
a command or a test can check."""


def plan_task(root: Path, goal: str | None = None, folder: str = "") -> TaskSpec:
    """The task of `plan`. It ends by the promise, so the list that it writes is not its `tasks_path`."""
    found = layouts.ralph_layouts(root, folder)
    if len(found) > 1:
        names = " and ".join(layout.tasks or "" for layout in found)
        raise UsageError(f"There are several task lists here: {names}.", "Keep only the one to plan in.")
    target = found[0].tasks if found else None
    playbook_plan = posixpath.join(folder, layouts.PLAYBOOK_PLAN)
    own_name, own = posixpath.join(folder, "PROMPT_plan.md"), None
    if (root / own_name).exists():
        own = files.prompt_text(files.read_repo_chosen(root, own_name), own_name)
    # The Playbook's planning prompt is not used beside another tool's list: it would start a second list.
    if own and (target in (None, playbook_plan) or posixpath.relpath(target or "", folder or ".") in own):
        target, source = target or playbook_plan, own_name
        prompt = f"{own}\nChange only {for_agent(target, folder)}: every other change is undone."
        prompt += " Note missing specs in it.\n"
    elif goal or target or any((root / folder / "specs").rglob("*.md")):
        target = target or posixpath.join(folder, "prd.json")
        prompt, source = _plan_prompt(target, folder), "the built-in planning prompt"
    else:
        raise UsageError(
            "There is nothing to plan from: no specs/*.md and no task list.",
            'Write the specifications first, or run `ralph-sandbox spec "your idea"`.',
        )
    promise = promise_in(prompt, decides=False)
    if goal:
        prompt += f"\nThe goal of this plan:\n\n{goal}\n"
    return TaskSpec(prompt, promise, f"Plan {target}", f"{source}, writing {target}", "plan", drafts=target)


def _plan_prompt(path: str, folder: str) -> str:
    target = for_agent(path, folder)
    form = _CHECKLIST_FORMAT
    if target.endswith(".json"):
        form = f"If it exists, keep to its own field names and states. The usual format:\n{_STORY_FORMAT}"
    return f"""\
Plan the work, and build nothing. Change only {target}: every other change is undone.

1. Study the specifications in {specs_folder(path, folder)}, and {target} if it exists.
2. Compare them with the code. Search before you assume that something is missing.
3. Write what remains to be done into {target}, in order of priority. Keep finished tasks as they are.

{_TASK_SIZE}

The format of {target}:
{form}

The plan is done when it covers the specifications, and another reading finds nothing to correct.
"""


def spec_task(idea: str, folder: str = "") -> TaskSpec:
    """The task of `spec`. Its prompt is only the idea, from which `spec_prompt` builds each round's."""
    if not idea.strip():
        example = 'Say what you want, as in `ralph-sandbox spec "a pantry app"`.'
        raise UsageError("The idea is empty.", example)
    title, target = one_line(f"Specify {idea}", 80), posixpath.join(folder, "prd.json")
    return TaskSpec(
        idea, DEFAULT_PROMISE, title, "an interview", "spec", drafts=target, max_iterations=SPEC_ITERATIONS
    )


def spec_prompt(idea: str, interview: Sequence[tuple[str, str]] = ()) -> str:
    """The prompt for a round of the interview. It extends the previous one, so the prompt cache applies."""
    rounds = "".join(
        f"\nYou asked: {question}\nThe user answered: {answer}\n" for question, answer in interview
    )
    return f"""\
Turn the idea below into specifications, by interviewing the user. Build nothing. Change only specs/*.md and
prd.json, both in your working directory: every other change is undone.

Look at the project first, and ask only what it cannot tell you: who it is for, what is in and out of scope,
the edge cases, and how to know that it works. Ask one question in each round, with the likely answers as
options. End your final message with it, in this form. The next round sees only that, and the answer:
<question>your question, and its options</question>

Stop asking when you know enough, when the user says so or answers nothing, or after {MAX_QUESTIONS} rounds.
Then write one file in specs/ for each topic, with your assumptions stated, and write prd.json:
{_STORY_FORMAT}
{_TASK_SIZE}

The work is done when those files are written.

The idea:

{idea}
{rounds}"""
