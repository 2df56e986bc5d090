"""Writes a project's first ralph.toml and prompt."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from ralph_sandbox.config import sources, trust
from ralph_sandbox.config.gather import all_grants
from ralph_sandbox.config.locations import REPO_FILE
from ralph_sandbox.config.starter.toolchains import Toolchain, detect
from ralph_sandbox.engines.recipe import BOOTSTRAP
from ralph_sandbox.tasks.layouts import DEFAULT_PROMPT, with_lists

_OTHER_PROMPTS = ("PROMPT_build.md", ".ralph/PROMPT.md")
_PROMPT = """\
# Finish the open tasks and make the checks pass

<!-- The heading names the run, its report and its merge commit. Below it, say what must be true when the work
is done, in terms that a test could check. -->

Work through the task list (`prd.json` or `IMPLEMENTATION_PLAN.md`) and the specs in `specs/`, if there
are any. Otherwise, make the project's checks pass.

# Each iteration

1. Read `progress.txt` and the recent commits to see what is done.
2. Do the one next task, and only that. Search before you assume that something is missing.
3. Run {checks}, and fix what fails. Do not weaken or skip a test to make it pass.
4. Mark the task done in the list, add what the next iteration should know to `progress.txt`, and commit.

When everything is done and the checks pass, end your message with this line:

<promise>COMPLETE</promise>
"""


def start_project(root: Path) -> Iterator[str]:
    """Does the work, and yields the lines that tell of it."""
    # First, so that a mistake in the user's own settings leaves nothing half done.
    own = sources.merge([sources.from_variables(), sources.from_user()])
    all_grants(root, claude_settings=False)
    toolchains = detect(root)
    yield f"Found in {root}: {', '.join(toolchain.name for toolchain in toolchains) or 'no known toolchain'}."
    verify = [command for toolchain in toolchains for command in toolchain.verify]

    if _create(root / REPO_FILE, _settings(toolchains, verify, can_pull=own.base_image != BOOTSTRAP)):
        grants = all_grants(root, claude_settings=False)
        trust.record(root, grants, keep_earlier=True)
        yield f"Wrote {REPO_FILE}" + (f", and trusted it with:\n{trust.describe(grants)}" if grants else ".")
        if not verify:
            yield f"Found no checks. Set `verify` in {REPO_FILE}, or completion is the agent's word only."
    else:
        yield f"Kept your {REPO_FILE}."

    # A second prompt beside another tool's files would leave `run` with two things to choose from.
    theirs = [*map(str, with_lists(root)), *(name for name in _OTHER_PROMPTS if (root / name).exists())]
    checks = " and ".join(f"`{command}`" for command in verify) or "the project's checks"
    if not theirs and _create(root / DEFAULT_PROMPT, _PROMPT.format(checks=checks)):
        yield f"Wrote {DEFAULT_PROMPT}."
        yield f"Next: describe the task in {DEFAULT_PROMPT}, then `ralph-sandbox run`."
    else:
        yield f"Kept your {', '.join(theirs) or DEFAULT_PROMPT}."
        yield "Next: `ralph-sandbox run`."


def _settings(toolchains: list[Toolchain], verify: list[str], can_pull: bool) -> str:
    setup = " && ".join(toolchain.setup for toolchain in toolchains if toolchain.setup)
    policies = _distinct(toolchain.policies for toolchain in toolchains)
    lines = [
        "# Settings for ralph-sandbox. Flags and RALPH_* variables beat them.",
        "",
        "# Installs dependencies, in the sandbox.",
        _line("setup", setup, "make deps"),
        "",
        '# "Done" counts only if these pass, on a clean checkout too.',
        _line("verify", verify, ["make test"]),
        "",
        "# What the sandbox may reach beside the model. See `ralph-sandbox policy list`.",
        f"policy = {json.dumps(policies or ['strict'])}",
        "",
        "# Paths whose changes are undone.",
        '# protect = ["tests/fixtures/"]',
        "",
        "# max_iterations = 10",
        "# max_cost = 25",
        '# max_time = "8h"',
    ]
    foreign = [toolchain for toolchain in toolchains if toolchain.apt]
    if len(foreign) == 1 and foreign[0].image and can_pull:
        lines += ["", "# The agent is layered on top of this.", "[image]", f'base = "{foreign[0].image}"']
    elif foreign:
        packages = json.dumps(_distinct(toolchain.apt for toolchain in foreign))
        lines += ["", "# Added to the sandbox image.", "[image]", f"apt = {packages}"]
    return "\n".join(lines) + "\n"


def _line(name: str, value: object, example: object) -> str:
    return f"{name} = {json.dumps(value)}" if value else f"# {name} = {json.dumps(example)}"


def _distinct(groups: Iterable[tuple[str, ...]]) -> list[str]:
    return list(dict.fromkeys(item for group in groups for item in group))


def _create(path: Path, text: str) -> bool:
    """Exclusive creation also refuses a link that leads nowhere."""
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        return False
    return True
