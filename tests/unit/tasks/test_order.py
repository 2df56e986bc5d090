"""Which tasks can run side by side, and which ones `--task` means."""

import json

import pytest

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.run.lanes.list_edits import ListEdits
from ralph_sandbox.tasks import order
from ralph_sandbox.tasks.edits import mark_done
from ralph_sandbox.tasks.lists import parse_list
from ralph_sandbox.tasks.picking import only, pick


def parsed(text):
    return parse_list("list", text.encode())


def waves(text):
    """The first word of each task that is ready, again and again, as each wave is marked done."""
    data, found = text.encode(), []
    while ready := order.ready(parse_list("list", data)):
        found.append(" ".join(task.title.replace("[P] ", "").split()[0] for task in ready))
        for task in ready:
            data = mark_done("list", data, task.id, "")
    assert not parse_list("list", data).open
    return found


def stories(*rows):
    return json.dumps({"userStories": [{"passes": False, **row} for row in rows]}, indent=1)


@pytest.mark.parametrize(
    ("text", "expected", "states_order"),
    [
        ("## One\n- [ ] a\n  - [ ] a1\n- [ ] b\n## Two\n- [ ] c\n- [ ] d\n", ["a b", "c d"], False),
        ("- [x] a\n  - [ ] a1\n  - [ ] a2\n- [ ]* extra\n", ["a1 a2"], False),
        (
            "### Task 1: x\n- [ ] write\n- [ ] test\n### Task 2: y\n- [ ] more\n",
            ["write", "test", "more"],
            False,
        ),
        (
            "- [ ] T1 a\n- [ ] T2 [P] b\n- [ ] T3 [P] c\n- [ ] T4 d\n- [ ] [P] T5 e\n",
            ["T1", "T2 T3", "T4", "T5"],
            True,
        ),
        ("## A\n- [ ] [P] a\n## B\n- [ ] [P] b\n", ["a", "b"], True),
        ("- [ ] T1 [P] a\n- [ ] T2 [P] b\n- [ ] T3 [P] c (depends on T2, T9)\n", ["T2 T1", "T3"], True),
        ("- [ ] T1 a (depends on T2)\n- [ ] T2 b\n  Depends on: T1\n", ["T2", "T1"], True),
        (
            "- [ ] a [G1]\n- [ ] b (group 2)\n- [ ] c [P:1]\n- [ ] d [parallel_group: 2]\n- [ ] e\n",
            ["a c", "b d", "e"],
            True,
        ),
        ("- [ ] 1. a\n- [ ] 2. b\n- [ ] 2.1 c\n- [ ] 2.2 d\n", ["2.1 1.", "2.2", "2."], False),
        ("### 1. Parser\n- [ ] write\n- [ ] test\n", ["write", "test"], False),
        ("- [ ] T1 a\n  - [ ] T2 b\n- [ ] T3 c (depends on T2)\n", ["T1", "T3"], True),
        (
            "- [ ] 1. a (depends on Task 3)\n- [ ] 2. b\n  **Dependencies**: 1 and 3\n- [ ] 3. c\n",
            ["3.", "1.", "2."],
            True,
        ),
        ("- [ ] a, which depends on Python 3.12\n- [ ] b\n", ["a, b"], False),
        ("- [ ] a Generic[P]\n- [ ] b rows[G1] (group by)\n", ["a b"], False),
        ("- [ ] a [P1]\n- [ ] b (group by day)\n", ["a b"], False),
        (stories({"id": "a"}, {"id": "b"}), ["a b"], False),
        (
            stories({"id": "a", "dependsOn": []}, {"id": "b"}, {"id": "c", "dependsOn": ["b"]}),
            ["b a", "c"],
            True,
        ),
        (
            stories({"id": "a", "priority": 1}, {"id": "b", "priority": 2, "blocks": ["c"]}, {"id": "c"}),
            ["a b", "c"],
            True,
        ),
        (
            json.dumps(
                {
                    "phases": [
                        {"tasks": [{"id": name, "passes": False} for name in phase]} for phase in ("ab", "c")
                    ]
                }
            ),
            ["a b", "c"],
            False,
        ),
        (
            json.dumps(
                {"tasks": [{"id": 1, "status": "pending", "subtasks": [{"id": 1, "status": "pending"}]}]}
            ),
            ["1"],
            False,
        ),
    ],
)
def test_the_order_of_each_kind_of_list(text, expected, states_order):
    assert (waves(text), order.states_order(parsed(text))) == (expected, states_order)


