"""Markdown plans as spec-kit, Kiro, ralphex and people write them."""

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.decide import Iterate, Park
from ralph_sandbox.tasks.edits import carry_over
from ralph_sandbox.tasks.lists import parse_list
from tests.support.story import Story


def read(text):
    return parse_list("plan.md", text.encode())


def standing(text):
    tasks = read(text)
    required = [task for task in tasks.tasks if task.required]
    return sum(task.done for task in required), len(required), tasks.next() and tasks.next().title


def listed(story, text):
    tasks = read(text)
    chosen = tasks.next(story.state.streaks.parked)
    return story.tell(ev.Listed(tasks.rows, chosen and chosen.id, uncounted="; ".join(tasks.uncounted)))


@pytest.mark.parametrize(
    "legend",
    [
        "## Key\n- **[P]**: may be done side by side",
        "- [P] marks a task with files of its own",
        "- [x] = finished\n- [ ] = to be done",
        "**Status legend:**\n\n- [ ] Not started\n- [~] Half way\n- [x] Done (and tested)",
    ],
)
def test_a_legend_is_no_task(legend):
    work = "- [x] T001 Make the table\n- [ ] T002 [P] Add the page\n"
    assert standing(f"{legend}\n\n{work}") == (1, 2, "T002 [P] Add the page")


@pytest.mark.parametrize(
    "text", ["## API key\n- [x] Make one\n- [ ] Review", "- [x] Done\n- [ ] Review", "- [x] a\n- [P] T002 b"]
)
def test_tasks_that_resemble_a_legend_still_count(text):
    assert standing(text)[:2] == (1, 2)


@pytest.mark.parametrize("box", ["- [ ]* 1.2 More", "- [ ]\\* 1.2 More", "- [ ]*1.2 More", "- [x]* 1.2 More"])
def test_a_starred_box_is_optional_with_all_under_it(box):
    text = f"- [x] 1. Save\n  - [x] 1.1 Store\n  {box}\n    - [ ] Part\n- [ ] 2. List\n"
    assert standing(text) == (2, 3, "2. List")


@pytest.mark.parametrize("box", ["- *[ ]* a", "- **[ ]** a", "- [ ]**a**", "- [ ] *a*", "- [ ]*a*"])
def test_emphasis_is_no_star(box):
    assert standing(box)[:2] == (0, 1)


@pytest.mark.parametrize(
    ("heading", "required"),
    [
        ("Nice to Have if time allows", False),
        ("Future Enhancements (v2) and ideas", False),
        ("Optional: polish", False),
        ("Phase 9: Offline use (Optional)", False),
        ("Phase 4: Optional features", False),
        ("Out of scope", False),
        ("Tests (OPTIONAL - only if asked for)", True),
        ("Deferred loading", True),
        ("Make the date optional", True),
    ],
)
def test_a_heading_may_say_that_its_boxes_are_optional(heading, required):
    assert read(f"- [ ] a\n## {heading}\n- [ ] b").tasks[1].required is required


def test_where_task_sections_have_boxes_only_those_are_tasks():
    text = (
        "## Success criteria\n- [ ] Tried in the shop\n### Task 1: Totals\n- [ ] Add up\n"
        "#### Tests\n- [ ] Test\n"
        "### More for it\n- [ ] Round\n### Acceptance criteria\n- [ ] Liked\n"
    )
    assert (standing(text), read(text).uncounted) == ((0, 3, "Add up"), ())
    assert read(text).remarks[0].endswith("Success criteria; Acceptance criteria")


def test_other_work_beside_task_sections_needs_the_promise():
    assert read("## Payments\n- [ ] Refunds\n## Log\n### Iteration 1\n- [x] Set up\n").uncounted == (
        "Payments",
    )


ROUTINE = "## Before every commit\n- [ ] Tests are green\n"


@pytest.mark.parametrize(
    ("text", "sections"),
    [
        (f"## Still to build\n### Task 1: Fees\nCharge.\n### Task 2: Bills\nPrint.\n{ROUTINE}", 2),
        (f"# Plan\n- Charge late fees\n{ROUTINE}", 1),
        (f"## Late fees\nCharge by the hour.\n{ROUTINE}", 1),
        ("## Fase 1\n- [x] a\n## Fase 2\nCobrar.\n", 1),
        ("## Built\n- [x] a\n## Remaining work\n- Late fees\n", 1),
        ("## Phase 1\n- [x] a\n## Phase 2: Mark a hire done\nA button.\n", 1),
        ("## Phase 1 (done)\nSet up.\n## Phase 2\n- [ ] a\n## Notes\n- Use SQL\n", 0),
        ("## High Priority\n- [ ] a\n## Low Priority\n\n---\n## Future\n### Step 1\nLater.\n", 0),
        ("# Task: a\n## Requirements\n- Fast\n## Success Criteria\n1. [ ] It is fast\n", 0),
        (f"# Release\n{ROUTINE}", 0),
    ],
)
def test_work_that_has_no_box_is_noticed(text, sections):
    assert len(read(text).uncounted) == sections


def test_ticking_the_boxes_of_a_free_form_plan_does_not_complete_it(warnings_of):
    text = f"### Task 1: Fees\nCharge.\n{ROUTINE}"
    assert "needs the promise" in warnings_of({"IMPLEMENTATION_PLAN.md": text})[0]
    story = listed(Story(tasks_path="plan.md"), text)
    assert (story.next, "Task 1: Fees" in story.feedback) == (Iterate(1, None), True)
    assert story.iterate(claim=True).outcome is None
    assert listed(story.iterate(), text.replace("[ ]", "[x]")).outcome is None
    assert story.iterate(claim=True).outcome == "completed"


def loans(ticked, parent=" "):
    return f"- [{parent}] Loans\n" + "".join(f"  - [{' x'[n < ticked]}] Part {n}\n" for n in range(5))


def test_a_task_is_not_parked_while_the_boxes_under_it_get_ticked():
    story = listed(Story(tasks_path="plan.md"), loans(0))
    for ticked in range(1, 6):
        assert listed(story.iterate(), loans(ticked)).next == Iterate(ticked + 1, "Loans")
    assert "tick it" in read(loans(5)).next().detail
    assert listed(story.iterate(), loans(5, "x")).outcome == "completed"


def test_ticking_one_box_off_and_on_does_not_put_off_parking():
    story = listed(Story(tasks_path="plan.md"), loans(0))
    for ticked in (1, 0, 1, 0):
        listed(story.iterate(), loans(ticked))
    assert story.next == Park("Loans", "still open after 3 iterations")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("box", ["[ ]", "[~]", "[]", "\\[ \\]"])
def test_a_tick_is_carried_into_any_box_of_the_users_edit(end, box):
    users = f"- [ ] new{end}- {box} a [ ]{end}"
    merged, lost = carry_over("plan.md", b"- [ ] a [ ]\n- [ ] b", users.encode(), b"- [x] a [ ]\n- [x] b")
    assert standing(merged.decode()) == (1, 2, "new")
    assert (merged.endswith(f" a [ ]{end}".encode()), lost) == (
        True,
        ('"b" was done, but your list lacks it.',),
    )
