"""`merge` is stopped at each step that changes anything, by a `git` on PATH that counts them."""

import os
import shutil
from itertools import count

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.workspace.merge_files import merge_lock
from ralph_sandbox.workspace.repo import Repo
from tests.support.command import Command
from tests.support.journals import Journal
from tests.support.repos import commit_files, git, make_repo, user_state, write_files

GIT = """#!/bin/sh
case "${{GIT_INDEX_FILE:+spare}}: $*" in :*" update-"*|:*" read-tree "*|*" commit-tree "*)
    echo >> "$STEPS"
    if [ "$(wc -l < "$STEPS")" -eq "$STOP_AT" ]; then COMMAND=$(cat "$STEPS.pid"); eval "$STOP"; fi
esac
exec '{git}' "$@"
"""
DRAFTS = {"draft.md": "draft\n", "scrap.md": "scrap\n", "out/note": "outside\n"}
WORK = {"draft.md": "final\n", "scrap.md": None, "in/a": "new a\n", "in/z": "new z\n", "out/b": "new b\n"}
MERGED = {"draft.md": b"final\n", "in/a": b"new a\n", "in/z": b"new z\n", "in/mine": b"m\n", "mine": b"m\n"}


class Project:
    """A sparse index, a run that began from uncommitted files, a later commit and a staged file."""

    def __init__(self, folder):
        self.root, self.folder = make_repo(folder / "repo", {"in/a": "a\n", "out/b": "b\n"}), folder
        journal = Journal(self.root)
        git(self.root, "checkout", "-q", "--detach")
        journal.commit = commit_files(self.root, DRAFTS)
        journal.add(ev.Seeded(journal.commit, journal.base, journal.branch)).iterate(WORK)
        git(self.root, "checkout", "-q", "main")
        commit_files(self.root, {"mine": "m\n"})
        git(self.root, "sparse-checkout", "set", "--sparse-index", "in")
        write_files(self.root, {**DRAFTS, "in/mine": "m\n"})
        git(self.root, "add", "in/mine")
        self.before, self.ralph = self.state(), Command(self.root, folder)
        shutil.copytree(self.root, folder / "before")
        write_files(folder, {"bin/git": GIT.format(git=shutil.which("git"))})
        (folder / "bin/git").chmod(0o755)

    def state(self):
        files, _, refs, _ = user_state(self.root)
        return files, refs, git(self.root, "status", "-s"), list((self.root / ".git").rglob("*.lock"))

    def stopped_merges(self, stop):
        """Runs `stop` before the first step, then before the second of a new merge, and so on."""
        steps = self.folder / "steps"
        for step in count(1):
            shutil.rmtree(self.root)
            shutil.copytree(self.folder / "before", self.root)
            steps.write_text("")
            path = f"{self.folder}/bin:{os.environ['PATH']}"
            env = {"PATH": path, "STEPS": str(steps), "STOP_AT": str(step), "STOP": stop}
            started = self.ralph.start("merge", "--yes", env=env)
            steps.with_suffix(".pid").write_text(str(started.process.pid))
            done = started.wait()
            with merge_lock(Repo(self.root)):
                if steps.read_text().count("\n") < step:
                    assert step > 6, "too few steps were seen"
                    return
            yield done

    def is_merged(self):
        files, _, status, locks = self.state()
        outside = git(self.root, "show", "HEAD:out/b")
        return (files, status, locks, outside) == (MERGED, "A  in/mine", [], "new b")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.parametrize("name", ["INT", "KILL"])
@pytest.mark.sample("KILL")
def test_a_signal_to_the_command_leaves_all_or_nothing(project, name):
    for done in project.stopped_merges(f'kill -s {name} -- "-$COMMAND"'):
        assert project.is_merged() or project.state() == project.before
        if name == "INT":
            assert (done.code, project.is_merged()) in ((0, True), (130, False))


def test_a_killed_git_is_undone(project):
    for done in project.stopped_merges("kill -9 $$"):
        assert project.is_merged() if done.code == 0 else project.state() == project.before


def test_when_every_process_is_killed_the_next_merge_finishes(project):
    for _ in project.stopped_merges("kill -9 $COMMAND $PPID $$"):
        assert project.ralph("merge", "--yes").code == 0
        assert project.is_merged()


def test_files_that_git_had_half_written_are_finished_but_a_later_edit_is_kept(project):
    """As a power cut leaves it: one file removed, one cut short, and git's lock."""
    torn = "rm scrap.md in/a; printf fin > draft.md; touch .git/index.lock"
    stop = f'case "$*" in *read-tree*) {torn}; kill -9 $PPID $$; esac'
    done = next(done for done in project.stopped_merges(stop) if done.code)
    assert "Merge again" in done.stderr
    assert "remove it if none is running" in project.ralph("merge", "--yes").stderr
    (project.root / ".git/index.lock").unlink()
    write_files(project.root, {"in/a": "my edit\n"})
    assert "uncommitted edits to in/a" in project.ralph("merge", "--yes").stderr
    (project.root / "in/a").unlink()
    assert project.ralph("merge", "--yes").code == 0
    assert project.is_merged()
