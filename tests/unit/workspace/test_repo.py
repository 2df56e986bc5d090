"""Reading the agent's work, and the door that it comes in by."""

import os
import subprocess
import sys
import tempfile

import pytest

from ralph_sandbox.config.load import load_config
from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.launch.build_spec import build_spec
from ralph_sandbox.workspace.branch import MoveLog, RefusedCommitError, advance, import_pack
from ralph_sandbox.workspace.git import init_repo
from ralph_sandbox.workspace.repo import Change, Repo
from ralph_sandbox.workspace.rules import PathRules
from ralph_sandbox.workspace.snapshot import UNTRACKED_LIMIT, find_uncommitted, included_files, snapshot
from ralph_sandbox.workspace.start_warnings import start_warnings
from tests.support.repos import commit_files, git, make_repo, write_files


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    root = make_repo(tmp_path_factory.mktemp("history"), {"a.txt": "1\n", "old.txt": "old\n"})
    first = git(root, "rev-parse", "HEAD")
    middle = commit_files(root, {"dir/passing.txt": "came and went\n"}, "Middle")
    git(root, "rm", "-q", "old.txt", "dir/passing.txt")
    (root / "link").symlink_to("a.txt")
    return Repo(root), first, middle, commit_files(root, {"a.txt": "1\n2\n", "x*.bin": "\0"}, "Last")


def test_only_regular_files_within_the_limit_are_read(history):
    repo, _, middle, last = history
    assert repo.read(last, "a.txt", 4) == b"1\n2\n"
    assert repo.read(middle, "dir") is None
    assert [repo.read(last, path, 3) for path in ("a.txt", "*.bin", "missing")] == [None] * 3
    assert repo.read(last, "link") is None


def test_changes_diffs_and_subjects_describe_a_range(history):
    repo, first, _, last = history
    assert repo.changes(first, last) == [
        Change("a.txt", "M", 1, 0), Change("link", "A", 1, 0), Change("old.txt", "D", 0, 1),
        Change("x*.bin", "A", 0, 0),
    ]  # fmt: skip
    assert repo.diff(first, last, ["a.txt"]).text.endswith(" 1\n+2\n")
    assert (len((cut := repo.diff(first, last, limit=10)).text), cut.truncated) == (10, True)
    assert repo.subjects(first, last) == ["Middle", "Last"]


def test_blobs_of_every_commit_are_read_within_a_budget(history):
    repo, first, _, last = history
    ids = {path: blob for blob, path in repo.new_objects(first, last)}
    assert ids.keys() == {"a.txt", "link", "x*.bin", "dir/passing.txt"}
    asked = [ids["dir/passing.txt"], "0" * 40, ids["a.txt"], ids["link"], ids["x*.bin"]]
    assert list(repo.blobs(asked, limit=10, budget=6).values()) == [b"1\n2\n", b"\0"]


def pack_of(repo, *revisions):
    pack = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    pack.write(repo.git.run("pack-objects", "--revs", "--stdout", stdin="\n".join([*revisions, ""]).encode()))
    return pack


def test_an_import_must_be_sound_complete_and_build_on_the_last_checkpoint(history, tmp_path):
    source, first, middle, last = history
    target = Repo(make_repo(tmp_path, {}, commit=False))
    with pack_of(source, last, f"^{middle}") as pack, pytest.raises(InfrastructureError):
        import_pack(target, pack, last, first)
    assert not target.has(last)
    with pack_of(source, last) as pack, pytest.raises(RefusedCommitError, match="does not build on"):
        import_pack(target, pack, first, middle)
    blob = git(source.root, "rev-parse", "HEAD:a.txt")
    tree = source.git.line("mktree", stdin=f"100644 blob {blob}\t.git\n".encode())
    bad = git(source.root, "commit-tree", "-p", last, "-m", "Bad", tree)
    with pack_of(source, bad, f"^{last}") as pack, pytest.raises(RefusedCommitError, match="hasDotgit"):
        import_pack(target, pack, bad, last)
    assert git(target.root, "for-each-ref") == ""


def test_a_branch_that_another_worktree_is_rebasing_is_not_moved(history, tmp_path):
    repo, first, middle, last = history
    git(repo.root, "worktree", "add", "-q", "-b", "ralph/r", str(tmp_path / "other"), middle)
    git(tmp_path / "other", "-c", "sequence.editor=echo break >", "rebase", "-qi", first)
    assert advance(repo, "r", "ralph/r", middle, last) == "ralph/r-2"
    assert (repo.tip("ralph/r"), repo.tip("ralph/r-2")) == (middle, last)


def test_the_users_commit_is_found_under_a_move_of_our_own(history, tmp_path):
    repo, first, middle, last = history
    moves = MoveLog(repo, tmp_path / "moves")
    moves.record(middle, last)
    assert (moves.user_commit(last, first), moves.user_commit(last, middle)) == (middle, None)


