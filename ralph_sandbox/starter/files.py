"""Writes a project's first ralph.toml and prompt."""

import json
from collections.abc import Iterator
from pathlib import Path

from ralph_sandbox.config import sources, trust
from ralph_sandbox.config.locations import REPO_FILE, project_root
from ralph_sandbox.config.merge import all_trust_requests
from ralph_sandbox.core.text import one_line
from ralph_sandbox.images.recipe import BOOTSTRAP
from ralph_sandbox.starter.detect import DetectedSettings, detect_settings
from ralph_sandbox.starter.folder import Folder
from ralph_sandbox.starter.pins import TOOL_MANIFESTS
from ralph_sandbox.starter.tools import as_toml
from ralph_sandbox.tasks.layouts import DEFAULT_PROMPT, find_layouts

_OTHER_PROMPTS = ("PROMPT_build.md", ".ralph/PROMPT.md")
_PROMPT = """\
# Finish the open tasks and make the checks pass

<!-- The heading names the run, its report and its merge commit. Below it, say what must be true when the work
is done, in terms that a test could check. -->

Work through the task list (such as `prd.json` or `IMPLEMENTATION_PLAN.md`) and the specs in `specs/`, if
there are any. Otherwise, make the project's checks pass.

# Each iteration

1. Read `progress.txt` and the recent commits to see what is done.
2. Do the one next task, and only that. Search before you assume that something is missing.
3. Run {checks}, and fix what fails. Do not weaken or skip a test to make it pass.
4. Mark the task done in the list, add what the next iteration should know to `progress.txt`, and commit.

When everything is done and the checks pass, end your message with this line:

<promise>COMPLETE</promise>
"""


def folder_to_start(path: Path) -> Folder:
    """The nearest folder from `path` upwards that has a manifest or settings, or else the git root."""
    here = Folder(project_root(path), path.resolve())
    markers = (REPO_FILE, *(name for names in TOOL_MANIFESTS.values() for name in names))
    return next((one for one in (here, *here.parents) if one.has(*markers)), Folder(here.root, here.root))


def start_project(home: Folder) -> Iterator[str]:
    """Writes the settings and the prompt, unless they exist. Yields the lines to show to the user."""
    # First, so that a mistake in the user's own settings leaves nothing half done.
    own = sources.merge([sources.from_variables(), sources.from_user()])
    all_trust_requests(home.path, claude_settings=False)
    default_image = own.base_image in (None, BOOTSTRAP) and not (own.image.base or own.image.dockerfile)
    found = detect_settings(home, default_image)
    yield f"Found in {home.path}: {', '.join(found.found) or 'no known toolchain'}."

    if _create(home.path / REPO_FILE, _settings(found)):
        yield from _trust_and_describe(home, found)
    else:
        yield f"Kept your {REPO_FILE}."
        theirs = sources.from_repo(home.path).settings.image
        if not (theirs.base or theirs.dockerfile) and found.tools.keys() - theirs.tools.keys():
            yield f"For the project's versions, set `{as_toml(found.tools | theirs.tools)}` under [image]."
    yield from _write_prompt(home, found.verify)


def can_check(home: Folder) -> bool:
    settings = sources.from_repo(home.path).settings
    return bool(settings.setup or settings.verify)


def _trust_and_describe(home: Folder, found: DetectedSettings) -> Iterator[str]:
    """Records trust in the new ralph.toml, and yields lines on what it holds and what it leaves out."""
    requests = all_trust_requests(home.path, claude_settings=False)
    trust.record(home.path, requests, keep_earlier=True)
    yield f"Wrote {REPO_FILE}" + (f", and trusted it with:\n{trust.describe(requests)}" if requests else ".")
    if found.setup:
        yield f"Set-up: {found.setup}"
    yield from (f"Check: {check}" for check in found.verify)
    if found.junit:
        yield f"Test reports: {', '.join(found.junit)}"
    for service in found.services:
        yield f"Service: Debian's {service.package}, for CI's {one_line(service.image)}"
    if not found.verify:
        yield f"Found no checks. Set `verify` in {REPO_FILE}, or completion is the agent's word only."
    if found.notes:
        yield "Not covered:"
        yield from (f"  - {one_line(note, 1000)}" for note in found.notes)


def _write_prompt(home: Folder, verify: list[str]) -> Iterator[str]:
    # A second prompt beside another tool's files would leave `run` with two things to choose from.
    lists = find_layouts(home.root, "" if home.path == home.root else home.from_root("."))
    theirs = [*map(str, lists), *(name for name in _OTHER_PROMPTS if home.has(name))]
    checks = " and ".join(f"`{command}`" for command in verify) or "the project's checks"
    if not theirs and _create(home.path / DEFAULT_PROMPT, _PROMPT.format(checks=checks)):
        yield f"Wrote {DEFAULT_PROMPT}. Describe the task in it before you run."
    else:
        yield f"Kept your {', '.join(theirs) or DEFAULT_PROMPT}."


def _settings(found: DetectedSettings) -> str:
    lines = [
        "# Settings for ralph-sandbox. Flags and RALPH_* variables beat them.",
        "# `ralph-sandbox check` tries them, with no key and no cost.",
        "",
        "# Installs dependencies, in the sandbox.",
        _line("setup", found.setup, "make deps"),
        "",
        '# "Done" counts only if these pass, on a clean checkout too.',
        _line("verify", found.verify, ["make test"]),
        "",
        "# The JUnit XML that they write. No test in it may fail, go missing or be newly skipped.",
        _line("junit", found.junit, ["junit.xml"]),
        "",
        "# What the sandbox may reach beside the model. See `ralph-sandbox policy list`.",
        f"policy = {json.dumps(found.policies or ['strict'])}",
        "",
        "# Those hosts serve downloads and git fetches, and take no upload.",
        "read_only = true",
        "",
        "# Paths whose changes are undone.",
        '# protect = ["tests/fixtures/"]',
        "",
        "# max_iterations = 10",
        "# max_cost = 25",
        '# max_time = "8h"',
    ]
    if found.env:
        lines += ["", "[env]", *(f"{name} = {json.dumps(value)}" for name, value in found.env.items())]
    if found.tools or found.apt:
        lines += ["", "[image]"]
    if found.tools:
        lines.append("# From conda-forge. Of versions joined by |, the first that it has is taken.")
        lines.append(as_toml(found.tools))
    if found.apt:
        lines.append(f"apt = {json.dumps(found.apt)}")
    for service in found.services:
        env = ", ".join(f"{name} = {json.dumps(value)}" for name, value in service.env.items())
        lines += ["", f"[services.{service.name}]", f'command = """\n{service.command}\n"""']
        lines += [f"ready = {json.dumps(service.ready)}", f"env = {{ {env} }}"]
    return "\n".join(lines) + "\n"


def _line(name: str, value: object, example: object) -> str:
    if value:
        return f"{name} = {json.dumps(value, ensure_ascii=False)}"
    return f"# {name} = {json.dumps(example)}"


def _create(path: Path, text: str) -> bool:
    """Writes a new file. Returns False if anything is at `path` already, even a dangling link."""
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        return False
    return True
