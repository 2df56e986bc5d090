"""`report`, `diff`, `merge` and `watch --web`, on real repositories."""

import json
import signal
import subprocess
import sys
from http.client import HTTPConnection
from importlib import import_module
from urllib.parse import urlsplit

import pytest
from click.testing import CliRunner

from ralph_sandbox.cli import terminal
from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import RalphError, UsageError
from ralph_sandbox.workspace.snapshot import SUBJECT
from tests.support.journals import TOKEN, Journal, hostile_run
from tests.support.repos import commit_files, git, make_repo, write_files


@pytest.fixture
def repo(tmp_path, monkeypatch):
    path = make_repo(tmp_path / "my repo", {"app.py": "old\n"})
    monkeypatch.chdir(path)
    return path


@pytest.fixture
def journal(repo):
    return Journal(repo).iterate({"app.py": "new\n"}).iterate({"docs/a.md": "text\n", ".envrc": ""}).end()


def ralph(name, *args, typed=None):
    command = import_module(f"ralph_sandbox.cli.{name}").command
    result = CliRunner().invoke(command, args, typed, catch_exceptions=False, color=True)
    assert result.exit_code == 0, result.output
    return result.output


def snapshot(repo):
    return git(repo, "rev-parse", "HEAD"), git(repo, "status", "--porcelain"), (repo / "app.py").read_text()


def test_report_writes_each_form_where_it_is_asked_to(journal, tmp_path):
    assert ralph("report") == f"{journal.run.report}\n"
    assert journal.run.report.read_text() == ralph("report", "-o", "-")
    assert ralph("report", "--format", "md").startswith("## `Add a parser`")
    for name in ("a.html", "a.json"):
        ralph("report", journal.run.id[-6:], "--output", str(tmp_path / name))
    assert (tmp_path / "a.html").read_text().startswith("<!doctype html>")
    assert json.loads((tmp_path / "a.json").read_text())["summary"]["files_changed"] == 3
    with pytest.raises(UsageError, match="cannot be written: No such file"):
        ralph("report", "-o", "missing/a.html")


def test_diff_shows_the_run_an_iteration_or_a_path(journal):
    def added(*args):
        return [line for line in ralph("diff", *args).splitlines() if line in ("+new", "+text")]

    assert (added(), added("-i", "1"), added("--path", "docs")) == (["+new", "+text"], ["+new"], ["+text"])
    assert ralph("diff", "--stat", "--path", "docs/").split()[:4] == ["A", "+1", "-0", "docs/a.md"]
    assert ralph("diff", "--path", "nothing").startswith("No file changed there.")
    for number in ("0", "3"):
        with pytest.raises(UsageError, match="Choose from 1 to 2"):
            ralph("diff", "-i", number)


def test_no_command_passes_the_agent_s_escapes_to_the_terminal(repo):
    hostile_run(repo).end()
    for arguments in (["diff"], ["diff", "--stat"], ["merge", "--yes"]):
        output = ralph(*arguments)
        assert "<U+001B>" in output
        assert not set(output) & set("\x1b\x07\x9b\u202e")
    assert TOKEN not in output


def test_merge_shows_the_attention_list_before_it_asks_and_takes_no_for_an_answer(journal, repo, monkeypatch):
    before = snapshot(repo)
    with pytest.raises(UsageError, match="--yes"):
        ralph("merge")
    monkeypatch.setattr(terminal, "attended", lambda: True)
    with pytest.raises(RalphError, match="Nothing was merged"):
        ralph("merge", typed="\n")
    assert snapshot(repo) == before
    output = ralph("merge", typed="y\n")
    assert output.index(".envrc: added") < output.index("Merge it into main")
    assert snapshot(repo) == (journal.commit, "", "new\n")
    assert "already in main" in ralph("merge")


def test_a_squash_is_one_commit_that_names_the_run(journal, repo):
    ralph("merge", "--squash", "--yes")
    message = f"Done for now\n\n- Iteration 1\n- Iteration 2\n\nRalph-Run: {journal.run.id}"
    assert git(repo, "log", "-1", "--format=%P %B").strip() == f"{journal.base} {message}"
    assert snapshot(repo)[1:] == ("", "new\n")


def test_merge_reviews_what_the_branch_holds_now(journal, repo):
    git(repo, "checkout", "-q", journal.branch)
    tip = commit_files(repo, {".mcp.json": "{}"})
    git(repo, "checkout", "-q", "main")
    output = ralph("merge", "--yes")
    assert ".mcp.json" in output
    assert "has moved since" in output
    assert snapshot(repo)[0] == tip


def test_merge_says_that_checks_fail_and_tasks_are_open_and_repeats_the_warnings(repo):
    journal = Journal(repo).tasks("Parse", "Print", done=1).iterate({"app.py": "new\n"}).check(False)
    journal.add(ev.Warned("Open tasks left PRD.md unticked: Sort")).end("max_iterations")
    output = ralph("merge", "--yes")
    for said in ("Not verified. The latest check failed.", "1 of 2 tasks done", "unticked: Sort"):
        assert said in output
    assert "Nothing was flagged" not in output


def test_a_crashed_run_whose_branch_was_deleted_still_merges(repo):
    journal = Journal(repo).iterate({"app.py": "new\n"}).begin()
    git(repo, "branch", "-D", journal.branch)
    assert "Interrupted" in ralph("merge", "--yes")
    assert snapshot(repo)[0] == journal.commit


def test_a_run_that_began_from_uncommitted_files_merges_over_them(repo):
    journal = Journal(repo)
    git(repo, "checkout", "-q", "--detach")
    journal.commit = commit_files(repo, {"app.py": "draft\n"}, SUBJECT)
    journal.add(ev.Seeded(journal.commit, journal.base, journal.branch)).iterate({"app.py": "final\n"})
    write_files(repo, {"app.py": "draft\n"})
    assert "-draft\n+final\n" in ralph("diff")
    assert "app.py: a push would publish it, and a merge commit it" in ralph("merge", "--yes")
    assert snapshot(repo) == (journal.commit, "", "final\n")


@pytest.mark.parametrize(
    ("change", "cause"), [(write_files, "uncommitted edits"), (commit_files, "conflicts")]
)
def test_newer_edits_and_conflicts_change_nothing(journal, repo, change, cause):
    change(repo, {"app.py": "mine\n"})
    before = snapshot(repo)
    with pytest.raises(RalphError, match=cause):
        ralph("merge", "--yes")
    assert snapshot(repo) == before


def test_a_live_or_an_empty_run_is_not_merged(repo):
    journal = Journal(repo).iterate()
    assert "nothing to merge" in ralph("merge", "--yes")
    with journal.iterate({"app.py": "new\n"}).run.lock(), pytest.raises(UsageError, match="has not ended"):
        ralph("merge", "--yes")


def test_without_a_terminal_watch_names_what_to_use_instead(journal):
    with pytest.raises(UsageError, match="logs -f"):
        ralph("watch")


def test_watch_web_prints_an_address_that_works_until_ctrl_c(journal):
    command = [sys.executable, "-m", "ralph_sandbox", "watch", "--web"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as server:
        try:
            url = urlsplit(server.stdout.readline().strip())
            connection = HTTPConnection(url.netloc)
            connection.request("GET", url.path)
            assert b"Completed: Add a parser" in connection.getresponse().read()
        finally:
            server.send_signal(signal.SIGINT)
        log = server.stderr.read()
    assert (server.returncode, "Traceback" in log, url.path in log) == (130, False, False)
