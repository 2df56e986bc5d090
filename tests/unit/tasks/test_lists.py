import codecs
import json
import unicodedata
from pathlib import Path

import pytest

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.tasks.edits import carry_over, restore
from ralph_sandbox.tasks.lists import MAX_LIST_BYTES, parse_list

SAMPLES = Path(__file__).parent / "samples"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
SAVED_AS = {
    "utf-8": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "tabs": lambda text: text.replace("  ", "\t").encode(),
    "padded": lambda text: ("\n\n" + text.replace("\n", "  \n")).rstrip().encode(),
}


def story(key, **fields):
    return {
        "id": key,
        "title": f"Do {key}",
        "acceptanceCriteria": [f"{key} works"],
        "passes": False,
        **fields,
    }


def prd(*stories):
    """Story n stands on line n + 1."""
    return ('{"name": "P", "userStories": [\n' + ",\n".join(map(json.dumps, stories)) + "\n]}").encode()


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize("name", EXPECTED)
def test_each_sample_gives_its_counts_however_it_was_saved(name, saved):
    tasks = parse_list(name, SAVED_AS[saved]((SAMPLES / name).read_text()))
    required = [row for row in tasks.rows if row.required]
    found = {"done": sum(row.done for row in required), "total": len(required), "next": tasks.next().title}
    assert found == EXPECTED[name]


def test_the_next_story_is_the_most_urgent_that_is_ready_and_not_parked():
    tasks = parse_list(
        "prd.json",
        prd(
            story("unranked"),
            story("ten", priority="10"),
            story("two", priority="P2"),
            story("also two", priority=2),
            story("waits", priority=1, dependsOn=["two"]),
        ),
    )
    parked = []
    while task := tasks.next(parked):
        parked.append(task.id)
    assert parked == ["two", "also two", "ten", "unranked"]


def test_ids_match_as_numbers_or_text_in_any_normal_form():
    decomposed = unicodedata.normalize("NFD", "é")
    data = prd(story(1, passes=True), story("é", passes=True), story(3, dependsOn=["1", decomposed]))
    assert parse_list("prd.json", data).next().id == "3"


def test_a_story_is_safe_to_show():
    task = parse_list("prd.json", prd(story("a", title="\x1b[2Jone\ntwo\ud800", description="\x07x"))).next()
    assert (task.title, task.detail) == ("one two", "(story a)\nx\n- a works")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (prd(story("a"), story("b", passes="false")), ':3: "passes" is "false"'),
        (prd(story("a", passes=1)), ':2: "passes" is 1'),
        (prd(story("a"), story("a")), ':3: "id" a is also the id on line 2'),
        (prd(story("a", dependsOn=["b"]), story("b", dependsOn=["a"])), ":2: .* cycle: a -> b -> a"),
        (prd(story("a", dependsOn="a")), ":2: .* cycle: a -> a"),
        (prd(story("a"), story("b", dependsOn=["c"])), ":3: .* names c, which is no story's id"),
        (prd(story("a", dependsOn=[{}])), ':2: "dependsOn" is'),
        (prd(story("a", depends_on=["b"])), ':2: "depends_on" names b'),
        (prd(story("a", priority="soon")), ':2: "priority" is "soon"'),
        (prd(story("a", priority=float("nan"))), ':2: "priority" is NaN'),
        (prd({"passes": True}), ':2: "id" is missing'),
        (prd("a"), ":1: .* not a story"),
        (prd(), ':1: "userStories" is empty'),
        (prd(story("a")).replace(b"}\n]", b"},\n]"), ":2: JSON allows no comma"),
        (prd(story("a")).replace(b"false", b'false,\n"passes": true'), ':3: "passes" is given twice'),
        (prd(story("a"))[:-3], ":2: this is not JSON"),
        (b"// mine\n" + prd(story("a")), ":1: JSON allows no comments"),
        ("{\n“userStories”: []}".encode(), ":2: JSON needs straight double quotes"),
        (b'{"tasks": []}', ':1: it has no "userStories"'),
        (b'{"a": [{"passes": true}], "b": [{"passes": false}]}', ':1: "a" and "b" could each be'),
        (prd({"id": "a", "status": "limbo"}), ':2: "status" is "limbo", which is not a known state'),
        (b"[]", ':1: it has no "userStories"'),
        (b"", ":1: the file is empty"),
        (b'{\n"caf\xe9": 1}', ":2: this is not UTF-8"),
        pytest.param(b"[" * 100_000, ":1: it is nested too deeply", id="deep"),
        pytest.param(b" " * (MAX_LIST_BYTES + 1), " is larger than 2 MB", id="large"),
    ],
)
def test_a_broken_list_is_refused_with_its_line_and_cause(data, message):
    with pytest.raises(UsageError, match=f"^sub/prd.json{message}"):
        parse_list("sub/prd.json", data)


ORIGINAL = prd(story("a"), story("b"), story("c"))


