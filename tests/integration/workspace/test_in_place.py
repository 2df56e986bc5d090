"""The user's own tree as the workspace."""

import os

import pytest

from ralph_sandbox.workspace.merge import plan_merge
from ralph_sandbox.workspace.repo import Repo
from tests.support import repos
from tests.support.repos import git, make_repo, user_state, write_files

HIDDEN = {"config/deep/key.txt": "tracked secret\n", "vault/a": "secret\n"}


@pytest.fixture(scope="module")
def run(start, tmp_path_factory):
    files = {"a.txt": "a\n", "tests/t.py": "t\n", "local.cfg": "shared\n", ".gitignore": "*.log\n", **HIDDEN}
    root = make_repo(tmp_path_factory.mktemp("in place"), {**files, ".gitattributes": "*.enc filter=crypt\n"})
    git(root, "config", "filter.crypt.clean", "tr a-z A-Z")
    write_files(root, {"data.enc": "plain\n"})
    git(root, "add", "data.enc")
    git(root, "commit", "-qm", "Encrypted")
    git(root, "update-index", "--skip-worktree", "local.cfg")
    write_files(
        root, {"local.cfg": "mine\n", "id_rsa": "secret\n", "debug.log": "seen\n", "draft.txt": "d\n"}
    )
    (root / "linked").symlink_to("debug.log")
    with pytest.MonkeyPatch.context() as patch:
        if os.getuid() == 0:
            for path in (root, *root.rglob("*")):
                os.lchown(path, 4321, 4321)
            (root.parent / "gitconfig").write_text("[safe]\ndirectory = *\n")
            patch.setenv("GIT_CONFIG_GLOBAL", str(root.parent / "gitconfig"))
            patch.setitem(repos.ENV, "GIT_CONFIG_GLOBAL", str(root.parent / "gitconfig"))
        yield start(root, in_place=True, hidden=("key.txt", "vault/"), protect=("tests/",))


def test_new_files_are_the_users_at_once_and_only_the_work_is_committed(run):
    _, *before = user_state(run.root)
    assert (
        run.agent("git status -s; cat debug.log; echo n > new.txt; git add -A; git commit -qm Mine") == "seen"
    )
    assert (run.root / "new.txt").stat().st_uid == run.root.stat().st_uid
    run.iterate()
    assert (run.subjects(), run.ever_touched()) == (["Mine"], {"new.txt"})
    assert list(user_state(run.root)[1:]) == before


def test_the_real_git_directory_is_out_of_reach(run):
    config = (run.root / ".git/config").read_text()
    run.agent("test -z $(git config filter.crypt.clean); git config core.fsmonitor evil; touch .git/planted")
    assert "busy" in run.agent("mv .git elsewhere || true")
    run.iterate("rm -rf .git 2>&- || true; echo s > survivor.txt")
    assert run.text("survivor.txt") == "s"
    assert (run.root / ".git/config").read_text() == config
    assert not (run.root / ".git/planted").exists()


def test_hidden_and_secret_looking_files_are_covered_and_cannot_be_moved(run):
    assert run.agent("cat config/deep/key.txt id_rsa; ls vault") == ""
    run.iterate(
        "for path in config config/deep config/deep/key.txt vault id_rsa; do\n"
        "mv $path moved 2>&- || true; rm -rf $path 2>&- || true; done; echo x 2>&- > id_rsa || true"
    )
    assert run.agent("grep -r secret moved || true; rm -rf moved") == ""
    run.iterate()
    assert {path: (run.root / path).read_text() for path in HIDDEN} == HIDDEN
    assert (run.root / "id_rsa").read_text() == "secret\n"
    assert not {*HIDDEN, "id_rsa"} & run.ever_touched()


def test_an_edit_that_is_put_back_can_be_had_again(run):
    point = run.iterate("echo mine > tests/t.py")
    assert (point.restored, (run.root / "tests/t.py").read_text()) == (("tests/t.py",), "t\n")
    assert git(run.root, "show", f"{point.notes[0].split()[-1].rstrip('.')}:tests/t.py") == "mine"


def test_no_edit_made_during_a_check_is_lost(run):
    run.iterate()
    run.agent("echo note > users-note.txt")
    for edit in ("first", "second"):
        run.workspace.begin_check()
        write_files(run.root, {"a.txt": edit, "tests/t.py": edit})
        run.workspace.discard()
    wanted = {"a.txt": "second", "users-note.txt": "note\n", "tests/t.py": "t\n"}
    wanted |= {"tests/t.py.edited-1": "first", "tests/t.py.edited-2": "second"}
    assert {path: (run.root / path).read_text() for path in wanted} == wanted
    run.agent("rm users-note.txt tests/t.py.edited-?")


def test_a_resumed_run_takes_the_tree_as_it_is_and_then_merges(run):
    run.iterate("echo fixture > fixture.pem; mkdir -p own/vault; echo 1 > own/vault/a")
    run.crash()
    run.engine.remove_volumes(run.run_id)
    run.resume()
    run.iterate("echo more >> fixture.pem; echo b > a.txt; echo 2 >> own/vault/a")
    assert run.text("own/vault/a") == "1\n2"
    assert run.text("fixture.pem") == "fixture\nmore"
    seed = {"base": run.seed.base, "head": run.seed.head}
    plan_merge(Repo(run.root), **seed, commit=run.commit, squash=False, message="Merge").apply()
    assert git(run.root, "status", "--short") == "?? id_rsa"
    assert git(run.root, "rev-parse", "HEAD") == run.commit


def test_a_tree_works_whoever_owns_it_and_root_is_warned(start):
    run = start({"a.txt": "a\n"}, in_place=True)
    run.iterate("echo b > b.txt")
    assert (run.text("b.txt"), (run.root / "b.txt").stat().st_uid) == ("b", os.getuid())
    assert any("belongs to root" in warning for warning in run.seed.warnings) == (os.getuid() == 0)
