"""No task is done on a red build, and what the tests' reports add to that."""

import json

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.launch.rollback import plan_rollback, roll_back
from ralph_sandbox.tasks.edits import reopen
from ralph_sandbox.tasks.lists import parse_list
from tests.support.fake_run import DONE, marks, says, writes
from tests.support.repos import commit_files, git

LIST = {"PRD.md": "- [ ] One\n- [ ] Two\n"}
GREEN = "test ! -e broken || { echo it broke; false; }"
# Each file in t/ is a test, and holds what goes inside its element.
REPORT = (
    '(cd t; echo "<testsuite>"; for n in *; do echo "<testcase name=\'$n\'>$(cat $n)</testcase>"; done; '
    'echo "</testsuite>") >junit.xml'
)


def tasks_given(run):
    return [started.task for started in run.of(ev.IterationStarted)]


def test_a_task_that_breaks_a_check_is_reopened_until_it_is_mended_and_the_checks_run_once_for_it(fake_run):
    turns = marks("One", broken=""), marks("One"), marks("One", broken=None), marks("Two")
    run = fake_run(*turns, task="PRD.md", files=LIST, verify=[GREEN])
    assert run.loop() == "completed"
    assert tasks_given(run) == ["One", "One", "One", "Two"]
    assert "has been reopened: One\nThis check passed before, and now fails" in run.engine.prompts[1]
    assert "reopened" not in run.engine.prompts[3]
    assert [check.stage for check in run.of(ev.Checked)] == ["baseline", *["iteration"] * 4, "clean"]
    assert git(run.root, "show", f"{run.state.iterations[0].commit}:PRD.md") == LIST["PRD.md"].strip()


def test_breaking_it_first_and_marking_later_is_no_way_round_and_the_task_is_parked_with_the_reason(fake_run):
    turns = writes("broken"), marks("One", a=""), marks("One", b=""), marks("Two", broken=None)
    run = fake_run(*turns, task="PRD.md", files=LIST, verify=[GREEN])
    assert run.loop() == "blocked"
    assert "It was reopened. This check passed before" in run.state.streaks.parked["One"]


def test_a_check_that_has_failed_since_the_baseline_blocks_nothing_and_hides_no_later_one(fake_run):
    turns = marks("One"), marks("Two", broken=""), marks("Two", broken=None, moved="")
    run = fake_run(*turns, task="PRD.md", files=LIST, verify=["test -e moved", GREEN])
    assert run.loop() == "completed"
    assert tasks_given(run) == ["One", "Two", "Two"]
    assert "it broke" in run.engine.prompts[2]


def test_the_user_can_allow_a_red_build_but_not_a_red_claim(fake_run):
    turns = marks("One", broken=""), marks("Two"), marks(broken=None)
    run = fake_run(*turns, task="PRD.md", files=LIST, verify=[GREEN], allow_red_build=True)
    assert (run.loop(), tasks_given(run)) == ("completed", ["One", "Two", None])


def test_the_subjects_of_an_iteration_and_a_reopening_have_no_marks_of_order(fake_run):
    files, turn = {"PRD.md": "- [ ] [P] One\n"}, marks("[P] One", broken="")
    run = fake_run(turn, task="PRD.md", files=files, verify=[GREEN], max_iterations=1)
    run.loop()
    subjects = git(run.root, "log", "-2", "--format=%s", run.state.branch).splitlines()
    assert subjects == ["Reopen One", "Iteration 1: One"]


def test_a_mark_of_the_user_s_own_stays(fake_run):
    run = fake_run(writes("broken"), task="PRD.md", files=LIST, verify=[GREEN], max_iterations=1)
    run.loop()
    git(run.root, "switch", "-q", run.state.branch)
    commit_files(run.root, {"PRD.md": "- [x] One\n- [ ] Two\n"})
    git(run.root, "switch", "-q", "main")
    run.loop()
    assert (run.of(ev.Reopened), run.state.task_counts) == ([], (1, 2))


