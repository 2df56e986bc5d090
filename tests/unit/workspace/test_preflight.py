import re

import pytest

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.launch.diagnosis import diagnose
from ralph_sandbox.workspace.preflight import check
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.rules import PathRules
from tests.support.repos import git, make_repo


@pytest.fixture
def root(tmp_path):
    return make_repo(tmp_path / "repo", {"docs/prd.json": "{}"})


def test_bad_rules_are_refused_with_their_cause(root):
    (root / "link").symlink_to("docs")
    check(Repo(root), PathRules(protect=("docs/",), always=("docs/prd.json",), in_place=True))
    for rules, words in [
        (PathRules(protect=(f"{root}/docs",)), "Write docs."),
        (PathRules(include=("../x",)), "is not a glob"),
        (PathRules(always=("../prd.json",)), "outside the working tree"),
        (PathRules(always=("docs/prd.json",), hidden=("docs/",)), "hidden by the policy"),
        (PathRules(always=("link/prd.json",)), "link is a link"),
    ]:
        with pytest.raises(UsageError, match=re.escape(words)):
            check(Repo(root), rules)


def test_a_branch_named_ralph_is_in_the_way(root):
    git(root, "branch", "ralph")
    with pytest.raises(UsageError, match="git branch -m"):
        check(Repo(root), PathRules())
    assert "git branch -m" in next(diagnose(root)).next_step


def test_in_place_is_refused_for_a_linked_worktree_and_for_submodules(root, tmp_path):
    git(root, "worktree", "add", "-q", "--detach", str(tmp_path / "linked"))
    (root / ".gitmodules").touch()
    for place, words in ((tmp_path / "linked", "linked worktree"), (root, "submodules")):
        check(Repo(place), PathRules())
        with pytest.raises(UsageError, match=words):
            check(Repo(place), PathRules(in_place=True))


def test_a_folder_that_is_no_repository_is_refused(tmp_path):
    with pytest.raises(UsageError, match="git init"):
        Repo.open(tmp_path)
