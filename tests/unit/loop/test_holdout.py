"""Which holdouts are refused. tests/integration/runs/test_holdout.py has what a sandbox can see of one."""

from dataclasses import replace

import pytest

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.launch.build_spec import run_spec
from ralph_sandbox.launch.evidence import with_evidence
from tests.support.repos import commit_files, git, make_repo, write_files

HIDDEN = "def test_median_of_four():\n    assert median([1, 2, 3, 10]) == 2.5\n\n\n"


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    write_files(tmp_path / "hidden", {"t/test_a.py": HIDDEN, "t/__init__.py": "", "t/answer": "42\n"})
    return make_repo(tmp_path / "repo", {".gitignore": "secret/\n", "a/__init__.py": "", "version": "42\n"})


def start(repo, holdout="../hidden", **flags):
    given = {"verify": ["true"], "holdout": str(repo / holdout), "holdout_verify": ["true"], **flags}
    return run_spec(repo, "Work.", given)


def test_empty_and_tiny_files_that_the_repo_has_by_chance_are_no_reason_to_refuse(repo):
    assert HIDDEN.encode() in start(repo).holdout


@pytest.mark.parametrize("text", [HIDDEN, HIDDEN.replace("\n", "\r\n")])
def test_a_file_that_was_once_on_any_branch_under_any_name_is_refused(repo, text):
    git(repo, "switch", "-qc", "old")
    commit_files(repo, {"elsewhere.py": text})
    git(repo, "rm", "-q", "elsewhere.py")
    commit_files(repo, {"other": ""})
    git(repo, "switch", "-q", "main")
    with pytest.raises(UsageError, match=r"t/test_a\.py is in the repository's history"):
        start(repo)


def test_an_uncommitted_copy_is_refused(repo):
    write_files(repo, {"copy.py": HIDDEN})
    with pytest.raises(UsageError, match="working tree"):
        start(repo)


def test_inside_the_repo_it_must_be_ignored_never_committed_and_out_of_the_workspace(repo):
    write_files(repo, {"secret/a.py": "a", "open/a.py": "b"})
    assert start(repo, "secret").holdout
    for folder, flags in (("open", {}), ("secret", {"in_place": True}), ("secret", {"include": ["*.py"]})):
        with pytest.raises(UsageError, match="could reach the agent"):
            start(repo, folder, **flags)
    git(repo, "add", "-f", "secret")
    git(repo, "commit", "-qm", "Oops")
    write_files(repo, {"secret/a.py": "edited since"})
    with pytest.raises(UsageError, match="in the repository's history"):
        start(repo, "secret")


def test_one_that_the_policy_mounts_or_that_holds_a_link_is_refused(repo, tmp_path):
    (tmp_path / "policy.toml").write_text('[sandbox]\nmounts = [{ source = "hidden/t", target = "/data" }]\n')
    with pytest.raises(UsageError, match="The policy mounts"):
        start(repo, policy=[str(tmp_path / "policy.toml")])
    begun = start(repo)
    resumed = replace(begun, config=begun.config.amend({"policy": [str(tmp_path / "policy.toml")]}))
    with pytest.raises(UsageError, match="The policy mounts"):
        with_evidence(resumed, {"policy"})
    (tmp_path / "hidden/link").symlink_to("t")
    with pytest.raises(UsageError, match="is a link"):
        start(repo)


def test_a_repo_cannot_name_one(repo):
    write_files(repo, {"ralph.toml": 'holdout = "~/.ssh"\n'})
    with pytest.raises(UsageError, match="not a repository's to set"):
        run_spec(repo, "Work.", {})
