import pytest

from ralph_sandbox.core.errors import RalphError
from ralph_sandbox.workspace.merge import plan_merge
from ralph_sandbox.workspace.repo import Repo
from tests.support.repos import commit_files, finished_run, git, make_repo, user_state, write_files

LINES = "".join(f"{number}\n" for number in range(1, 10))
FILES = {"lines.txt": LINES, "other.txt": "o\n", "old.txt": "x\n", ".gitignore": "*.log\n"}


@pytest.fixture
def root(tmp_path):
    return make_repo(tmp_path / "my repo", FILES)


def merge(root, run, squash=False):
    plan = plan_merge(Repo(root), **run, squash=squash, message="Merge the run")
    plan.apply()
    return plan.kind


def test_a_fast_forward_leaves_unrelated_edits_as_they_are(root):
    run = finished_run(root, {"new/a.txt": "a\n", "old.txt": None})
    write_files(root, {"other.txt": "staged\n", "mine.txt": "m\n"})
    git(root, "add", "other.txt")
    assert merge(root, run) == "fast-forward"
    assert git(root, "status", "--short") == "M  other.txt\n?? mine.txt"
    assert (git(root, "rev-parse", "HEAD"), (root / "old.txt").exists()) == (run["commit"], False)
    assert merge(root, run) == "merged already"


@pytest.mark.parametrize("squash", [False, True])
def test_both_sides_commits_are_merged_with_no_identity_and_no_working_signer(root, squash):
    run = finished_run(root, {"lines.txt": LINES.replace("9", "nine")})
    ours = commit_files(root, {"lines.txt": LINES.replace("1", "one")})
    for name, value in {
        "commit.gpgsign": "true",
        "gpg.program": "false",
        "user.useConfigOnly": "true",
    }.items():
        git(root, "config", name, value)
    merged = plan_merge(Repo(root), **run, squash=squash, message="Merge the run").apply()
    assert (root / "lines.txt").read_text() == LINES.replace("1", "one").replace("9", "nine")
    assert git(root, "log", "-1", "--format=%P").split() == ([ours] if squash else [ours, run["commit"]])
    assert (git(root, "status", "--short"), "signed" in merged.warnings[0]) == ("", True)
    assert merge(root, run, squash) == "merged already"


@pytest.mark.parametrize("since", ["nothing", "committed another file", "committed them"])
def test_a_run_that_began_from_uncommitted_files_merges(root, since):
    write_files(
        root, {"prd.json": "open\n", "lines.txt": "draft\n", "scrap.txt": "s\n", "todo.log": "open\n"}
    )
    git(root, "add", "lines.txt")
    work = {"prd.json": "done\n", "lines.txt": "final\n", "scrap.txt": None, "todo.log": "done\n"}
    run = finished_run(root, work, always=("todo.log",))
    if since == "committed them":
        commit_files(root, {})
    elif since != "nothing":
        write_files(root, {"other.txt": "moved on\n"})
        git(root, "commit", "-qm", "Other", "other.txt")
    merge(root, run)
    assert {path: (root / path).read_text() if (root / path).exists() else None for path in work} == work
    assert git(root, "status", "--short") == ""


def test_a_draft_that_only_the_user_has_gone_on_with_stays_as_it_is(root):
    write_files(root, {"notes.txt": "draft\n", "other.txt": "draft\n"})
    run = finished_run(root, {"lines.txt": "final\n"})
    write_files(root, {"notes.txt": "later\n", "other.txt": "later\n"})
    merge(root, run)
    assert git(root, "status", "--short") == " M notes.txt\n M other.txt"
    assert {(root / name).read_text() for name in ("notes.txt", "other.txt")} == {"later\n"}
    assert (root / "lines.txt").read_text() == "final\n"


def test_an_intent_to_add_is_no_edit(root):
    write_files(root, {"draft.txt": "draft\n"})
    git(root, "add", "-N", "draft.txt")
    run = finished_run(root, {"draft.txt": "final\n"})
    write_files(root, {"later.txt": "later\n"})
    git(root, "add", "-N", "later.txt")
    merge(root, run)
    assert ((root / "draft.txt").read_text(), git(root, "status", "--short")) == ("final\n", " A later.txt")


def test_a_repository_with_no_commit_gets_its_first(tmp_path):
    root = make_repo(tmp_path, {"idea.md": "i\n"}, commit=False)
    merge(root, finished_run(root, {"idea.md": "built\n"}), squash=True)
    assert (git(root, "log", "--format=%s"), git(root, "status", "-s")) == ("Merge the run", "")


def conflicting_commit(root):
    commit_files(root, {"lines.txt": "mine\n"})


def staged_edit(root):
    write_files(root, {"lines.txt": "staged\n"})
    git(root, "add", "lines.txt")
    write_files(root, {"lines.txt": LINES})


@pytest.mark.parametrize(
    ("meanwhile", "words"),
    [
        (conflicting_commit, "conflicts with your commits in lines.txt"),
        (staged_edit, "edits to lines.txt"),
        ({"lines.txt": "newer\n"}, "edits to lines.txt"),
        ({"forced.log": "ignored\n"}, "edits to forced.log"),
        ({"new/a.txt/precious.log": "ignored\n"}, "edits to new/a.txt/precious.log"),
        ({"new": "a file\n"}, "edits to new"),
        ({".git/MERGE_HEAD": ""}, "unfinished"),
        ({".git/index.lock": ""}, "other git commands"),
    ],
)
def test_nothing_is_changed_on_a_conflict_or_a_newer_edit(root, meanwhile, words):
    run = finished_run(root, {"lines.txt": "theirs\n", "forced.log": "f\n", "new/a.txt": "a\n"})
    meanwhile(root) if callable(meanwhile) else write_files(root, meanwhile)
    before = user_state(root)
    with pytest.raises(RalphError, match=words):
        merge(root, run)
    assert user_state(root) == before


