"""Hidden, included, protected and oversized files."""

import io
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.repos import commit_files, git, make_repo, write_files
from tests.support.sandboxes import eventually

LIMIT = 2 << 20


@pytest.fixture(scope="module")
def run(start, tmp_path_factory):
    files = {"a.txt": "a\n", "tests/test_a.py": "t\n", "tests/prd.json": "{}", "ralph.toml": "r\n"}
    root = make_repo(tmp_path_factory.mktemp("rules"), {**files, "secrets/old": "old\n"})
    (root / "secrets/old").unlink()
    commit_files(root, {"secrets/key": "tracked\n", ".gitignore": "*.local\nTODO.md\n.env\n"})
    write_files(root, {"secrets/key": "edited\n", "secrets/new": "x", ".env": "x", "TODO.md": "- [ ] a\n"})
    write_files(root, {"db.local": "given\n", "test.key": "given\n", "id_rsa": "x", ".env.example": "x"})
    return start(
        root,
        limit=LIMIT,
        hidden=("secrets/",),
        include=("*.local", "test.key", "secrets/new"),
        protect=("tests/",),
        always=("TODO.md", "tests/prd.json"),
    )


def test_hidden_ignored_and_secret_looking_files_never_enter(run):
    absent = ("secrets", ".env", "id_rsa")
    assert (
        run.agent(f"ls -d {' '.join(absent)} .env.example 2>/dev/null || true; git status -s")
        == ".env.example"
    )
    assert git(run.root, "diff", "--name-only", run.seed.head, run.seed.base).split() == [
        ".env.example",
        "TODO.md",
    ]
    assert "edited" not in run.agent("git cat-file --batch-all-objects --batch")


def test_the_user_is_told_what_stayed_out_and_what_history_holds(run):
    secrets, include, history = run.seed.warnings
    assert "secrets: id_rsa." in secrets
    assert include == "--include secrets/new matches no file in the workspace."
    assert history.endswith("secrets/key, secrets/old.")


def test_a_hidden_file_is_never_committed_as_deleted_or_changed(run):
    run.iterate("echo 1 > one.txt; git add -A; git commit -qm Honest")
    assert "Honest" in run.subjects()
    run.iterate("git rm -q --sparse secrets/key; git commit -qm Delete")
    point = run.iterate("mkdir secrets; echo mine | tee secrets/key secrets/NEW")
    assert ("path: secrets/NEW, secrets/key." in point.notes[0], point.stranded) == (True, False)
    assert "path: secrets." in run.iterate("rm -r secrets; echo file > secrets").notes[0]
    run.iterate("rm secrets")
    assert not any(path.startswith("secrets") for path in run.ever_touched())
    assert run.text("secrets/key") == "tracked"


def test_a_new_file_that_a_hiding_rule_matches_is_kept_and_stays_the_agents(run):
    point = run.iterate("mkdir secrets; echo 1 > secrets/mine.py; git add -A; git commit -qm Mine")
    assert (point.notes, run.subjects()[0]) == ((), "Mine")
    git(run.root, "worktree", "add", "-q", str(side := run.root.with_name("side")), run.branch)
    commit_files(side, {"secrets/later": "the user's\n"})
    git(run.root, "worktree", "remove", str(side))
    for lose_volumes in (False, True):
        run.crash()
        if lose_volumes:
            run.engine.remove_volumes(run.run_id)
        run.resume()
        run.iterate("echo 2 >> secrets/mine.py")
        assert run.agent("ls secrets") == "mine.py"
    assert run.text("secrets/mine.py") == "1\n2\n2"
    with run.workspace.clean_checkout() as mounts:
        check = run.shell(mounts)
        assert check("ls secrets") == "mine.py"
        check.container.remove()
    run.iterate("rm -r secrets")


def test_included_files_are_there_but_never_come_back(run):
    assert run.agent("cat db.local test.key") == "given\ngiven"
    run.iterate(
        "git add -f db.local test.key; git commit -qm Leak; git rm -q --cached db.local; git commit -qm Hide"
    )
    run.iterate("echo '!db.local' >> .gitignore")
    assert not {"db.local", "test.key"} & run.ever_touched()
    run.iterate("sed -i '$d' .gitignore")


def test_the_task_list_comes_back_though_ignored_or_protected(run):
    point = run.iterate("echo '- [x] a' > TODO.md; echo done > tests/prd.json")
    assert (run.text("TODO.md"), run.text("tests/prd.json"), point.restored) == ("- [x] a", "done", ())


@pytest.mark.parametrize(
    ("script", "restored"),
    [
        ("echo x > tests/test_a.py; git commit -qam Cheat", {"tests/test_a.py"}),
        ("rm tests/test_a.py; echo x > ralph.toml", {"tests/test_a.py", "ralph.toml"}),
        ("mkdir tests/d; touch tests/d/conftest.py RALPH.toml", {"tests/d/conftest.py", "RALPH.toml"}),
        ("echo '*' > tests/.gitignore; touch tests/conftest.py", {"tests/.gitignore", "tests/conftest.py"}),
        ("chmod +x tests/test_a.py; chmod 555 tests", {"tests/test_a.py"}),
        ("git update-index --skip-worktree ralph.toml; echo x > ralph.toml", {"ralph.toml"}),
        ("rm ralph.toml; mkdir ralph.toml; touch ralph.toml/x", {"ralph.toml", "ralph.toml/x"}),
    ],
)
def test_protected_paths_are_put_back_on_the_branch_and_in_the_workspace(run, script, restored):
    before = run.commit
    point = run.iterate(f"echo {before} > work.txt; {script}")
    assert set(point.restored) == restored
    assert git(run.root, "diff", "--name-only", before, point.commit) == "work.txt"
    assert run.agent("git status -s; cat tests/test_a.py ralph.toml; ls tests") == "t\nr\nprd.json\ntest_a.py"