def test_a_crash_between_the_record_and_the_commit_still_reopens_the_task(fake_run, monkeypatch):
    run = fake_run(marks("One", broken=""), task="PRD.md", files=LIST, verify=[GREEN], max_iterations=1)
    with monkeypatch.context() as patch:
        patch.setattr("ralph_sandbox.tasks.edits.reopen", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run.loop()
    assert (run.loop(), run.state.task_counts) == ("max_iterations", (0, 2))


def test_a_test_that_breaks_or_goes_reopens_a_task_although_its_command_never_passed(fake_run):
    files = {**LIST, "t/old": "", "t/other": "", "t/todo": "<failure/>"}
    turns = (
        marks("One", **{"t/old": "<failure message='1 is not 2'/>"}),
        marks("One", **{"t/old": "", "t/new": ""}),
        marks("Two", **{"t/todo": "<skipped/>", "t/other": None}),
        marks("Two", **{"t/todo": "", "t/other": "", "t/new": None}),
    )
    verify = [f"{REPORT}; ! grep failure junit.xml"]
    run = fake_run(*turns, task="PRD.md", files=files, verify=verify, junit=["junit.xml"])
    assert (run.loop(), tasks_given(run)) == ("completed", ["One", "One", "Two", "Two"])
    assert "Failing tests:\n- old: 1 is not 2\n- todo\n\n$ " in run.engine.prompts[1]
    assert "Missing tests:\n- other\n\nNewly skipped tests:\n- todo" in run.engine.prompts[3]
    counts = [(c.tests.passed, c.tests.failed, c.tests.added, c.tests.lost) for c in run.of(ev.Checked)]
    assert counts == [(2, 1, 0, 0), (1, 2, 0, 0), (3, 1, 1, 0), (2, 0, 1, 2), (3, 0, 0, 0), (3, 0, 0, 0)]


def test_a_report_that_the_agent_left_does_not_count_and_is_not_committed(fake_run):
    forged = writes("junit.xml", DONE, "<testsuite><testcase name='a'/></testsuite>")
    run = fake_run(forged, verify=["touch -c junit.xml"], junit=["*.xml"], max_iterations=1)
    assert run.loop() == "max_iterations"
    assert (run.state.check.cause, run.on_branch()) == ("no report was written at *.xml", ["README"])


def test_a_rollback_forgets_what_passed_only_in_the_undone_work(fake_run):
    turns = writes("a"), writes("moved"), marks("One"), says("Not yet.")
    run = fake_run(*turns, task="PRD.md", files=LIST, verify=["test -e moved"], max_iterations=2)
    run.loop()
    roll_back(run.directory, plan_rollback(run.directory, 1), print, None)
    run.amend(max_iterations=3).loop()
    assert (run.of(ev.Reopened), run.state.task_counts) == ([], (1, 2))


def test_reports_that_are_switched_on_later_take_their_baseline_then(fake_run):
    turns = writes("a"), marks(**{"t/old": None})
    run = fake_run(*turns, files={"t/old": "", "t/b": ""}, verify=[REPORT], max_iterations=1)
    run.loop()
    run.amend(junit=["junit.xml"], max_iterations=2).loop()
    assert run.state.check.tests.missing == ("old",)
    assert "lost by iteration 1 go unseen" in run.directory.summary().layers[1].cannot_see


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text", "done"),
    [
        ("a.md", "# Plan\r\n\r\n1. [ ] One [a](b)\r\n\t* [x] Two\r\n", ("[ ] One", "[X] One")),
        ("a.json", '{"userStories": [\r\n {"id": "One", "passes" : false}]}', ("false", "true")),
        (
            "a.json",
            '{"tasks":[{"id":"One","status":"todo"},{"id":2,"status":"done"}]}',
            ("todo", "completed"),
        ),
        (
            "a.json",
            json.dumps({"master": {"tasks": [{"id": "One", "status": "pending"}]}}),
            ("pending", "done"),
        ),
    ],
)
def test_reopening_gives_back_the_user_s_file_byte_for_byte(name, text, done, encoding):
    users, marked = text.encode(encoding), text.replace(*done).encode(encoding)
    found = parse_list(name, marked)
    assert found.tasks[0].done
    assert reopen(name, marked, [found.tasks[0].id], found.tag, users) == users


def test_only_a_file_that_is_a_report_is_removed(fake_run):
    run = fake_run(
        writes("draft.xml", DONE, "<mine/>"), verify=["ls *.xml"], junit=["*.xml"], max_iterations=1
    )
    run.loop()
    assert run.state.check.output == "draft.xml\n"
