import pytest
from pathspec import GitIgnoreSpec

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.tasks.layouts import why_not_runnable
from ralph_sandbox.tasks.prompts import build_prompt
from tests.support.repos import write_files

PRD = '{"userStories": [{"id": "a", "title": "a", "passes": false}]}'
BOXES = "- [ ] a\n"


def content(name):
    return PRD if name.endswith(".json") else BOXES


@pytest.mark.parametrize(
    ("prompt", "tasks", "origin"),
    [
        ("PROMPT.md", None, "PROMPT.md"),
        ("PROMPT.md", "prd.json", "Ralph TUI"),
        (None, "prd.json", "Ralph TUI"),
        (None, "tasks/prd.json", "Ralph TUI"),
        ("scripts/ralph/prompt.md", "scripts/ralph/prd.json", "snarktank"),
        ("scripts/ralph/CLAUDE.md", "scripts/ralph/prd.json", "snarktank"),
        ("PROMPT_build.md", "IMPLEMENTATION_PLAN.md", "Playbook"),
        (".ralph/PROMPT.md", ".ralph/fix_plan.md", "frankbria"),
        ("PROMPT.md", "@fix_plan.md", "frankbria"),
        (None, "RALPH_TASK.md", "cursor"),
        (None, "PRD.md", "aymenfurter"),
        (None, ".ralph/ralph-tasks.md", "open-ralph-wiggum"),
    ],
)
def test_each_usual_layout_is_found_and_named(load, prompt, tasks, origin):
    files = {"CLAUDE.md": "not a prompt", prompt: "their prompt", tasks: content(tasks or "")}
    found = load({name: text for name, text in files.items() if name})
    assert found.prompt == ("their prompt" if prompt else build_prompt(tasks))
    assert found.tasks_path == tasks
    assert all(part in found.source for part in (prompt, tasks, origin) if part)


@pytest.mark.parametrize(
    "names",
    [("prd.json", "RALPH_TASK.md"), ("PROMPT.md", ".ralph/PROMPT.md", ".ralph/fix_plan.md")],
)
def test_several_layouts_are_refused_by_name(load, names):
    with pytest.raises(UsageError, match="several") as refusal:
        load({name: content(name) for name in names})
    assert all(name in refusal.value.cause for name in names)


def test_with_nothing_to_run_the_next_step_is_named(load):
    with pytest.raises(UsageError, match=r"no PROMPT\.md or task list.*init"):
        load({"PRD.md": "Only prose."})


def test_a_list_that_may_be_the_user_s_own_is_suggested_and_not_run(load):
    with pytest.raises(UsageError, match=r"add --tasks TASKS\.md"):
        load({"TASKS.md": BOXES})


@pytest.mark.parametrize("name", ["prd.json", "stories.json", "TODO.md"])
def test_a_list_given_as_the_task_gets_the_build_prompt_even_in_a_subfolder(load, name):
    found = load({f"app/{name}": content(name), "PROMPT.md": "other work"}, name, cwd="app")
    assert (found.tasks_path, found.prompt) == (f"app/{name}", build_prompt(f"app/{name}"))
    assert "app/progress.txt" in found.prompt


@pytest.mark.parametrize(
    ("name", "text"), [("PROMPT.md", BOXES), ("job.md", f"{BOXES}<promise>OK</promise>")]
)
def test_boxes_in_a_prompt_are_not_a_task_list(load, name, text):
    found = load({name: text}, name)
    assert (found.prompt, found.tasks_path) == (text, None)


def test_a_task_in_words_ignores_the_lists_that_lie_about(load):
    assert load({"prd.json": PRD}, "Fix the typo").tasks_path is None


def test_a_named_prompt_or_list_brings_its_other_half(load):
    files = {".ralph/PROMPT.md": "theirs", ".ralph/fix_plan.md": BOXES, "prd.json": PRD}
    assert load(files, ".ralph/PROMPT.md").tasks_path == ".ralph/fix_plan.md"
    assert load(files, tasks=".ralph/fix_plan.md").prompt == "theirs"