@pytest.mark.parametrize(
    ("title", "subject"),
    [
        ("T012 [P] [US1] Add a parser [G2]", "T012 [US1] Add a parser"),
        ("[P:api] Support Generic[P] (group chat)", "Support Generic[P] (group chat)"),
    ],
)
def test_a_commit_s_subject_loses_only_the_marks_of_order(title, subject):
    assert order.without_order_marks(title) == subject


def test_what_waits_for_a_parked_task_is_not_ready():
    assert order.ready(parsed("## A\n- [ ] a\n## B\n- [ ] b\n"), parked=["a"]) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_marking_a_task_changes_nothing_else(encoding):
    for before, after in (
        ("* [ ] é\r\n\t* [ ] part\r\n* [ ] b", "* [x] é\r\n\t* [x] part\r\n* [ ] b"),
        ('[\r\n\t{"id": "é", "done": false},\r\n\t{"id": "b", "done": false}\r\n]', None),
    ):
        after = after or before.replace("false", "true", 1)
        assert mark_done("list", before.encode(encoding), "é", "") == after.encode(encoding)


PLAN = "- [ ] T1 Add login\n- [ ] T10 Add logout, after T1\n- [ ] 2.1 Docs\n- [ ] 2.10 More docs\n- [x] Old\n"


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["t1"], ["T1"]),
        (["T10,2.1"], ["T10", "2.1"]),
        (["logout, after"], ["T10"]),
        ([" LOGIN ", "T1"], ["T1"]),
    ],
)
def test_a_task_is_picked_by_its_label_or_its_words(names, expected):
    assert [key.split()[0] for key in pick("list", parsed(PLAN), names)] == expected


@pytest.mark.parametrize(
    ("text", "name", "words"),
    [
        (PLAN, "Add", "fits several tasks"),
        (PLAN, "T2", "has no task T2"),
        (PLAN, "Old", "already done"),
        (stories({"id": "US-1", "title": "Add 2 users"}), "2", "has no task 2"),
        (stories({"id": "a"}, {"id": "b", "dependsOn": ["a"]}), "b", "Add --task a"),
    ],
)
def test_a_pick_that_is_unclear_or_cannot_run_is_refused(text, name, words):
    with pytest.raises(UsageError, match=words):
        pick("list", parsed(text), [name])


def test_a_picked_box_may_gain_a_remark_but_cannot_vanish():
    assert only("list", parsed("- [x] Add login (done)\n- [ ] Add login page\n"), ["Add login"]).open == []
    assert len(only("list", parsed("- [ ] Add login - under way\n"), ["Add login"]).open) == 1
    with pytest.raises(UsageError, match="was removed from list, or reworded"):
        only("list", parsed("- [x] Add login page\n- [ ] Other\n"), ["Add login"])


def test_phases_keep_their_order_beside_a_tasks_own_dependencies():
    first = [{"id": "a", "passes": False}, {"id": "b", "passes": False, "dependsOn": ["a"]}]
    assert waves(json.dumps({"phases": [{"tasks": first}, {"tasks": [{"id": "c", "passes": False}]}]})) == [
        "a",
        "b",
        "c",
    ]


def test_a_dependency_that_cannot_be_followed_is_named():
    text = "## A\n- [ ] T1 a (depends on T2, T9)\n## B\n- [ ] T2 b\n"
    assert [each.split()[-1] for each in order.dependencies(parsed(text)).not_followed] == ["T2", "T9"]


def test_a_pick_needs_the_box_that_it_says_it_depends_on():
    with pytest.raises(UsageError, match="Add --task 'T1 a'"):
        pick("list", parsed("- [ ] T1 a\n- [ ] T2 b (depends on T1)\n"), ["T2"])


@pytest.mark.parametrize(
    ("theirs", "expected"),
    [
        ("- [x] a\n- [ ] b\n\nA bug in a.\n", "- [x] a\n- [x] b\n\nA bug in a.\n"),
        ("- [x] a\n- [ ] b\n- [ ] new\n", None),
        ("- [x] a\n", None),
    ],
)
def test_a_lanes_notes_in_the_list_are_kept_but_no_change_to_its_tasks(theirs, expected):
    base, ours = b"- [ ] a\n- [ ] b\n", b"- [ ] a\n- [x] b\n"
    merged = ListEdits("list", "", "a").with_notes(base, ours, theirs.encode())
    assert merged == (expected and expected.encode())
