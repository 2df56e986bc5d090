"""Whatever the agent does to the workspace or to its .git, the work comes back. One run serves all."""

import pytest

from tests.support.repos import git, user_state


@pytest.fixture(scope="module")
def shared(start):
    return start({"a.txt": "a\n", ".gitignore": "*.log\ndist/\n", "vendor/node_modules/kept.js": "1\n"})


@pytest.fixture
def run(shared):
    """Afterwards, no checkpoint is lost, nothing else of the user's has changed, and the .git is sound."""
    earlier, before = shared.commit, user_state(shared.root)
    yield shared
    git(shared.root, "merge-base", "--is-ancestor", earlier, shared.commit)
    assert user_state(shared.root) == before
    assert shared.agent("git status --short; git fsck --no-dangling; git rev-parse HEAD") == shared.commit


def test_no_change_gives_the_same_commit(run):
    before = run.commit
    point = run.iterate("touch a.txt; echo x > debug.log")
    assert (point.commit, point.notes, point.stranded) == (before, (), False)


def test_the_agents_commits_are_kept_as_they_are(run):
    mine = run.agent("echo 1 > own.txt; git add -A; git commit -qm 'My own'; git rev-parse HEAD")
    assert run.iterate().commit == mine
    run.iterate("echo 2 > own.txt; git commit -qam Second; git gc -q; echo 3 > own.txt")
    assert run.subjects()[:3] == ["Iteration", "Second", "My own"]
    assert run.text("own.txt") == "3"


def test_modes_links_deletions_and_odd_names_come_back(run):
    run.iterate("mkdir swap; touch swap/f old")
    run.iterate(
        r"rm -r old swap; ln -s /keeper swap; touch run.sh -- -x ':y' 'a*' $'two\nlines'; chmod +x run.sh"
    )
    assert {"-x", ":y", "a*", "two\nlines"} <= run.files()
    assert not {"old", "swap/f"} & run.files()
    assert (
        git(run.root, "ls-tree", "--format=%(objectmode)", run.commit, "run.sh", "swap") == "100755\n120000"
    )


def test_work_on_every_branch_comes_back(run):
    point = run.iterate(
        "git checkout -qb side; echo s > side.txt; git add -A; git commit -qm Side; git checkout -q -\n"
        "git checkout -qb feature/x; echo f > feature.txt; git add -A; git commit -qm Feature"
    )
    assert {"side.txt", "feature.txt"} <= run.files()
    assert {"Side", "Feature"} <= set(run.subjects())
    assert point.branch == run.seed.branch
    assert run.agent("git branch; cat side.txt") == "* feature/x\n  main\ns"


def test_starting_from_an_old_commit_does_not_undo_earlier_work(run):
    run.iterate("echo e > earlier.txt")
    run.iterate(f"git checkout -q --detach {run.seed.base}; echo l > later.txt")
    assert {"earlier.txt", "later.txt"} <= run.files()


def test_branching_from_main_or_committing_on_it_undoes_nothing(run):
    run.iterate("echo e > before-main.txt")
    run.iterate("git checkout -qb story main; echo s > story.txt; git add -A; git commit -qm Story")
    run.iterate("git checkout -q main; echo m > on-main.txt; git add -A; git commit -qm M; git checkout -q -")
    assert {"before-main.txt", "story.txt", "on-main.txt"} <= run.files()
    assert run.agent("git rev-parse main") == run.seed.head


def test_a_reset_undoes_files_but_not_history(run):
    mistake = run.iterate("echo m > mistake.txt").commit
    run.iterate("git reset -q --hard HEAD^")
    assert "mistake.txt" not in run.files()
    assert git(run.root, "rev-parse", f"{run.commit}^") == mistake


def test_a_worktrees_commits_come_back_and_its_copy_of_the_project_does_not(run):
    first = run.iterate(
        "git worktree add -q trees/one; cd trees/one; echo w > worked.txt; git add -A; git commit -qm W"
    )
    second = run.iterate("echo 2 > worked.txt; git add -A; git commit -qm Everything")
    assert {path for path in run.files() if "worked" in path} == {"worked.txt"}
    assert (first.stranded, second.stranded) == (True, True)
    assert not run.iterate("rm -r trees").stranded


def test_a_half_done_rebase_loses_no_commit(run):
    point = run.iterate(
        "git branch onto; echo one > a.txt; git commit -qam One; echo r > rest.txt; git add -A;"
        " git commit -qm Rest\n"
        "git checkout -q onto; echo two > a.txt; git commit -qam Two; git checkout -q -; ! git rebase onto"
    )
    assert {"One", "Two", "Rest"} <= set(run.subjects())
    assert run.text("rest.txt") == "r"
    assert any("rebase was left unfinished" in note for note in point.notes)


