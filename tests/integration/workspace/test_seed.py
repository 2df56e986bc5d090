"""Repositories as people have them."""

import pytest

from tests.support.repos import commit_files, git, make_repo, user_state, write_files


def test_a_dirty_tree_is_the_start_and_stays_as_it_was(start, tmp_path):
    files = {"a.txt": "a\n", "gone.txt": "x\n", "staged.txt": "1\n", ".gitignore": "*.log\n"}
    root = make_repo(tmp_path / "my project é", files)
    git(root, "tag", "-a", "v1.0", "-m", "Release")
    for name, value in {
        "commit.gpgsign": "true",
        "gpg.program": "false",
        "user.useConfigOnly": "true",
    }.items():
        git(root, "config", name, value)
    write_files(root, {"a.txt": "edited\n", "staged.txt": "2\n", "new dir/ü.txt": "n\n", "debug.log": "x"})
    write_files(root, {".git/info/exclude": "*.mine\n", "notes.mine": "x", "node_modules/x/i.js": "x"})
    git(root, "add", "staged.txt")
    (root / "gone.txt").unlink()
    before = user_state(root)

    run = start(root)

    assert run.agent("cat a.txt staged.txt 'new dir/ü.txt'; ls; git status --short") == (
        "edited\n2\nn\na.txt\nnew dir\nstaged.txt"
    )
    assert run.agent("git describe --abbrev=0; git branch --show-current") == f"v1.0\n{run.branch}"
    assert git(root, "rev-parse", f"{run.seed.base}^") == run.seed.head
    run.iterate("echo work > b.txt; echo x > agent.mine; git tag v9; git branch extra")
    assert run.files() == {".gitignore", "a.txt", "b.txt", "new dir/ü.txt", "staged.txt"}
    assert user_state(root) == before
    assert git(root, "for-each-ref", "--format=%(refname:short)", "refs/heads/ralph") == f"ralph/{run.run_id}"


def test_main_can_be_compared_with_and_is_not_taken_for_the_agents_work(start, tmp_path):
    root = make_repo(tmp_path / "repo", {"a.txt": "a\n"})
    git(root, "update-ref", "refs/remotes/origin/main", "HEAD")
    git(root, "checkout", "-qb", "develop")
    elsewhere = commit_files(root, {"elsewhere.txt": "e\n"})
    git(root, "checkout", "-qb", "topic", "main")
    commit_files(root, {"mistake.txt": "m\n"})

    run = start(root)

    assert run.agent("git branch -a --format='%(refname:short)'").split() == [
        "main",
        run.branch,
        "topic",
        "origin/main",
    ]
    assert run.agent(f"! git cat-file -e {elsewhere}; git diff --name-only origin/main") == "mistake.txt"
    assert run.iterate("git reset -q --hard main").notes == ()
    assert run.files() == {"a.txt"}


def linked_worktree(origin, target):
    git(origin, "worktree", "add", "-q", "--detach", str(target))


def shallow_clone(origin, target):
    git(origin, "clone", "-q", "--depth=1", f"file://{origin}", str(target))


def partial_clone(origin, target):
    git(origin, "config", "uploadpack.allowFilter", "true")
    git(origin, "clone", "-q", "--filter=blob:none", f"file://{origin}", str(target))
    git(target, "remote", "set-url", "origin", str(target / "nowhere"))


def no_commit(_, target):
    make_repo(target, {"a.txt": "2\n"}, commit=False)


def sha256(origin, target):
    git(origin, "init", "-q", "--object-format=sha256", str(target))
    commit_files(target, {"a.txt": "2\n"})


