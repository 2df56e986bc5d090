"""The reviewer's place in the loop. A scripted one says nothing about how well a model judges."""

import json
import re

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.gateway import protocol as gw
from ralph_sandbox.run.review_verdict import answer_in, read_verdict
from tests.support.fake_run import DONE, marks, says, writes
from tests.support.repos import commit_files, git

LIST = {"PRD.md": "- [ ] One\n  It must add.\n- [ ] Two\n"}
APPROVAL = {"verdict": "approve", "summary": "Fine.", "findings": []}
APPROVE = says(APPROVAL)


def rejects(problem, **where):
    return says({"verdict": "reject", "summary": "No.", "findings": [{"problem": problem, **where}]})


def reviewed(run):
    return [start.task_ids for start in run.of(ev.ReviewStarted)]


def test_findings_reopen_only_their_task_and_reach_the_next_iteration_and_the_next_review(fake_run):
    turns = marks("One", "Two"), rejects("It is a stub.", task=2, place="a.py:3"), marks("Two", a=""), APPROVE
    run = fake_run(*turns, APPROVE, task="PRD.md", files=LIST, review=True)
    assert (run.loop(), reviewed(run)) == ("completed", [("One", "Two"), ("Two",), ()])
    _, first, builder, second, _ = run.engine.prompts
    assert "Task 1: One\n  It must add.\n\nTask 2: Two" in first
    assert "reopened: Two\nThe reviewer found:\n- a.py:3: It is a stub." in builder
    assert ("It is a stub." in second, "I say that it works" in second) == (True, False)


def test_after_its_rounds_a_task_is_parked_with_the_findings_and_marking_it_again_buys_no_review(fake_run):
    turns = marks("One", a=""), rejects("First."), marks("One", b=""), rejects("Second."), marks("One", "Two")
    run = fake_run(*turns, APPROVE, task="PRD.md", files=LIST, review=True, review_rounds=2)
    assert (run.loop(), reviewed(run)) == ("blocked", [("One",), ("One",), ("Two",)])
    assert run.directory.summary().parked == {"One": "refused in 2 reviews. The reviewer found: - Second."}


def test_a_refused_claim_is_not_judged_again_until_something_changes_and_its_rounds_end_the_run(fake_run):
    turns = writes("a", DONE), rejects("First."), says(DONE), writes("b", DONE), rejects("Second."), APPROVE
    run = fake_run(*turns, verify=["true"], review=True, review_rounds=2)
    assert (run.loop(), len(reviewed(run))) == ("blocked", 2)
    assert "claim of completion was refused. The reviewer found:\n- First." in run.engine.prompts[2]
    run.record(ev.Ended("blocked", ""))
    assert run.loop() == "completed"


def test_a_finding_on_the_final_claim_reopens_the_task_that_it_names(fake_run):
    turns = (
        marks("One", "Two"),
        APPROVE,
        rejects("Two undid it.", task=1),
        marks("One", a=""),
        APPROVE,
        APPROVE,
    )
    run = fake_run(*turns, task="PRD.md", files=LIST, review=True)
    assert (run.loop(), reviewed(run)) == ("completed", [("One", "Two"), (), ("One",), ()])


def test_no_verdict_is_never_approval_and_a_resume_asks_again_with_no_new_iteration(fake_run):
    silent = says("Looks good to me. <verdict>" + json.dumps(APPROVAL) + "</verdict>")
    run = fake_run(says(DONE), silent, says({"verdict": "maybe"}), silent, APPROVE, review=True)
    assert run.loop() == "failed"
    run.record(ev.Ended("failed", ""))
    assert (run.loop(), len(run.state.iterations)) == ("completed", 1)


def test_its_spend_counts_against_the_cap_and_is_shown_apart(fake_run):
    def costly(agent):
        agent.spend(3.0)
        return APPROVAL

    def builds(agent):
        agent.spend(1.0)
        return marks("One", "Two")(agent)

    run = fake_run(builds, costly, task="PRD.md", files=LIST, review=True, max_cost=4)
    assert run.loop() == "max_cost"
    summary = run.directory.summary()
    assert (summary.cost_usd, summary.review_cost_usd, run.state.last.spend.cost_usd) == (4, 3, 1)