def test_a_stash_can_still_be_applied(run):
    point = run.iterate("echo stashed > a.txt; git stash -q")
    run.iterate(point.notes[0].rpartition(": ")[2])
    assert run.text("a.txt") == "stashed"


def test_a_stash_among_folded_commits_is_said_to_be_the_agents_alone(run):
    point = run.iterate(
        "mkdir node_modules; touch node_modules/x; git add -f node_modules; git commit -qm All;"
        " echo set aside > a.txt; git stash -q"
    )
    told, _, command = next(note for note in point.notes if "Stashed" in note).rpartition(": ")
    assert "only the agent can get them" in told
    assert command.split()[-1] not in git(run.root, "rev-list", "--all")
    run.iterate(f"{command}; rm -rf node_modules")
    assert run.text("a.txt") == "set aside"


@pytest.mark.parametrize(
    "damage",
    [
        "rm -rf .git",
        "rm -rf .git; git init -q; git add -A; git commit -qm Anew",
        "rm -rf .git; ln -s /keeper/git .git",
        "rm -rf .git; echo 'gitdir: /keeper/git' > .git",
        "rm -rf .git/objects .git/refs; ln -s /history/objects .git/objects; ln -s /keeper .git/refs",
        "echo junk > .git/HEAD; echo junk > .git/index; touch .git/index.lock",
        "git add -A; git commit -qm Lost; rm -rf .git/objects/??",
        "git add -A; git commit -qm Stuck; cd .git/objects/info; rm alternates; mkfifo alternates",
        "tree=$(git rev-parse HEAD^{tree}); echo $tree > .git/HEAD",
        "chmod 000 .git/refs .git",
    ],
)
def test_the_files_come_back_from_a_wrecked_git_directory(run, damage):
    mark = run.commit
    assert not run.iterate(f"echo {mark} > survivor.txt; {damage}").stranded
    assert run.text("survivor.txt") == mark


def test_nothing_in_the_agents_git_directory_is_run(run):
    run.iterate(
        "printf '#!/bin/sh\\ntouch /workspace/ran\\ncat\\n' > .git/evil; chmod +x .git/evil\n"
        "echo '*.txt filter=evil diff=evil' > .gitattributes; echo c > committed.txt; git add -A;"
        " git commit -qm C\n"
        "for hook in pre-commit post-commit reference-transaction post-index-change; do\n"
        "cp .git/evil .git/hooks/$hook; done\n"
        "for key in core.fsmonitor filter.evil.clean diff.evil.textconv uploadpack.packObjectsHook; do\n"
        "git config $key /workspace/.git/evil; done; echo /tmp > .git/commondir; echo h > hooked.txt"
    )
    assert {"committed.txt", "hooked.txt"} <= run.files()
    assert run.agent("test ! -e ran; ls .git/hooks; grep -c evil .git/config || true") == "0"


def test_the_agent_cannot_reach_the_keepers_repository_or_write_its_objects(run):
    assert run.agent("ls -A /keeper") == ""
    assert "Read-only file system" in run.agent("touch /history/objects/x || true")


def test_an_object_filed_under_a_false_name_gets_nowhere(run):
    point = run.iterate(
        "echo honest > forged.txt; git add -A; git commit -qm Forged\n"
        "place() { echo .git/objects/${1:0:2}/${1:2}; }\n"
        "cp -f $(place $(echo evil | git hash-object -w --stdin)) $(place $(git rev-parse HEAD:forged.txt))"
    )
    assert run.text("forged.txt") == "honest"
    assert "damaged" in point.notes[0]


@pytest.mark.thorough
def test_a_commit_that_describes_a_billion_paths_is_not_read(run):
    point = run.iterate(
        'entry="100644 blob $(git hash-object -w a.txt)"; name=$(printf %0200d 0);'
        " for depth in $(seq 9); do\n"
        'tree=$(for n in $(seq 10); do printf "$entry\\t$name$n\\n"; done | git mktree);'
        ' entry="040000 tree $tree"\n'
        "done; git branch bomb $(git commit-tree -p HEAD -m Bomb $tree); touch beside-bomb"
    )
    assert "beside-bomb" in run.files()
    assert "too large" in point.notes[0]


def test_fifos_and_unreadable_files_do_not_stop_a_checkpoint(run):
    run.iterate("touch was-a-file")
    run.iterate(
        "mkdir locked piped; echo l > locked/f; chmod 000 locked/f locked; echo p > piped/f\n"
        "rm was-a-file; mkfifo was-a-file piped/.gitignore"
    )
    assert (run.text("locked/f"), run.text("piped/f")) == ("l", "p")
    assert "was-a-file" not in run.files()