@pytest.mark.parametrize("make", [linked_worktree, shallow_clone, partial_clone, no_commit, sha256])
def test_work_comes_back_to_every_kind_of_repository(start, tmp_path, make):
    origin, root = make_repo(tmp_path / "origin", {"a.txt": "1\n"}), tmp_path / "repo"
    commit_files(origin, {"a.txt": "2\n"})
    make(origin, root)
    before = user_state(root)

    run = start(root)
    run.iterate("git log >/dev/null; echo 3 >> a.txt; git commit -qam Mine; echo b > b.txt")

    assert (run.text("a.txt"), run.text("b.txt"), run.subjects()) == ("2\n3", "b", ["Iteration", "Mine"])
    assert user_state(root) == before
    git(root, "fsck", "--no-dangling")


def test_submodules_come_from_the_hosts_copies_and_edits_to_them_are_stranded(start, tmp_path):
    inner, library = (
        make_repo(tmp_path / "inner", {"i.txt": "i\n"}),
        make_repo(tmp_path / "lib", {"l.txt": "l\n"}),
    )
    root = make_repo(tmp_path / "repo", {"a.txt": "a\n"})
    local = ("-c", "protocol.file.allow=always", "submodule")
    for parent, module, path in ((library, inner, "inner"), (root, library, "lib"), (root, inner, "absent")):
        git(parent, *local, "add", "-q", str(module), path)
        commit_files(parent, {})
    git(root, *local, "update", "-q", "--init", "--recursive")
    git(root, "submodule", "deinit", "-q", "absent")

    run = start(root)

    assert ["absent is empty" in warning for warning in run.seed.warnings] == [True]
    assert (
        run.agent("git submodule -q update --init lib; cat lib/l.txt lib/inner/i.txt; git status -s")
        == "l\ni"
    )
    run.workspace.begin_check()
    run.agent("echo built | tee lib/l.txt lib/out.o lib/inner/out.o absent/out.o")
    run.workspace.discard()
    assert not run.iterate("echo b > b.txt").stranded
    point = run.iterate(
        "cd lib; echo edit > l.txt; git commit -qam Inside; cd ..; echo c > c.txt; git add -A;"
        " git commit -qm Bump\n"
        "git -C lib config core.fsmonitor 'touch /workspace/ran';"
        " git -C lib/inner config core.fsmonitor 'touch /workspace/ran'"
    )
    assert point.stranded
    assert "(edits inside submodules): lib." in point.notes[-1]
    assert run.ever_touched() == {"b.txt", "c.txt"}
    run.agent("test ! -e ran")
    with run.workspace.clean_checkout() as mounts:
        assert run.shell(mounts)("cat lib/l.txt lib/inner/i.txt") == "l\ni"


def test_lfs_files_come_from_the_hosts_store_and_go_back_to_it(start, tmp_path):
    root = make_repo(tmp_path / "repo", {})
    git(root, "lfs", "install", "--local", "--skip-repo")
    commit_files(root, {".gitattributes": "*.bin filter=lfs -text\n", "a.bin": "big\n", "lost.bin": "lost\n"})
    oid = git(root, "lfs", "ls-files", "-l", "-I", "lost.bin").split()[0]
    pointer = git(root, "show", "HEAD:lost.bin") + "\n"
    write_files(root, {"lost.bin": pointer})
    git(root, "add", "lost.bin")
    (root / ".git/lfs/objects" / oid[:2] / oid[2:4] / oid).unlink()

    run = start(root)

    assert ["1 LFS file(s)" in warning for warning in run.seed.warnings] == [True]
    assert run.agent("rm a.bin; git checkout -q a.bin; cat a.bin lost.bin") == f"big\n{pointer.strip()}"
    run.iterate("echo first > b.bin; git add b.bin; git commit -qm First; echo second > b.bin")
    assert run.text("b.bin").startswith("version https://git-lfs")
    for commit, content in ((f"{run.commit}^", "first"), (run.commit, "second")):
        assert git(root, "cat-file", "--filters", f"{commit}:b.bin") == content
    with run.workspace.clean_checkout() as mounts:
        assert run.shell(mounts)("cat a.bin b.bin") == "big\nsecond"
