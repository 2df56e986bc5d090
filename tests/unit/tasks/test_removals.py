import pytest

from ralph_sandbox.tasks.lists import parse_list
from ralph_sandbox.tasks.removals import removed_tasks


def left(before, after, worked=True):
    """Lines are separated by `|`. Gives the finished titles and the dropped ones."""
    old, new = (parse_list("plan.md", text.replace("|", "\n").encode()) for text in (before, after))
    found = removed_tasks(old.tasks, new.tasks if new else (), old.next().id if worked else None)
    return found.finished, found.dropped


THRICE = "## A|- [ ] Add tests|## B|- [ ] Add tests|## C|- [ ] Add tests"
FLAT = "- [ ] Parse dates|  - [ ] Leap years|- [ ] Print totals|- [ ] Sort rows"
ITEMS = "### Login|- [ ] Form|- [ ] Session|### Search|- [ ] Index|- [ ] Ranking"


@pytest.mark.parametrize(
    ("before", "after", "finished", "dropped"),
    [
        (THRICE, "## A|- [x] Add tests|## B|## C", [], ["Add tests"] * 2),
        (THRICE, "## A|- [x] Add tests (12 of them)|## B|## C", [], ["Add tests"] * 2),
        (THRICE, "## B|- [ ] Add tests|## C|- [ ] Add tests", ["Add tests"], []),
        (THRICE, "## A|- [ ] Add tests|## C|- [ ] Add tests", [], ["Add tests"]),
        ("- [ ] Test|- [ ] Test|- [ ] Test", "- [ ] Test|- [ ] Test", ["Test"], []),
        ("- [x] Test|- [ ] Test|- [ ] Test", "- [x] Test|- [x] Test", [], ["Test"]),
        ("## A|- [x] Test|## B|- [ ] Test", "## B|- [x] Test", [], []),
        ("- [x] Old|- [ ] New", "- [ ] New", [], []),
        (FLAT, "- [ ] Print totals|- [ ] Sort rows", ["Parse dates", "Leap years"], []),
        (FLAT, "All done", ["Parse dates", "Leap years"], ["Print totals", "Sort rows"]),
        (FLAT, FLAT.replace("|- [ ] Sort rows", ""), [], ["Sort rows"]),
        (FLAT, FLAT.replace("Sort rows", "Write docs"), [], ["Sort rows"]),
        (FLAT, FLAT.replace("[ ] Sort rows", "[x] Sort the rows by name"), [], []),
        ("- [ ] Hard|- [ ] Easy", "- [ ] Easy|## Nice to Have|- [ ] Hard", [], ["Hard"]),
        ("- [ ] a|- [ ] 创建项目结构", "- [ ] a|- [x] 已创建项目的结构", [], []),
        (ITEMS, "### Search|- [ ] Index|- [ ] Ranking", ["Form", "Session"], []),
        (ITEMS.replace("###", "##"), "## Search|- [ ] Index|- [ ] Ranking", ["Form"], ["Session"]),
        ("### Login|- [ ] Form|- [ ] Session", "All done", ["Form"], ["Session"]),
    ],
)
def test_an_open_box_that_goes_is_finished_or_dropped(before, after, finished, dropped):
    assert left(before, after) == (finished, dropped)


def test_removing_a_task_with_no_other_change_drops_it():
    assert left("- [ ] Hard|- [ ] Easy", "- [ ] Easy", worked=False) == ([], ["Hard"])


@pytest.mark.parametrize("title", ["Port the module {}", "Port the module"])
@pytest.mark.sample("Port the module {}")
def test_a_very_long_list_can_be_reworded_all_at_once(title):
    before = "|".join(f"- [ ] {title.format(number)}" for number in range(24_000))
    assert left(before, before.replace("[ ] Port the", "[x] Ported the old")) == ([], [])