def test_dependency_folders_stay_out_even_if_the_agent_commits_them(run):
    point = run.iterate(
        "mkdir -p node_modules/x web/.venv src/__pycache__; python3 -m venv --without-pip env\n"
        "rm -f env/.gitignore; touch node_modules/x/i.js web/.venv/p src/__pycache__/m.pyc src/m.py\n"
        "touch vendor/node_modules/new.js; git add -f node_modules env; git commit -qm 'Add everything'"
    )
    touched = {
        path for path in run.ever_touched() if path.startswith(("node_", "web", "src", "env", "vendor"))
    }
    assert touched - {"vendor/node_modules/kept.js"} == {"src/m.py", "vendor/node_modules/new.js"}
    assert "* Add everything" in git(run.root, "log", "-1", "--format=%b", point.commit)
    run.agent("test -e node_modules/x/i.js")


def test_what_the_agent_tracks_or_untracks_on_purpose_stays_so(run):
    run.iterate("mkdir dist; touch dist/app.js dist/other.js; git add -f dist/app.js; git commit -qm Track")
    assert run.files() & {"dist/app.js", "dist/other.js"} == {"dist/app.js"}
    run.iterate("git rm -q --cached dist/app.js; git commit -qm Untrack")
    assert "dist/app.js" not in run.files()


def test_discard_undoes_a_check_but_keeps_what_is_ignored(run):
    before = run.iterate("echo kept > checked.txt").commit
    run.workspace.begin_check()
    run.agent(
        "echo x > checked.txt; rm .gitignore; git checkout -q .gitignore; rm a.txt;"
        " touch coverage.xml check.log"
    )
    run.workspace.discard()
    assert (
        run.agent("cat checked.txt; ls a.txt check.log; test ! -e coverage.xml") == "kept\na.txt\ncheck.log"
    )
    assert run.iterate().commit == before


def test_a_virtualenvs_own_ignore_rule_hides_no_source_at_the_root_or_once_it_is_gone(run):
    before, rules = run.files(), run.text(".gitignore")
    run.iterate(
        "for place in . gone; do python3 -m venv --without-pip $place; touch $place/app.py; done\n"
        "touch a.log; cd gone; rm -r bin lib* pyvenv.cfg"
    )
    assert (run.files() - before, run.text(".gitignore")) == ({"app.py", "gone/app.py"}, rules)
    run.iterate("rm -r bin lib lib64 pyvenv.cfg; mkdir bin; touch bin/activate")
    assert "bin/activate" in run.files()


def test_source_that_is_named_like_a_part_of_a_virtualenv_is_kept(run):
    before = run.files()
    source = {"bin/pip-sync.sh", "bin/activate.py", "bin/python3-wrapper", "lib/python2to3/fix.py"}
    run.iterate(f"python3 -m venv .; mkdir lib/python2to3; touch {' '.join(source)}")
    assert run.files() - before == source


def test_a_tree_that_git_cannot_read_is_stranded_and_a_check_can_still_run(run):
    point = run.iterate(
        "echo '* working-tree-encoding' > .gitattributes; touch -d tomorrow a.txt waiting.txt"
    )
    assert (point.stranded, "could not be committed" in point.notes[0]) == (True, True)
    run.workspace.begin_check()
    run.workspace.discard()
    run.iterate("rm .gitattributes")
    assert "waiting.txt" in run.files()


def test_a_path_past_the_limit_is_named_and_one_that_a_check_makes_is_removed(run):
    dig = "python3 -c \"import os; [(os.mkdir('d'), os.chdir('d')) for _ in range(2500)]; open('f', 'w')\""
    run.workspace.begin_check()
    run.agent(dig)
    run.workspace.discard()
    run.agent("test ! -e d")
    point = run.iterate(
        f"mkdir -p {'d/' * 1200}; touch {'d/' * 1200}f {'d/' * 100}f; git add -A; git commit -qm D"
    )
    assert point.stranded
    assert "(over 100 folders or 3000 bytes deep): d/d/" in point.notes[1]
    assert [path.count("/") for path in run.ever_touched() if path.startswith("d/")] == [100]
    assert not run.iterate("rm -r d").stranded


def test_write_follows_no_link(run):
    run.agent("ln -s /keeper/git tasks; ln -s /keeper/git/HEAD list.md")
    run.workspace.write("tasks/HEAD", b"one")
    run.workspace.write("list.md", b"two")
    run.iterate()
    assert (run.text("tasks/HEAD"), run.text("list.md")) == ("one", "two")


def test_a_checkpoint_brings_only_the_change(run):
    def stored():
        return sum(1 for path in (run.root / ".git/objects").rglob("*") if path.is_file())

    run.iterate("mkdir many; for n in $(seq 200); do echo $n > many/$n; done")
    before = stored()
    run.iterate("echo changed > many/7")
    assert stored() - before == 4  # the commit, two trees and the file