def test_a_new_ignore_rule_does_not_hide_a_protected_file(run):
    run.iterate("printf 'conftest.py\\nhelp/\\nvendor/\\n' >> .gitignore")
    spared = "tests/by-the-users-rule.local tests/__pycache__/t.pyc vendor/tests/t.py"
    point = run.iterate(
        f"mkdir -p tests/help tests/__pycache__ vendor/tests; touch tests/conftest.py tests/help/x {spared}"
    )
    assert set(point.restored) == {"tests/conftest.py", "tests/help/x"}
    run.agent(f"test ! -e tests/conftest.py; rm {spared}")


def test_a_clean_checkout_has_the_checkpoint_and_the_users_included_files_only(run):
    run.iterate(
        "echo tampered > db.local; echo fake > result.local; mkdir -p node_modules; echo c > clean.txt"
    )
    with run.workspace.clean_checkout() as mounts:
        check = run.shell(mounts)
        seen = check(
            "cat clean.txt db.local; git status -s; ls -d result.local node_modules secrets 2>&- || true"
        )
        check("touch left-by-check")
        check.container.remove()
    assert seen == "c\ngiven"
    assert not run.engine.has_volume(run.run_id, "clean")
    run.agent("test ! -e left-by-check")


def test_an_oversized_file_or_nested_repository_is_stranded_and_can_be_rescued(run, tmp_path):
    point = run.iterate(
        f"head -c {LIMIT + 1} /dev/zero > big; echo s > small.txt; git add -A; git commit -qm Big\n"
        "git init -q nested; echo n > nested/n.txt"
    )
    run.workspace.begin_check()
    run.workspace.discard()
    assert point.stranded
    assert [note.partition(")")[2] for note in point.notes[1:]] == [": big.", ": nested/."]
    assert run.ever_touched() & {"big", "small.txt", "nested"} == {"small.txt"}
    subprocess.run(run.workspace.rescue_hint(), shell=True, cwd=tmp_path, check=True)
    with tarfile.open(fileobj=io.BytesIO(next(tmp_path.glob("*.tar")).read_bytes())) as archive:
        assert {"./big", "./nested/n.txt", "./nested/.git/HEAD"} <= set(archive.getnames())
    assert not run.iterate("rm -rf big nested/.git").stranded
    assert run.text("nested/n.txt") == "n"


def test_the_host_stops_reading_a_pack_past_the_limit(run):
    before = run.commit
    # Commit messages are no files, so only the host's own count stands in their way.
    point = run.iterate(
        f"for n in 1 2; do git checkout -qb b$n {before};"
        f" head -c {LIMIT * 3 // 4} /dev/urandom | base64 > /tmp/m\n"
        "git commit -q --allow-empty -F /tmp/m; done; echo w > waiting.txt"
    )
    assert (point.commit, point.stranded) == (before, True)
    assert "larger than 2 MB" in point.notes[0]
    assert not run.iterate().stranded
    assert run.text("waiting.txt") == "w"


def test_objects_that_fail_gits_checks_are_refused_until_the_agent_mends_them(run):
    before = run.commit
    point = run.iterate(
        r"printf '[submodule \"x\"]\npath = x\nurl = --upload-pack=x\n' | tr -d '\\' > .gitmodules;"
        r" touch ok.txt"
    )
    run.workspace.begin_check()
    run.agent("touch by-a-check.txt")
    run.workspace.discard()
    assert (point.commit, point.stranded) == (before, True)
    assert "gitmodulesUrl" in point.notes[0]
    point = run.iterate("rm .gitmodules; mkdir .GIT; touch .GIT/config")
    assert run.files() & {"ok.txt", ".GIT/config", "by-a-check.txt"} == {"ok.txt"}
    assert point.notes == ("Not in the checkpoint (refused by git): .GIT/config.",)
    run.iterate("rm -r .GIT")


def test_usage_follows_the_workspace_while_checkpoints_go_on(run):
    with ThreadPoolExecutor() as pool:
        grown = pool.submit(eventually, lambda: run.workspace.usage().used > 20 << 20)
        assert run.workspace.usage().used < 20 << 20
        for number in range(3):
            run.iterate(f"echo {number} > n.txt; head -c 8M /dev/urandom >> data.local")
        grown.result()
    assert run.text("n.txt") == "2"
    assert run.workspace.usage().free > 0


def test_with_only_every_other_change_is_put_back(start):
    run = start({"a.txt": "a\n", ".gitignore": "specs/\n"}, only=("/specs/**/*.md", "/prd.json"))
    point = run.iterate("mkdir specs; touch specs/one.md prd.json code.py; echo x > a.txt")
    assert set(point.restored) == {"a.txt", "code.py"}
    assert run.ever_touched() == {"specs/one.md", "prd.json"}
