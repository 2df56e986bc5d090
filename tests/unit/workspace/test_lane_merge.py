"""The queue's merge, with real git."""

import pytest

from ralph_sandbox.workspace.lane_merge import merge_lane, unsettled
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.rules import Globs
from tests.support.repos import commit_files, git, make_repo, user_state


def merged(root, ours, theirs, replaced=None):
    """Each side is files to commit; None deletes one."""
    base, tips = git(root, "rev-parse", "HEAD"), []
    for side in (ours, theirs):
        git(root, "checkout", "-q", "--detach", base)
        for path in (path for path, text in side.items() if text is None):
            git(root, "rm", "-q", path)
        tips.append(
            commit_files(
                root, {"same": "", **{path: text for path, text in side.items() if text is not None}}
            )
        )
    before = user_state(root)
    result = merge_lane(Repo(root), *tips, "Merge it", replaced or {}, Globs(["progress.txt"]), None)
    assert (user_state(root), git(root, "rev-parse", f"{result.commit}^@").split()) == (before, tips)
    return result


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "expected"),
    [
        (None, "## a\n---\n", "## b\n---\n", "## a\n---\n## b\n---\n"),
        ("old\n", "old\n## a\nok\n", "old\n## b\nok\n", "old\n## a\nok\n## b\nok\n"),
        ("old\n", "old\na", "old\nb", "old\na\nb"),
        ("old\n", "a\nold\n", "b\nold\n", "a\nb\nold\n"),
        ("old\n", None, "old\nb\n", "old\nb\n"),
        ("old\n", "old\na\n", None, "old\na\n"),
    ],
)
def test_notes_keep_both_sides_with_no_conflict(tmp_path, base, ours, theirs, expected):
    path = "docs/progress.txt"
    root = make_repo(tmp_path, {"README": "", **({path: base} if base else {})})
    result = merged(root, {path: ours}, {path: theirs})
    assert (result.conflicts, Repo(root).read(result.commit, path)) == ((), expected.encode())


def test_a_conflict_is_named_and_its_markers_are_recognised_and_the_list_never_conflicts(tmp_path):
    files = {"a, b": "old\n", "gone": "old\n", "list, 1.md": "old\n", "docs": "<<<<<<< HEAD\n"}
    root = make_repo(tmp_path, files)
    ours, theirs = (
        {"a, b": side, "list, 1.md": side, "gone": gone} for side, gone in (("1\n", None), ("2\n", "new\n"))
    )
    result = merged(root, ours, theirs, {"list, 1.md": b"ticked\n"})
    assert result.conflicts == ("a, b", "gone")
    assert "gone" not in Repo(root).files(result.commit)
    assert unsettled(Repo(root), result.commit, (*files,)) == ("a, b",)
    assert Repo(root).read(result.commit, "list, 1.md") == b"ticked\n"


@pytest.mark.parametrize("place", ["repo", "user", "variables"])
def test_no_driver_runs_wherever_it_is_defined(tmp_path, monkeypatch, place):
    root, ran = (
        make_repo(tmp_path / "repo", {"file": "old\n", ".gitattributes": "* merge=own\n"}),
        tmp_path / "ran",
    )
    settings = {"merge.own.driver": f"touch {ran}", "merge.default": "own"}
    for number, (name, value) in enumerate(settings.items()):
        if place == "variables":
            monkeypatch.setenv(f"GIT_CONFIG_KEY_{number}", name)
            monkeypatch.setenv(f"GIT_CONFIG_VALUE_{number}", value)
            monkeypatch.setenv("GIT_CONFIG_COUNT", str(number + 1))
        else:
            git(
                root,
                "config",
                "--file",
                str(root / ".git/config" if place == "repo" else tmp_path / "own"),
                name,
                value,
            )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "own"))
    assert (merged(root, {"file": "1\n"}, {"file": "2\n"}).conflicts, ran.exists()) == (("file",), False)


def test_a_shallow_clone_merges(tmp_path):
    origin = make_repo(tmp_path / "origin", {"a": ""})
    commit_files(origin, {"b": ""})
    git(tmp_path, "clone", "-q", "--depth=1", origin.as_uri(), "clone")
    result = merged(tmp_path / "clone", {"c": ""}, {"d": ""})
    assert Repo(tmp_path / "clone").files(result.commit) == ["a", "b", "c", "d", "same"]