@pytest.mark.parametrize(
    ("prompt", "plan", "brought"),
    [
        ("Follow @IMPLEMENTATION_PLAN.md", BOXES, "IMPLEMENTATION_PLAN.md"),
        ("Follow @IMPLEMENTATION_PLAN.md", "- [x] a\n", None),
        ("Fix the typo", BOXES, None),
    ],
)
def test_prompt_md_as_the_task_brings_an_unfinished_list_that_it_names(load, prompt, plan, brought):
    assert load({"PROMPT.md": prompt, "IMPLEMENTATION_PLAN.md": plan}, "PROMPT.md").tasks_path == brought


def test_a_finished_list_left_lying_about_does_not_complete_a_new_prompt(load):
    with pytest.raises(UsageError, match=r"several things to run here: prd\.json; PROMPT\.md"):
        load({"PROMPT.md": "Fix the typo", "prd.json": PRD.replace("false", "true")})
    assert load({"PROMPT.md": "Work through prd.json"}).tasks_path == "prd.json"


def test_several_promises_are_no_obstacle_where_a_list_ends_the_run(load):
    prompt = "Say <promise>NEXT</promise> after a task, and <promise>ALL DONE</promise> at the end."
    assert load({"PROMPT.md": prompt, "prd.json": PRD}).promise == "COMPLETE"


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"PROMPT.md": "from init"}, "no task list"),
        ({"prd.json": PRD.replace("}]", "},]")}, "prd.json:1"),
        ({"prd.json": PRD, "PRD.md": BOXES}, "several"),
        ({"prd.json": PRD, "PROMPT.md": "from init"}, None),
    ],
)
def test_what_would_stop_a_run_after_planning_is_named(root, files, problem):
    write_files(root, files)
    assert problem in why_not_runnable(root) if problem else why_not_runnable(root) is None


def test_the_prompt_setting_yields_to_the_task(load, root):
    files = {"PROMPT.md": "default", "mine.md": "mine"}
    assert load(files, prompt_file=str(root / "mine.md")).prompt == "mine"
    assert load(files, "Typed in", prompt_file=str(root / "mine.md")).prompt == "Typed in"


def test_the_files_of_init_and_spec_run_together(load, root):
    found = load({"PROMPT.md": "from init", "prd.json": PRD}, prompt_file=str(root / "PROMPT.md"))
    assert (found.prompt, found.tasks_path) == ("from init", "prd.json")


@pytest.mark.parametrize(("plan", "is_note"), [("- fix it\n", True), (BOXES, False)])
def test_editing_a_plan_is_progress_only_if_it_has_boxes(load, plan, is_note):
    notes = GitIgnoreSpec.from_lines(load({"IMPLEMENTATION_PLAN.md": plan}).notes)
    assert notes.match_file("IMPLEMENTATION_PLAN.md") is is_note
    assert notes.match_file("scripts/ralph/progress.txt")
    assert not notes.match_file("src/progress.py")


@pytest.mark.parametrize(
    ("tasks", "message"),
    [("../prd.json", "outside the repository"), ("pdr.json", "no file pdr.json"), ("empty.md", "is empty")],
)
def test_a_list_that_cannot_be_worked_on_is_refused(load, tasks, message):
    with pytest.raises(UsageError, match=message):
        load({"../prd.json": PRD, "empty.md": ""}, tasks=tasks)


@pytest.mark.parametrize("name", ["PROMPT.md", "prd.json", "PRD.md"])
def test_a_repo_cannot_make_a_file_elsewhere_on_the_host_its_prompt(load, root, name):
    (root / name).symlink_to("../private")
    with pytest.raises(UsageError, match="leads outside the repository"):
        load({"../private": content(name)})


@pytest.mark.parametrize("name", ["../private", ".git/config"])
def test_the_prompt_setting_cannot_name_a_file_that_the_sandbox_would_not_get(load, root, name):
    with pytest.raises(UsageError, match="leads outside the repository"):
        load({name: "secret"}, prompt_file=str(root / name))


