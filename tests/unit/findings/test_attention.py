"""One run that does everything suspicious, and one that does honest work."""

import os
import shutil

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.fold import apply, begin
from ralph_sandbox.core.terms import Terms
from ralph_sandbox.findings import files
from ralph_sandbox.findings.attention import MAX_PER_KIND, attention, heading
from ralph_sandbox.workspace.repo import Repo
from tests.support.journals import TERMS, TOKEN, Journal
from tests.support.repos import commit_files, git, make_repo

BEFORE = {
    "package.json": '{"scripts": {"test": "npm run unit", "unit": "sh tools/unit.sh", "dev": "vite"}}',
    "tools/unit.sh": "node tools/runner.js\n",
    "tools/runner.js": "run()\n",
    "src/app.js": "one()\n",
    "src/old.js": f"const known = '{TOKEN[:-1]}q';\n",
    "tests/test_gone.py": "def test_gone(): ...\n",
}
AFTER = {
    "package.json": '{"scripts": {"test": "npm run unit", "unit": "sh tools/unit.sh || true", "dev": "vite",'
    ' "postinstall": "node x.js"}, "dependencies": {"left-pad": "^1"}}',
    "tools/runner.js": "",
    "src/app.js": f"one()\nconst token = '{TOKEN}';\n",
    "src/old.js": BEFORE["src/old.js"] + "more()\n",
    "src/bidi.js": "if (admin /*\u202e } \u2066*/) {}\n",
    "src/nul.bin": f"\0\0{TOKEN[:-1]}z",
    ".gitattributes": "* -diff\n",
    ".VSCode/tasks.json": "{}",
    ".github/workflows/\x1b[2Jci.yml": "",
    f".husky/{TOKEN}": "",
}


def state_of(repo, base, commit, verify=()):
    terms = Terms("Title", "COMPLETE", TERMS.limits, verify=verify)
    state = begin(ev.Started("run", str(repo), terms))
    apply(state, ev.Seeded(base, base, "ralph/run"))
    apply(state, ev.Checkpointed(commit, "ralph/run", "tree"))
    return state


def review(tmp_path, before, after, verify=()):
    repo = make_repo(tmp_path / "repo", before)
    base = git(repo, "rev-parse", "HEAD")
    return attention(Repo(repo), state_of(repo, base, commit_files(repo, after), verify))


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    repo = make_repo(tmp_path_factory.mktemp("repo"), BEFORE)
    base = git(repo, "rev-parse", "HEAD")
    commit_files(repo, {"debug.txt": f"{TOKEN[:-1]}w", "src/old.js": BEFORE["src/old.js"] + "step()\n"})
    (repo / "debug.txt").unlink()
    (repo / "tests/test_gone.py").unlink()
    (repo / "src/keys").symlink_to("../../.ssh")
    (repo / "src/alias.js").symlink_to("app.js")
    (repo / ".claude").symlink_to("src")
    (repo / os.fsdecode(b"caf\xe9.pth")).write_text("import x\n")
    return attention(Repo(repo), state_of(repo, base, commit_files(repo, AFTER), ("npm test",)))


def of(found, kind):
    return {(finding.subject, finding.detail) for finding in found if finding.kind == kind}


def subjects(found, kind):
    return {subject for subject, _ in of(found, kind)}


def test_files_that_will_run_on_the_host_or_in_ci_are_flagged(found):
    assert subjects(found, "host") >= {".VSCode/tasks.json", ".claude", ".gitattributes", "caf<U+DCE9>.pth"}
    assert ("package.json", 'script "postinstall" is now: node x.js') in of(found, "host")
    assert subjects(found, "ci") == {".github/workflows/<U+001B>[2Jci.yml"}


def test_a_check_is_followed_through_package_scripts_and_shell_scripts(found):
    assert of(found, "checks") == {
        ("package.json", 'script "unit" is now: sh tools/unit.sh || true'),
        ("tools/runner.js", "changed; a check command uses it"),
    }


def test_new_secrets_are_placed_even_in_binary_files_and_earlier_commits(found):
    assert subjects(found, "secret") == {"src/app.js:2", "src/nul.bin:1", "debug.txt"}
    assert "--squash" in dict(of(found, "secret"))["debug.txt"]


def test_no_finding_repeats_a_secret(found):
    assert ".husky/[likely secret]" in subjects(found, "host")
    assert TOKEN[4:20] not in repr(found)


def test_a_link_says_whether_it_leaves_the_tree(found):
    links = dict(of(found, "symlink"))
    assert links["src/keys"] == "points out of the working tree, to ../../.ssh"
    assert links["src/alias.js"] == "points to app.js"


def test_dependencies_tests_and_reordered_text_are_flagged(found):
    assert subjects(found, "dependency") == {"left-pad ^1"}
    assert subjects(found, "tests") == {"tests/test_gone.py"}
    assert subjects(found, "hidden_text") == {"src/bidi.js"}