def stories_in(repair):
    return json.loads(repair.data)["userStories"]


def test_a_removed_story_comes_back_in_its_place_and_the_agents_other_edits_stay():
    edited = story("a", passes=True, notes="ünï")
    repair = restore("prd.json", ORIGINAL, prd(edited, story("c"), story("new")))
    assert stories_in(repair) == [edited, story("b"), story("c"), story("new")]
    assert repair.notes == ("Story b was removed.",)
    assert restore("prd.json", ORIGINAL, repair.data) is None


def test_a_story_that_passes_by_rewritten_criteria_is_open_again():
    easier = story("b", acceptanceCriteria=[], description="skip it", passes=True)
    repair = restore("prd.json", ORIGINAL, prd(story("a"), easier, story("c")))
    assert stories_in(repair)[1] == story("b")
    assert repair.notes == ("Story b had its description and acceptanceCriteria rewritten.",)


def test_a_story_that_was_done_before_it_was_removed_stays_done():
    previous = prd(story("a", passes=True), story("b"), story("c"))
    repair = restore("prd.json", ORIGINAL, prd(), previous)
    assert [each["passes"] for each in stories_in(repair)] == [True, False, False]


def test_a_broken_previous_version_does_not_stop_the_repair():
    assert len(stories_in(restore("prd.json", ORIGINAL, prd(story("a")), b"{"))) == 3


@pytest.mark.parametrize(("previous", "restored"), [(None, b"- [ ] a"), (b"- [x] a", b"- [x] a")])
def test_a_deleted_list_comes_back(previous, restored):
    assert restore("plan.md", b"- [ ] a", None, previous).data == restored


@pytest.mark.parametrize(
    "current", [b"{", prd(story("c", priority=1), story("b", passes=True), story("a", dependsOn=["c"]))]
)
def test_nothing_is_restored_in_a_reordered_list_or_an_unreadable_one(current):
    assert restore("prd.json", ORIGINAL, current) is None


@pytest.mark.parametrize("wrap", [list, lambda items: {"features": items, "tags": ["x"]}])
def test_any_list_of_items_with_passes_is_read_and_guarded(wrap):
    done = {"description": "Log in", "steps": ["Open the page"], "passes": True}
    wanted = {"description": "Log out", "steps": ["Press the button"], "passes": False}
    original = json.dumps(wrap([done, wanted])).encode()
    task = parse_list("prd.json", original).next()
    assert (task.title, "- Press the button" in task.detail) == ("Log out", True)
    for cheat in ([done], [done, {**wanted, "steps": [], "passes": True}]):
        repair = restore("prd.json", original, json.dumps(wrap(cheat)).encode())
        assert json.loads(repair.data) == wrap([done, wanted])


def test_a_markdown_plan_is_the_agents_to_rewrite():
    assert restore("plan.md", b"- [ ] a\n- [ ] b\n", b"- [ ] b\n") is None


BY_HAND = """
{ "version": 1.50, "url": "a\\/b \\u00e9",
  "userStories": [
    { "id": "a", "title": "Café", "passes": false },
    {
      "id": "b",
      "title" : "Log \\u00een",
      "acceptanceCriteria": ["one",  "two"],
      "passes": false
    },
    { "id": "c", "title": "Last", "passes": false }
  ] }"""


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Log \\u00een", "Easier"),
        ('["one",  "two"]', "[]"),
        ('"id": "b",', '"id": "b", "description": "Skip it",'),
        ('\n    { "id": "a", "title": "Café", "passes": false },', ""),
        (',\n    { "id": "c", "title": "Last", "passes": false }', ""),
    ],
)
def test_a_repair_keeps_the_files_layout_and_encoding(saved, old, new):
    original, edited = (SAVED_AS[saved](text) for text in (BY_HAND, BY_HAND.replace(old, new)))
    assert restore("prd.json", original, edited).data == original


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize(
    ("path", "text", "marks"),
    [("prd.json", BY_HAND, ("false", "true", 1)), ("plan.md", "- [ ] é\n- [ ] b\n", ("[ ]", "[x]", 1))],
)
def test_carrying_a_done_mark_over_changes_nothing_else(saved, path, text, marks):
    users, ticked = SAVED_AS[saved](text), text.replace(*marks)
    assert carry_over(path, users, users, ticked.encode()) == (SAVED_AS[saved](ticked), ())


@pytest.mark.thorough
def test_a_repair_never_makes_a_list_too_large_to_read():
    stories = [story(str(number), notes="n" * 200) for number in range(7000)]
    original = json.dumps({"userStories": stories}, separators=(",", ":")).encode().ljust(MAX_LIST_BYTES)
    assert restore("prd.json", original, original.replace(b"Do 7", b"Go 7", 1)).data == original
    repair = restore("prd.json", original, original.replace(b'"id":"7"', b'"id":"x"'))
    assert (repair.data, "whole edit was undone" in repair.notes[0]) == (original, True)
