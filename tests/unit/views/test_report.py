import json
import re
import shutil

import pytest
from markdown_it import MarkdownIt

from ralph_sandbox.core import events as ev
from ralph_sandbox.views.report.charts import MAX_BARS, charts
from ralph_sandbox.views.report.data import build_report
from ralph_sandbox.views.report.markdown import MAX_LENGTH
from ralph_sandbox.views.report.write import render, write_report
from tests.support.journals import HOSTILE, TOKEN, Journal, hostile_run, long_run
from tests.support.repos import git, make_repo


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"app.py": "old\n"})


def report_of(journal, live=False):
    return build_report(journal.run.state(), live, journal.now)


def answers(journal, live=False):
    report = report_of(journal, live)
    return report.outcome.words.text, report.verification.words.text, report.verification.detail


def test_a_verified_run_says_so(journal):
    journal.iterate().check(True).check(True, stage="clean").end()
    assert answers(journal) == ("Completed", "Yes", "The checks pass on a clean checkout.")


def test_a_run_that_changed_its_checks_gets_no_plain_yes(repo):
    journal = Journal(repo).iterate({"conftest.py": ""}).check(True, stage="clean").end()
    assert answers(journal)[1] == "Yes, but"


def test_without_checks_completion_is_the_agent_s_word(tmp_path):
    _, verified, detail = answers(Journal(tmp_path, verify=()).iterate().end())
    assert (verified, "agent's word only" in detail) == ("No", True)


def test_a_refused_claim_is_not_reported_as_a_passing_check(journal):
    journal.iterate().check(True).check(False, stage="clean").end("max_cost")
    assert answers(journal) == ("Out of budget", "No", "The latest check failed.")
    assert report_of(journal).iterations[0].result.text == "claim refused"


def test_a_check_of_an_earlier_commit_does_not_speak_for_the_last(journal):
    journal.iterate().check(True).add(ev.Checkpointed("1" * 40, journal.branch, "tree"))
    assert answers(journal)[2] == "The last checkpoint has not been checked."


def test_an_unfinished_run_is_running_or_interrupted(journal):
    journal.begin()
    assert answers(journal, live=True)[:2] == ("Running", "Not yet")
    assert answers(journal)[0] == "Interrupted"
    assert report_of(journal).iterations[0].result.text == "interrupted"


def test_a_crashed_run_with_a_torn_journal_has_its_attention_list_and_diff(repo):
    journal = Journal(repo).iterate({".envrc": "export A=1\n"}).begin()
    with journal.run.journal.open("ab") as file:
        file.write(b'{"type":"activ')
    data = json.loads(render(journal.run, "json"))
    assert [finding["subject"] for finding in data["summary"]["attention"]] == [".envrc"]
    assert data["changes"]["files"] == [{"path": ".envrc", "status": "A", "added": 1, "deleted": 0}]
    assert "export A=1" in render(journal.run, "html")


def test_the_data_holds_the_same_summary_as_status(journal):
    journal.tasks("One").iterate().end("stalled")
    assert json.loads(render(journal.run, "json"))["summary"] == journal.run.summary().to_json()


@pytest.mark.parametrize("form", ["html", "md", "json"])
def test_a_run_that_failed_before_it_had_a_workspace_has_a_report(journal, form):
    journal.run.journal.write_bytes(journal.run.journal.read_bytes().splitlines(keepends=True)[0])
    journal.add(ev.Ended("failed", "No engine answers."))
    assert "No engine answers." in render(journal.run, form)


def test_when_the_commits_are_gone_the_report_says_so_and_keeps_its_findings(repo):
    journal = Journal(repo).iterate({".envrc": "export A=1\n"}).end()
    git(repo, "branch", "-D", journal.branch)
    git(repo, "reflog", "expire", "--expire=now", "--all")
    git(repo, "prune")
    page = render(journal.run, "html")
    assert "are no longer in" in page
    assert ".envrc" in page


def test_a_stored_page_is_not_replaced_by_one_without_its_diffs(repo):
    journal = Journal(repo).iterate({"app.py": "brand new\n"}).end()
    write_report(journal.run)
    shutil.rmtree(repo)
    write_report(journal.run)
    assert "brand new" in journal.run.report.read_text()


def test_no_form_holds_a_secret_or_a_control_character(repo):
    run = hostile_run(repo).end("blocked", HOSTILE).run
    for form in ("html", "md", "json"):
        text = render(run, form)
        text = json.dumps(json.loads(text), ensure_ascii=False) if form == "json" else text
        assert "Merge it" in text
        assert TOKEN[4:20] not in text
        assert not re.search(r"[\x1b\x07\x9b\u202e]|\\u001b", text)


def test_in_markdown_all_that_the_agent_wrote_is_code(repo):
    text = render(hostile_run(repo).end("blocked", HOSTILE).run, "md")
    blocks = MarkdownIt("gfm-like").parse(text)
    tokens = [token for block in blocks for token in block.children or [block]]
    code = [token.content for token in tokens if token.type in ("code_inline", "fence")]
    rest = [token for token in tokens if token.type not in ("code_inline", "fence")]
    assert sum("@someone" in content for content in code) >= 8
    assert not [token for token in rest if re.search("someone|Merge it|script|link", token.content)]
    assert not {token.type for token in rest} & {"link_open", "image", "html_inline", "html_block"}


def test_a_description_fits_in_a_pull_request(journal):
    findings = [ev.Finding(f"kind_{n // 25}", "s" * 200, "d" * 300) for n in range(300)]
    text = render(journal.add(ev.Ended("stalled", "", attention=tuple(findings))).run, "md")
    assert MAX_LENGTH / 2 < len(text) < 65_536
    assert "left out for length" in text


def test_a_long_run_s_charts_group_its_iterations(tmp_path):
    cost = charts(report_of(long_run(tmp_path, 101)))[0]
    assert len(cost.bars) <= MAX_BARS
    assert [cost.bars[0].label, cost.bars[-1].label] == [
        "Iterations 1 to 3: $0.25",
        "Iterations 100 to 101: $0.25",
    ]


def test_bars_are_in_proportion_and_tasks_are_out_of_the_total(journal):
    journal.tasks(*"abcd").iterate().tasks(*"abcd", done=1)
    journal.begin().add(ev.ModelCalled("m", 0, 0, 0, 0, 0.25)).finish().tasks(*"abcd", done=3)
    heights = {chart.title: [bar.height for bar in chart.bars] for chart in charts(report_of(journal))}
    assert (heights["Cost"], heights["Tasks done"]) == ([50, 100], [25, 75])
