import re

import pytest
from pathspec import GitIgnoreSpec

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.tasks import drafts, prompts, signals
from ralph_sandbox.tasks.lists import parse_list
from ralph_sandbox.tasks.signals import Signal, read_signal


def line_with(tag, text):
    return next(line for line in text.splitlines() if tag in line)


def test_an_agent_that_follows_the_system_note_is_understood():
    note = prompts.system_note("ALL GOOD", "app/prd.json")
    assert read_signal("Did it\n" + line_with("<promise>", note), "ALL GOOD").claim
    assert read_signal("Tried\n" + line_with("<blocked>", note), "ALL GOOD").blocked
    assert "/workspace/app/prd.json" in note


def test_an_agent_that_echoes_the_system_note_signals_nothing():
    assert read_signal(prompts.system_note("DONE"), "DONE") == Signal(mentioned=True)


def test_a_kept_conversation_is_not_told_that_it_forgets():
    assert "no memory" in prompts.system_note("DONE")
    assert "no memory" not in prompts.system_note("DONE", keep_context=True)


def test_the_interview_grows_only_at_the_end_of_the_prompt():
    first = drafts.spec_prompt(drafts.spec_task("a {pantry} app").prompt)
    second = drafts.spec_prompt("a {pantry} app", [("For whom?", "Just me")])
    assert second == first + "\nYou asked: For whom?\nThe user answered: Just me\n"
    assert signals.read_question(line_with("<question>", first))


def test_the_format_that_the_prompts_teach_is_one_that_is_read():
    example = re.search(r'\{"project".*\]\}', drafts.spec_prompt("idea"), re.DOTALL)[0]
    assert parse_list("prd.json", example.encode()).next().id == "US-001"


def test_spec_may_write_specs_and_the_list_only():
    names = ["specs/a.md", "specs/api/b.md", "prd.json", "specs/run.sh", "src/specs/a.md", "README.md"]
    assert list(GitIgnoreSpec.from_lines(drafts.SPEC_FILES).match_files(names)) == names[:3]


@pytest.mark.parametrize(
    ("present", "target"),
    [
        ("specs/a.md", "prd.json"),
        (".ralph/fix_plan.md", ".ralph/fix_plan.md"),
        ("PROMPT_plan.md", "IMPLEMENTATION_PLAN.md"),
    ],
)
def test_planning_writes_the_list_that_a_run_then_finds(root, present, target):
    (root / present).parent.mkdir(exist_ok=True)
    (root / present).write_text("Write IMPLEMENTATION_PLAN.md")
    plan = drafts.plan_task(root, "the first release")
    assert target in plan.prompt
    assert "the first release" in plan.prompt
    assert (plan.mode, plan.tasks_path) == ("plan", None)
    assert GitIgnoreSpec.from_lines(drafts.PLAN_FILES).match_file(target)


def test_the_playbooks_planning_prompt_does_not_start_a_second_list(root):
    (root / "PROMPT_plan.md").write_text("Write IMPLEMENTATION_PLAN.md")
    (root / "prd.json").write_text("{}")
    plan = drafts.plan_task(root)
    assert plan.drafts == "prd.json"
    assert "IMPLEMENTATION_PLAN.md" not in plan.prompt


def test_planning_and_specifying_need_something_to_start_from(root):
    with pytest.raises(UsageError, match="nothing to plan from"):
        drafts.plan_task(root)
    with pytest.raises(UsageError, match="idea is empty"):
        drafts.spec_task(" ")
