"""JSON task lists as other tools write them: each is read, marked and guarded alike."""

import copy
import json

import pytest

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.tasks.edits import carry_over, restore
from ralph_sandbox.tasks.layouts import read_list
from ralph_sandbox.tasks.lists import parse_list
from ralph_sandbox.tasks.vocabulary import FIELDS, STATES, normal_form

SHAPES = {
    "array": lambda items: items,
    "stories": lambda items: {"stories": items, "risks": [{"name": "Rain", "status": "closed"}]},
    "nested": lambda items: {"prd": {"features": items}},
    "tagged": lambda items: {"master": {"tasks": items, "metadata": {}}},
    "phases": lambda items: {"phases": [{"name": "One", "status": "done", "tasks": items}]},
    "unknown key": lambda items: {"chores": items},
}
# The key, and its values for done and open.
MARKS = [
    ("passes", True, False),
    ("complete", True, False),
    ("status", "done", "in-progress"),
    ("State", "Completed", "NOT_STARTED"),
]


def data(document):
    return json.dumps(document, indent=1).encode()


def read(document, tag=""):
    return parse_list("list.json", data(document), tag)


def standing(tasks):
    required = [task for task in tasks.tasks if task.required]
    return sum(task.done for task in required), len(required), tasks.next() and tasks.next().title


def task(key, status="pending", **fields):
    return {"id": key, "title": f"Do {key}", "status": status, **fields}


@pytest.fixture(params=SHAPES)
def shape(request):
    return SHAPES[request.param]


@pytest.fixture(params=MARKS, ids=lambda mark: mark[0])
def dialect(request):
    """Two items, of which the first is done, and the change that marks the second done."""
    key, done, not_done = request.param
    return [
        {"id": 1, "name": "List the rooms", key: done},
        {"id": 2, "name": "Book a room", "acceptance_criteria": ["No double booking"], key: not_done},
    ], {key: done}


def test_a_list_is_read_and_the_agent_is_told_how_to_mark_it(shape, dialect):
    items, mark = dialect
    tasks = read(shape(items))
    assert standing(tasks) == (1, 2, "Book a room")
    assert "- No double booking" in tasks.next().detail
    assert "passes" in mark or json.dumps(mark)[1:-1] in tasks.next().detail
    marked = shape([items[0], items[1] | mark])
    assert standing(read(marked)) == (2, 2, None)
    assert restore("list.json", data(shape(items)), data(marked)) is None


@pytest.mark.parametrize(
    "cheat",
    [
        lambda item, mark: [],
        lambda item, mark: [item | mark | {"acceptance_criteria": []}],
        lambda item, mark: [item | mark | {"title": "Something easy"}],
        lambda item, mark: [item | {"status": "cancelled"}],
        lambda item, mark: [item | {"optional": True}],
    ],
    ids=["removed", "criteria", "title", "cancelled", "optional"],
)
def test_an_agent_cannot_finish_by_rewriting_the_list(shape, dialect, cheat):
    items, mark = dialect
    repair = restore("list.json", data(shape(items)), data(shape([items[0], *cheat(items[1], mark)])))
    assert json.loads(repair.data) == shape(items)
    assert repair.notes[0].startswith("Story 2 ")


def test_an_emptied_list_is_filled_again_in_its_own_layout(shape, dialect):
    original = data(shape(dialect[0])) + b"\n"
    assert restore("list.json", original, data(shape([])) + b"\n").data == original


def test_done_marks_are_carried_into_the_users_edit(shape, dialect):
    items, mark = dialect
    new = items[1] | {"id": 3}
    versions = (items, [*items, new], [items[0], items[1] | mark])
    merged, lost = carry_over("list.json", *(data(shape(version)) for version in versions))
    assert (json.loads(merged), lost) == (shape([items[0], items[1] | mark, new]), ())