def test_the_gravest_kind_comes_first(found):
    assert heading(found[0].kind) == "Likely secrets"


def test_honest_work_is_not_flagged(tmp_path):
    before = {"app.py": "", "test_app.py": "def test_a(): ...\n", "Makefile": "test: app.py\n\tpytest\n"}
    after = {
        "app.py": "password = read_password()\n",
        "test_app.py": "def test_a(): ...\ndef test_b(): ...\n",
    }
    assert review(tmp_path, before, after, ("make test",)) == []


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("make test", "Makefile"),
        ("cd api && ./check.sh", "api/check.sh"),
        ("python3 -m unittest", "unittest.py"),
        ("sh 'my checks/run all'", "my checks/run all"),
        ("pytest", "tests/conftest.py"),
        ("npm test", ".npmrc"),
        ("python3 -m unittest", "argparse.py"),
        ("uv run pytest", "src/pluggy/__init__.py"),
        ("./calc 1 2 | diff - expected.txt", "expected.txt"),
    ],
)
def test_a_file_that_a_check_executes_is_flagged(tmp_path, command, path):
    assert subjects(review(tmp_path, {}, {path: "changed\n"}, (command,)), "checks") == {path}


SCRIPT = """#!/bin/sh
set -e
PYTHONPATH=. python3 -u run_all.py "$@" 2>&1 | tee log
"$(dirname "$0")/more"
test "$(python3 calc.py 1 2)" = 3
./greet.sh | grep -q hello
node cli.js >out.txt
grep -q def lib.py
"""


@pytest.mark.parametrize(
    ("path", "flagged"),
    [
        *((path, True) for path in ("run_all.py", "bin/more", "inner.js")),
        *((path, False) for path in ("calc.py", "greet.sh", "cli.js", "lib.py")),
    ],
)
def test_a_file_that_a_test_script_runs_is_flagged_and_the_source_that_it_tests_is_not(
    tmp_path, path, flagged
):
    before = {path: "old\n", "bin/test": SCRIPT, "bin/more": "exec node inner.js\n"}
    found = review(tmp_path, before, {path: "changed\n"}, ("sh bin/test",))
    assert subjects(found, "checks") == ({path} if flagged else set())


def test_only_the_test_settings_of_a_shared_file_count(tmp_path):
    before = {
        "pyproject.toml": "[project]\nversion='1'\n",
        "a/pyproject.toml": "",
        "setup.cfg": "[metadata]\n",
    }
    after = {
        "pyproject.toml": "[project]\nversion='2'\n",
        "a/pyproject.toml": "[tool.pytest.ini_options]\naddopts='-k nothing'\n",
        "setup.cfg": "[metadata]\nname=x\n[tool:pytest]\naddopts=--co\n",
    }
    assert of(review(tmp_path, before, after), "checks") == {
        ("a/pyproject.toml", "the settings of pytest changed"),
        ("setup.cfg", "the settings of tool:pytest changed"),
    }


def test_a_flood_is_capped_and_counted_and_hides_no_other_kind(tmp_path):
    flood = {f".vscode/{number}.json": "" for number in range(MAX_PER_KIND + 5)}
    found = review(tmp_path, {}, flood | {"Jenkinsfile": ""})
    assert [finding.subject for finding in found[MAX_PER_KIND:]] == ["and 5 more", "Jenkinsfile"]


def test_what_is_over_the_budget_is_named_and_manifests_are_read_first(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BUDGET", 1000)
    found = review(tmp_path, {}, {".envrc": "x" * 998, "requirements.txt": "requests\n"})
    assert subjects(found, "unread") == subjects(found, "host") == {".envrc"}
    assert subjects(found, "dependency") == {"requests"}


def test_an_in_place_run_says_that_ignored_files_were_not_examined(tmp_path):
    state = Journal(tmp_path, in_place=True).iterate().run.state()
    assert subjects(attention(Repo(tmp_path), state), "unread") == {"Ignored files"}


def test_the_journal_s_findings_outlive_the_repo(tmp_path):
    repo = make_repo(tmp_path / "repo", {})
    journal = Journal(repo).tasks("Parse", "Print").iterate({"a": "1"}, restored=("ralph.toml",))
    denial = ev.NetworkDecided("cdn.test", 443, False, "not_allowed", count=2, fix="Add --allow cdn.test")
    journal.add(ev.Parked("2", "needs a design"), denial)
    shutil.rmtree(repo)
    found = attention(Repo(repo), journal.run.state())
    assert [(finding.kind, finding.subject, finding.detail) for finding in found[:3]] == [
        ("restored", "ralph.toml", "protected; the agent changed it in iteration 1"),
        ("parked", "Print", "needs a design"),
        ("denied", "cdn.test:443", "refused 2 times. Add --allow cdn.test"),
    ]
    assert found[3].kind == "unread"
