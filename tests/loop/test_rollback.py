"""`rollback`, with real git and the real keeper on the fake engine."""

import json

import pytest
from click.testing import CliRunner

from ralph_sandbox.cli.main import cli
from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.launch import rollback
from ralph_sandbox.launch.ending import append_events
from tests.support.fake_run import DONE, writes
from tests.support.journals import Journal
from tests.support.repos import commit_files, git, make_repo, user_state

LIST = {"TODO.md": "- [ ] one\n- [ ] two\n- [ ] three\n"}


def ticks(title, path=None):
    def turn(agent):
        agent.write(
            "TODO.md", (agent.workspace / "TODO.md").read_text().replace(f"[ ] {title}", f"[x] {title}")
        )
        return writes(path or title, cost=1.0)(agent)

    return turn


def ralph(run, verb, *arguments):
    return CliRunner().invoke(cli, [verb, run.id, *map(str, arguments)], catch_exceptions=False).output


@pytest.fixture
def finished(fake_run):
    turns = ticks("one"), ticks("two", "wrong"), ticks("three"), ticks("two"), ticks("three")
    run = fake_run(*turns, task="TODO.md", files=LIST, verify=["true"])
    assert run.loop() == "completed"
    append_events(run.directory, ev.Ended("completed", "", 4))
    return run


def test_the_branch_and_the_list_go_back_and_the_later_work_and_its_cost_stay(finished):
    run, before, tip = finished.directory, user_state(finished.root), finished.state.commit
    assert "undoes iterations 2, 3" in ralph(run, "rollback", "--to", 1, "--yes")
    summary = json.loads(ralph(run, "status", "--json"))
    assert (
        git(finished.root, "rev-parse", summary["branch"])
        == summary["commit"]
        == finished.state.iterations[0].commit
    )
    assert git(finished.root, "rev-parse", f"ralph/{run.id}-undone-1") == tip
    wanted = {
        "outcome": "cancelled",
        "verified": False,
        "cost_usd": 3.0,
        "undone": [2, 3],
        "files_changed": 2,
    }
    assert (wanted | {"tasks": {"done": 1, "total": 3}}).items() <= summary.items()
    assert "- 2: undone" in ralph(run, "report", "--format", "md")
    assert run.report.read_text().count('class="iteration undone"') == 2
    assert "wrong" in ralph(run, "diff", "--iteration", 2)
    assert user_state(finished.root) == before


def test_a_resume_goes_on_from_there_without_the_files_that_were_left_on_the_volume(finished):
    ralph(finished.directory, "rollback", "--to", 1, "--yes")
    assert finished.loop() == "completed"
    assert finished.on_branch() == ["README", "TODO.md", "one", "three", "two"]
    assert [(each.number, each.undone) for each in finished.state.iterations][2:] == [
        (3, True),
        (4, False),
        (5, False),
    ]
    assert "Your task in this iteration: two" in finished.engine.prompts[3]


def test_it_can_go_back_to_the_start_and_forward_again(finished):
    run, tip = finished.directory, finished.state.commit
    ralph(run, "rollback", "--to", 0, "--yes")
    assert (finished.on_branch(), run.state().task_counts) == (["README", "TODO.md"], (0, 3))
    assert "at the start already" in ralph(run, "rollback", "--to", 0)
    ralph(run, "rollback", "--to", 3, "--yes")
    assert (run.state().commit, run.summary().undone, run.state().task_counts) == (tip, [], (3, 3))
    assert finished.loop() == "completed"


def test_the_user_s_own_later_commit_is_named_and_kept(finished):
    root, run = finished.root, finished.directory
    git(root, "switch", "-q", finished.state.branch)
    own = commit_files(root, {"mine": ""})
    with pytest.raises(UsageError, match="is checked out"):
        ralph(run, "rollback", "--to", 1, "--yes")
    git(root, "switch", "-q", "main")
    assert "Your own later commits" in ralph(run, "rollback", "--to", 1, "--yes")
    assert git(root, "rev-parse", f"ralph/{run.id}-undone-1") == own


def test_one_that_is_killed_before_it_is_recorded_is_finished_by_the_next(finished, monkeypatch):
    run, tip = finished.directory, finished.state.commit
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(rollback, "append_events", lambda *_: 1 / 0)
        ralph(run, "rollback", "--to", 1, "--yes")
    ralph(run, "rollback", "--to", 1, "--yes")
    assert (run.summary().undone, run.state().rollbacks[0].kept) == ([2, 3], (f"ralph/{run.id}-undone-1",))
    assert git(finished.root, "rev-parse", f"ralph/{run.id}-undone-1") == tip


def test_what_was_claimed_or_stalled_in_the_undone_work_is_forgotten(fake_run):
    run = fake_run(writes("a"), writes("b", DONE), writes("b"), writes("c", DONE), max_stalls=1)
    assert run.loop() == "completed"
    ralph(run.directory, "rollback", "--to", 1, "--yes")
    assert (run.loop(), len(run.state.iterations)) == ("completed", 4)


@pytest.mark.parametrize(
    ("terms", "arguments", "words"),
    [
        ({}, ["--to", 1], "no terminal to ask on. Add --yes"),
        ({}, ["--to", 9, "--yes"], "no iteration 9. Choose from 0, the start, to 3"),
        ({}, ["--to", 3, "--yes"], "Iteration 3 has no checkpoint"),
        ({"in_place": True}, ["--to", 1, "--yes"], "working tree.*git restore"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(tmp_path, terms, arguments, words):
    journal = (
        Journal(make_repo(tmp_path / "repo", {"a": ""}), **terms)
        .iterate({"b": ""})
        .iterate({"c": ""})
        .begin()
    )
    before = journal.run.journal.read_bytes(), git(journal.repo, "for-each-ref")
    with pytest.raises(UsageError, match=words):
        ralph(journal.run, "rollback", *arguments)
    with journal.run.lock(), pytest.raises(UsageError, match="has not stopped"):
        ralph(journal.run, "rollback", *arguments)
    assert (journal.run.journal.read_bytes(), git(journal.repo, "for-each-ref")) == before