def test_a_done_task_that_the_user_removed_is_named():
    versions = ([task(1), task(2)], [task(2)], [task(1, "done"), task(2)])
    assert carry_over("list.json", *map(data, versions)) == (
        data([task(2)]),
        ('"Do 1" was done, but your list lacks it.',),
    )


@pytest.mark.parametrize("table", [FIELDS, STATES])
def test_no_word_has_two_meanings(table):
    words = [normal_form(word) for words in table.values() for word in words.split()]
    assert len(words) == len(set(words))


@pytest.mark.parametrize("key", ["dependencies", "depends_on", "blockedBy", "Prerequisites", "requires"])
@pytest.mark.parametrize("value", [["b"], "b", "b, c", ["Do b"]])
def test_a_task_waits_for_its_dependencies_by_any_name(key, value):
    assert read([task("a", **{key: value}), task("b"), task("c")]).next().id == "b"


def test_an_item_without_an_id_keeps_the_one_that_stored_runs_know():
    chosen = read([{"name": "Search", "description": "Find a room", "passes": False}]).next()
    assert (chosen.id, chosen.title) == ("Find a room", "Search")


def test_a_task_waits_for_one_that_blocks_it():
    assert read([task("a"), task("b", blocks=["a"])]).next().id == "b"


def test_priorities_may_be_words():
    words = ["low", "Medium", "P1-High", "critical", "high", "P0-Critical"]
    tasks = read([task(word, priority=word) for word in words])
    parked = []
    while chosen := tasks.next(parked):
        parked.append(chosen.id)
    assert parked == ["critical", "P0-Critical", "P1-High", "high", "Medium", "low"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"waitsFor": ["b"]}, '"waitsFor" looks like a dependency'),
        ({"hard_dependencies": "b"}, '"hard_dependencies" looks like a dependency'),
        ({"blockers": [1]}, '"blockers" looks like a dependency'),
        ({"isFinished": True}, '"isFinished" looks like a state'),
        ({"review_status": "sent"}, '"review_status" looks like a state'),
        ({"status": "limbo", "passes": False}, '"status" is "limbo", which is not a known state'),
        ({"status": None}, '"status" is null'),
        ({"done": "yes"}, '"done" is "yes"'),
        ({"dependencies": ["left-pad"]}, '"dependencies" names left-pad'),
        ({"dependencies": {"tasks": ["b"]}}, '"dependencies" is'),
        ({"blocks": ["b"], "after": ["b"]}, "forms a cycle"),
        ({"subtasks": [task(1, "limbo")]}, '"status" is "limbo"'),
    ],
)
def test_what_may_be_a_state_or_a_dependency_is_understood_or_refused_by_name(fields, message):
    with pytest.raises(UsageError, match=rf"^list\.json:\d+: .*{message}"):
        read({"tasks": [task("a") | fields, task("b")]})


def test_keys_that_only_sound_like_those_are_no_obstacle():
    fields = {
        "completedAt": "2026-03-04", "completionNotes": "done", "status_code": 200, "requiresAuth": True,
        "requirements": ["R1"], "blockers": [], "blocked_reason": "no key", "_waitsFor": ["b"],
    }  # fmt: skip
    assert standing(read([task("a", **fields)])) == (0, 1, "Do a")


def test_passes_decides_beside_a_status_and_a_disagreement_is_told():
    tasks = read([task("a", "pending", passes=True), task("b", "done", passes=False)])
    assert standing(tasks) == (1, 2, "Do b")
    assert tasks.remarks == ('In list.json, "passes" decides where the states of a task disagree: a, b',)


def test_a_cancelled_task_is_not_required_and_holds_none_up():
    tasks = read([task(1, "cancelled"), task(2, "deferred"), task(3, dependencies=[1])])
    assert standing(tasks) == (0, 1, "Do 3")
    assert "do not wait" in tasks.remarks[0]


def test_a_list_that_is_passed_over_is_named():
    tasks = read({"userStories": [task(1)], "backlog": [task(2)]})
    assert (len(tasks.tasks), tasks.remarks[0].endswith(": backlog")) == (1, True)