def test_an_edit_made_while_the_user_is_being_asked_is_kept(root):
    plan = plan_merge(Repo(root), **finished_run(root, {"lines.txt": "x\n"}), squash=False, message="")
    write_files(root, {"lines.txt": "late\n"})
    with pytest.raises(RalphError, match="uncommitted edits"):
        plan.apply()
    assert ((root / "lines.txt").read_text(), (root / ".git/index.lock").exists()) == ("late\n", False)


def test_the_files_go_back_if_the_branch_cannot_be_moved(root):
    run = finished_run(root, {"lines.txt": "x\n", "new.txt": "n\n"})
    (root / ".git/refs/heads/main.lock").touch()
    before = user_state(root)
    with pytest.raises(RalphError, match="lock"):
        merge(root, run)
    assert user_state(root) == before


def test_hooks_that_the_agent_wrote_never_run(root):
    names = (
        "post-merge",
        "post-checkout",
        "post-commit",
        "post-index-change",
        "reference-transaction",
        "monitor",
    )
    run = finished_run(root, {f".husky/{name}": f"#!/bin/sh\ntouch '{root}/ran'\n" for name in names})
    commit_files(root, {"other.txt": "moved on\n"})
    git(root, "config", "core.hooksPath", ".husky")
    git(root, "config", "core.fsmonitor", ".husky/monitor")
    assert merge(root, run) == "merge"
    assert not (root / "ran").exists()
    git(root, "commit", "-qm", "The user's next", "--allow-empty")
    assert (root / "ran").exists()


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
@pytest.mark.parametrize("moved_on", [False, True])
def test_files_outside_a_sparse_checkout_are_merged_and_stay_off_the_disk(tmp_path, index, moved_on):
    root = make_repo(tmp_path, {"in/a": "a\n", "out/b": LINES, "out/gone": "g\n", "out/same": "s\n"})
    run = finished_run(root, {"in/a": "A\n", "out/b": f"{LINES}10\n", "out/gone": None, "far/new": "n\n"})
    if moved_on:
        commit_files(root, {"out/b": f"0\n{LINES}"})
    git(root, "sparse-checkout", "set", index, "in")
    merge(root, run)
    assert (git(root, "status", "-s"), git(root, "write-tree")) == ("", git(root, "rev-parse", "HEAD^{tree}"))
    assert git(root, "show", "HEAD:out/b") == "0\n" * moved_on + f"{LINES}10"
    assert user_state(root)[0] == {"in/a": b"A\n"}
    outside = ["far/", "out/"] if index == "--sparse-index" else ["far/new", "out/b", "out/same"]
    assert set(git(root, "ls-files", "-t", "--sparse").split("\n")) == {
        "H in/a",
        *(f"S {p}" for p in outside),
    }


def test_the_files_go_back_if_git_fails_among_them(root):
    commit_files(root, {".gitattributes": "z.bin filter=store\n"})
    write_files(root, {"draft.txt": "draft\n"})
    work = {"draft.txt": "final\n", "lines.txt": "x\n", "new/a.txt": "a\n", "old.txt": None, "z.bin": "z\n"}
    run = finished_run(root, work)
    for name, value in {"clean": "cat", "smudge": "false", "required": "true"}.items():
        git(root, "config", f"filter.store.{name}", value)
    files, _, refs, _ = user_state(root)
    with pytest.raises(RalphError, match=r"Nothing was merged.*filter store failed"):
        merge(root, run)
    assert (user_state(root)[::2], git(root, "status", "-s")) == ((files, refs), "?? draft.txt")
    git(root, "config", "filter.store.smudge", "cat")
    merge(root, run)
    assert ((root / "z.bin").read_text(), git(root, "status", "-s")) == ("z\n", "")


def test_scripts_behind_filters_and_merge_drivers_are_the_users_own_until_they_agree(root, tmp_path):
    scripts = {"a-filter.sh": "cat\n", "a-driver.sh": 'cat "$2" >> "$1"\n'}
    commit_files(root, {**scripts, ".gitattributes": "*.txt filter=mine\nlines.txt merge=mine\n"})
    planted = dict.fromkeys(scripts, f"touch '{tmp_path}/ran'; cat\n")
    attributes = "*.txt filter=mine\nlines.txt merge=mine\n\n"
    run = finished_run(root, {**planted, ".gitattributes": attributes, "lines.txt": "t\n", "z.txt": "z\n"})
    commit_files(root, {"lines.txt": "ours\n"})
    git(root, "config", "filter.mine.smudge", "sh a-filter.sh")
    git(root, "config", "merge.mine.driver", "sh a-driver.sh %A %B")
    plan = plan_merge(Repo(root), **run, squash=False, message="")
    assert not (tmp_path / "ran").exists()
    assert git(root, "show", f"{plan.update.tree}:lines.txt") == "ours\nt"