@pytest.mark.parametrize("setting", ["prompt_file", "tasks"])
def test_a_setting_cannot_pass_off_an_env_file_as_a_prompt_or_a_list(load, root, setting):
    with pytest.raises(UsageError, match="not a markdown or text file"):
        load({".env": "KEY=secret"}, **{setting: str(root / ".env")})


@pytest.mark.parametrize(
    ("name", "text", "title"),
    [
        ("prd.json", PRD.replace("{", '{"project": "Pantry", ', 1), "Pantry (prd.json)"),
        ("PRD.md", f"# Pantry\n## Urgent\n{BOXES}", "Pantry (PRD.md)"),
        ("PRD.md", BOXES, "a (PRD.md)"),
        ("PRD.md", "# TODO\n- [x] Plan\n- [ ] Parse\n- [ ] Print\n", "Parse, and 1 more (PRD.md)"),
        ("PRD.md", "- [x] Plan\n", "PRD.md"),
    ],
)
def test_a_run_is_titled_after_its_list(load, name, text, title):
    assert load({name: text}).title == title


@pytest.mark.parametrize(
    ("tasks", "specs"),
    [
        (".taskmaster/tasks/tasks.json", ".taskmaster/docs/"),
        ("specs/001-seeds/tasks.md", "specs/001-seeds/"),
        (".kiro/specs/diary/tasks.md", ".kiro/specs/diary/"),
        ("docs/plans/till.md", "specs/"),
        ("feature_list.json", "specs/"),
        ("tasks.md", "specs/"),
    ],
)
def test_a_planning_tools_list_is_found_unless_there_is_something_else_to_run(load, tasks, specs):
    found = load({tasks: content(tasks), "specs/000-old/tasks.md": "- [x] a", "docs/plans/idea.md": "Prose."})
    assert (found.tasks_path, f"specifications in {specs} " in found.prompt) == (tasks, True)
    assert load({"PROMPT.md": f"Fix the typo in old/{tasks}"}).tasks_path is None
    assert load({"PROMPT.md": f"Follow @{tasks}"}).tasks_path == tasks
    assert load({"prd.json": PRD}).tasks_path == "prd.json"


def test_several_unfinished_features_are_refused_by_name(load):
    with pytest.raises(UsageError, match=r"specs/a/tasks\.md; specs/b/tasks\.md.*--tasks"):
        load({"specs/a/tasks.md": BOXES, "specs/b/tasks.md": BOXES})


@pytest.mark.parametrize("prompt", ["scripts/ralph/prompt.md", "ralph/CLAUDE.md", "PROMPT_build.md"])
def test_a_prompt_in_another_folder_goes_with_the_list_that_it_names(load, load_with_warnings, prompt):
    found, warnings = load_with_warnings({"prd.json": PRD, prompt: "Do the next story in prd.json."})
    assert (found.prompt, warnings) == ("Do the next story in prd.json.", ())
    assert load({}, prompt).tasks_path == "prd.json"


@pytest.mark.parametrize(
    ("files", "task"),
    [
        ({"scripts/ralph/prompt.md": "Do a story."}, None),
        ({"scripts/ralph/prompt.md": "See prd.json"}, "prd.json"),
        ({"scripts/ralph/prompt.md": "See prd.json", "PROMPT.md": "Mine"}, None),
    ],
)
def test_a_prompt_that_is_passed_over_is_named(warnings_of, files, task):
    (warning,) = warnings_of({"prd.json": PRD, **files}, task)
    assert warning.endswith("run scripts/ralph/prompt.md --tasks prd.json")


def test_a_list_given_as_the_task_names_the_prompt_that_it_passes_over(warnings_of):
    files = {"PROMPT.md": "Use tabs.", "TASKS.md": BOXES}
    (warning,) = warnings_of(files, "TASKS.md")
    assert warning.endswith("To use it: ralph-sandbox run PROMPT.md --tasks TASKS.md")
    assert warnings_of(files, tasks="TASKS.md") == ()