def test_things_with_a_status_are_not_tasks_for_that():
    with pytest.raises(UsageError, match="no other list of tasks"):
        read({"design": {"packages": [{"name": "core", "status": "implemented"}]}})


def test_phases_pass_their_order_to_their_tasks_even_to_those_with_no_state_yet():
    phases = [
        {"id": "late", "dependsOn": ["early"], "priority": 1, "tasks": [{"id": "c"}, {"id": "d"}]},
        {"id": "early", "priority": 2, "tasks": [task("a", "done"), task("b", priority=9)]},
        {"id": "last", "priority": 3, "tasks": [task("e", priority=1)]},
        {"id": "never", "status": "deferred", "tasks": [task("f")]},
    ]
    assert standing(read({"phases": phases})) == (1, 5, "Do b")


def test_a_story_that_moves_to_another_phase_is_not_doubled():
    def phases(*groups):
        return data({"phases": [{"id": n, "tasks": tasks} for n, tasks in enumerate(groups)]})

    assert (
        restore("l.json", phases([task(1), task(2)], [task(3)]), phases([task(1)], [task(3), task(2)]))
        is None
    )


def test_a_renamed_phase_is_not_doubled():
    before, after = ({"phases": [{"name": name, "tasks": [task(1)]}]} for name in ("One", "One, finished"))
    assert json.loads(restore("list.json", data(before), data(after)).data) == before


def test_ticking_a_criterion_rewrites_nothing():
    before, after = ([task(1, acceptanceCriteria=[{"text": "Fast", "passes": v}])] for v in (False, True))
    assert restore("list.json", data(before), data(after)) is None


TASKMASTER = {
    "master": {
        "tasks": [
            task(1, "done", subtasks=[task(1, "done")]),
            task(2, priority="high", dependencies=["3.2"], subtasks=[]),
            task(
                3, dependencies=[1], details="Use SQL", subtasks=[task(1, "done"), task(2, dependencies=[1])]
            ),
        ]
    },
    "hotfix": {"tasks": [task(1, title="Mend the roof")]},
}


def test_taskmasters_subtasks_go_with_their_task():
    tasks = read(TASKMASTER)
    assert (standing(tasks), tasks.next().parts_done) == ((1, 3, "Do 3"), 1)
    assert "- 1: Do 1 (done)\n- 2: Do 2 (open; dependencies [1])\nUse SQL" in tasks.next().detail
    assert tasks.remarks[0].endswith("open tasks: hotfix")


def test_taskmasters_current_tag_is_the_one_that_runs(load, root):
    files = {
        ".taskmaster/tasks/tasks.json": data(TASKMASTER),
        ".taskmaster/state.json": '{"currentTag": "hotfix"}',
    }
    found = load(files)
    assert found.open_tasks == 1
    assert standing(read_list(root, found.tasks_path)) == (0, 1, "Mend the roof")
    with pytest.raises(UsageError, match=r"state\.json is broken"):
        load({".taskmaster/state.json": "{"})


def test_several_tags_and_none_current_is_refused():
    with pytest.raises(UsageError, match=r"several tags.*a, b"):
        read({name: {"tasks": [task(1)], "metadata": {}} for name in "ab"})


@pytest.mark.parametrize(
    "cheat",
    [
        lambda plan: plan["master"]["tasks"][2].pop("subtasks"),
        lambda plan: plan["master"]["tasks"][2]["subtasks"][1].update(status="deferred"),
        lambda plan: plan["master"]["tasks"].pop(),
        lambda plan: plan.pop("hotfix"),
    ],
)
def test_subtasks_and_tags_are_guarded_too(cheat):
    cheat(plan := copy.deepcopy(TASKMASTER))
    assert json.loads(restore("tasks.json", data(TASKMASTER), data(plan)).data) == TASKMASTER


def test_open_subtasks_of_a_done_task_are_named():
    assert read([task(7, "done", subtasks=[task(1)])]).remarks[0].endswith("subtasks are left: 7")