def test_a_usage_limit_in_a_review_is_waited_out_and_is_no_missing_verdict(fake_run, monkeypatch):
    monkeypatch.setattr("ralph_sandbox.core.decide.FIRST_BACKOFF", 0.01)

    def limited(agent):
        agent.gateway.report(gw.ModelFailure("usage_limit", status=429, message="Later.", retry_after=0.01))

    run = fake_run(says(DONE), *[limited] * 3, APPROVE, review=True)
    assert (run.loop(), len(run.of(ev.Waiting)), len(run.state.iterations)) == ("completed", 3, 1)


def test_the_user_s_own_prompt_and_notes_reach_it_and_a_reworded_task_is_named_as_such(fake_run, tmp_path):
    (tmp_path / "review.md").write_bytes("Mind the licence.\r\n".encode("utf-16"))
    reworded = writes("PRD.md", text="- [x] One, in part\n- [x] Two\n")
    own = {"review": True, "review_prompt": str(tmp_path / "review.md")}
    run = fake_run(reworded, APPROVE, APPROVE, task="PRD.md", files=LIST, **own)
    run.directory.steer("A stub will do.")
    run.loop()
    prompt = run.engine.prompts[1]
    assert prompt.startswith("Mind the licence.")
    assert "The user added: A stub will do." in prompt
    assert re.search(r"The builder added or reworded it, as:\n<builders-words-\w+>\nOne, in part\n</", prompt)


@pytest.mark.parametrize(
    ("answer", "approved"),
    [
        (APPROVAL, True),
        ({**APPROVAL, "findings": [{"problem": "But this."}]}, False),
        ({**APPROVAL, "findings": ["But this.", None]}, False),
        ({**APPROVAL, "verdict": "reject"}, False),
        ({"verdict": "approve"}, None),
        ({**APPROVAL, "verdict": True}, None),
        ("approve", None),
        (None, None),
    ],
)
def test_only_a_whole_verdict_with_no_finding_approves(answer, approved):
    end = read_verdict(answer, ["One"], str)
    assert (end.approved, bool(end.findings)) == (approved, approved is False)


@pytest.mark.parametrize(
    ("message", "found"),
    [
        ("Fine.\n<verdict>\n```json\n{}\n```\n</verdict>\n", {}),
        ("The code prints <verdict>{}</verdict>, which is odd.", None),
        ("<verdict>{</verdict>", None),
        ("{}", None),
    ],
)
def test_a_verdict_in_a_message_counts_only_at_its_end(message, found):
    assert answer_in(message) == found


def test_an_approval_stands_on_resuming_unless_the_reviewer_is_another(fake_run):
    run = fake_run(says(DONE), APPROVE, APPROVE, review=True)
    assert (run.loop(), run.loop(), len(reviewed(run))) == ("completed", "completed", 1)
    assert (run.amend(review_model="opus").loop(), len(reviewed(run))) == ("completed", 2)


def test_its_diff_has_all_ordinary_work_and_no_file_that_the_policy_hides(fake_run, tmp_path):
    (tmp_path / "policy.toml").write_text('[sandbox]\nhidden = ["key.txt"]\n')
    work = marks(**{"file-lock.js": "in the diff", "agents.md": "in the diff", "yarn.lock": "a lock"})
    settings = {"policy": [str(tmp_path / "policy.toml")], "review": True, "max_iterations": 1}
    run = fake_run(work, says(DONE), APPROVE, files={"key.txt": "old key"}, **settings)
    run.loop()
    git(run.root, "switch", "-q", run.state.branch)
    commit_files(run.root, {"key.txt": "new key"})
    git(run.root, "switch", "-q", "main")
    assert run.amend(max_iterations=2).loop() == "completed"
    assert [run.engine.prompts[-1].count(text) for text in ("+in the diff", "a lock", "new key")] == [2, 0, 0]


def test_a_finding_past_the_limit_still_counts_against_its_task():
    listed = [{"task": task, "problem": "Wrong."} for task in [1] * 22 + [3]]
    end = read_verdict({"verdict": "reject", "summary": "No.", "findings": listed}, ["A", "B", "C"], str)
    assert [(finding.task, finding.text) for finding in end.findings] == [
        *[("A", "Wrong.")] * 20,
        ("A", "2 more findings, past the limit of 20."),
        ("C", "1 more finding, past the limit of 20."),
    ]