def test_git_is_out_of_reach_of_ctrl_c(history):
    script = (
        "import pathlib, signal, sys; from ralph_sandbox.workspace.git import Git\n"
        "signal.signal(signal.SIGINT, lambda *_: None)\n"
        "import os; alias = f'alias.slow=!kill -INT -{os.getpid()}; echo whole'\n"
        "print(Git(pathlib.Path(sys.argv[1])).line('-c', alias, 'slow'))"
    )
    command = [sys.executable, "-c", script, history[0].root]
    assert subprocess.run(command, capture_output=True, start_new_session=True).stdout == b"whole\n"


def test_a_snapshot_leaves_out_what_is_not_work(tmp_path):
    root = make_repo(tmp_path, {"untracked.txt": "x", "secret.cfg": "x"})
    git(root, "rm", "-q", "--cached", "untracked.txt", "secret.cfg")
    write_files(
        root, {".gitignore": "s*.cfg\n", "py/pyvenv.cfg.txt": "", "env/CACHEDIR.TAG": "", "env/a": ""}
    )
    write_files(root, dict.fromkeys(("api/pyvenv.cfg", "api/bin/pip", "api/app.py"), ""))
    make_repo(root / "nested", {}, commit=False)
    os.mkfifo(root / "pipe")
    with (root / "data.csv").open("w") as sparse:
        sparse.truncate(UNTRACKED_LIMIT + 1)
    repo = Repo(root)
    found = find_uncommitted(repo, PathRules())
    assert repo.files(snapshot(repo, repo.head(), found)) == [
        ".gitignore",
        "api/app.py",
        "py/pyvenv.cfg.txt",
        "untracked.txt",
    ]
    assert (found.nested, found.large) == (["nested/"], ["data.csv"])


def test_an_unreadable_file_and_an_unfinished_merge_are_warned_of(tmp_path, monkeypatch):
    repo = Repo(make_repo(tmp_path, {"a.txt": "a\n"}))
    write_files(tmp_path, {"db/data": "x", "b.txt": "b", ".git/MERGE_HEAD": repo.head()})
    monkeypatch.setattr(os, "access", lambda path, mode: path.name != "data")  # root can read anything
    found = find_uncommitted(repo, PathRules())
    base = snapshot(repo, repo.head(), found)
    assert repo.files(base) == ["a.txt", "b.txt"]
    assert included_files(repo, PathRules(include=("db",)), found) == []
    unreadable, unfinished = start_warnings(repo, PathRules(), base, found, [])
    assert ("db/data" in unreadable, "unfinished" in unfinished) == (True, True)


def test_root_is_told_how_to_hand_back_what_it_adds_to_another_user_s_repository(tmp_path, monkeypatch):
    repo = Repo(make_repo(tmp_path / "my shop", {"a.txt": "a\n"}))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-api03-dummy")

    def warnings():
        return build_spec(repo, load_config(repo.root, {}), "Work.", repo.root).warnings

    before, objects = warnings(), repo.common_dir / "objects"
    assert not any("chown" in warning for warning in before)
    if os.geteuid() == 0:
        os.chown(objects, 1234, 5678)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    (warning,) = set(warnings()) - set(before)
    owner = objects.stat()
    assert warning.endswith(f"sudo chown -R --from=0 {owner.st_uid}:{owner.st_gid} '{repo.common_dir}'")


def test_a_file_that_is_on_disk_is_in_the_snapshot_whatever_the_index_says(tmp_path):
    repo = Repo(make_repo(tmp_path, {"a.txt": "a\n", "b.txt": "b\n"}))
    git(tmp_path, "rm", "-q", "--cached", "a.txt", "b.txt")
    git(tmp_path, "add", "--intent-to-add", "a.txt")
    assert snapshot(repo, repo.head(), find_uncommitted(repo, PathRules())) == repo.head()


def test_subjects_are_read_whatever_encoding_the_user_likes(tmp_path):
    repo = Repo(make_repo(tmp_path, {}))
    first, second = repo.head(), commit_files(tmp_path, {}, "Café")
    git(tmp_path, "config", "i18n.logOutputEncoding", "ISO-8859-1")
    assert repo.subjects(first, second) == ["Café"]


def test_the_demos_repository_needs_nothing_of_the_users(tmp_path, monkeypatch):
    write_files(tmp_path, {"config": "[commit]\ngpgsign=true\n[user]\nuseConfigOnly=true\n", "demo/a.py": ""})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    init_repo(tmp_path / "demo", "Begin")
    assert git(tmp_path / "demo", "log", "--format=%s", "--name-only", "main").split() == ["Begin", "a.py"]
