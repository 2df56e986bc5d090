import pytest
from pathspec import GitIgnoreSpec

from ralph_sandbox.tasks.drafts import plan_task, spec_task
from ralph_sandbox.tasks.layouts import has_own_task, read_list
from tests.support.repos import write_files

PRD = '{"userStories": [{"id": "a", "title": "a", "passes": false}]}'


def test_a_folder_has_its_own_list_and_the_prompt_names_it_in_full(load, root):
    files = {"RALPH_TASK.md": "- [ ] top", "PROMPT.md": "top", "api/RALPH_TASK.md": "- [ ] a route"}
    found = load(files, cwd="api", folder="api")
    assert found.tasks_path == "api/RALPH_TASK.md"
    assert read_list(root, found.tasks_path).next().title == "a route"
    for path in ("RALPH_TASK.md", "specs/", "progress.txt"):
        assert f"/workspace/api/{path}" in found.prompt
    assert GitIgnoreSpec.from_lines(found.notes).match_file("api/.ralph/status.json")


def test_a_folders_prompt_goes_with_its_list(load, root):
    files = {"PROMPT.md": "top", "api/PROMPT.md": "near", "api/prd.json": PRD}
    for setting in (None, str(root / "api/PROMPT.md")):
        found = load(files, cwd="api", folder="api", prompt_file=setting)
        assert (found.prompt, found.tasks_path) == ("near", "api/prd.json")


def test_plans_and_specs_are_written_in_the_folder(root):
    write_files(root, {"prd.json": PRD, "api/specs/a.md": "a"})
    plan = plan_task(root, folder="api")
    assert plan.drafts == spec_task("idea", folder="api").drafts == "api/prd.json"
    assert "/workspace/api/prd.json" in plan.prompt


@pytest.mark.parametrize(
    ("file", "folder", "own"),
    [
        ("api/RALPH_TASK.md", "api", True),
        ("api/PROMPT.md", "api", True),
        ("api/.ralph/fix_plan.md", "api", True),
        ("api/README.md", "api", False),
        ("scripts/ralph/prd.json", "scripts/ralph", False),
        ("scripts/ralph/prd.json", "scripts", False),
        (".ralph/PROMPT.md", ".ralph", False),
        ("tasks/prd.json", "tasks", False),
        ("specs/001-x/tasks.md", "specs/001-x", False),
        ("api/PROMPT.md", "absent", False),
    ],
)
def test_a_tools_folder_is_not_a_project(root, file, folder, own):
    write_files(root, {file: PRD if file.endswith(".json") else "- [ ] a"})
    assert has_own_task(root, root / folder) is own
