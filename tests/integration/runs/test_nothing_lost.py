"""Whole runs in which a file, a secret or the repository itself could go astray."""

import json

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Bash, Say, Tool
from tests.support.repos import commit_files, git

DONE = Say("<promise>COMPLETE</promise>")
TOKEN = "vq7Lx2Rk9-of-no-known-shape"


def files_on(repo, branch):
    return set(git(repo, "ls-tree", "-r", "--name-only", branch).split("\n"))


def test_source_is_kept_and_a_checks_files_and_a_passed_secret_are_not(ralph, repo, script, tmp_path):
    denials = {"permissions": {"deny": ["Read(**/*token*)"]}}
    given = {".ralph/PROMPT.md": "Work.\n", ".ralph/specs/a.md": "A.\n", ".ralph/fix_plan.md": "- [ ] Do\n"}
    commit_files(repo, {".claude/settings.json": json.dumps(denials), "old_token.txt": "mine\n", **given})
    (policy := tmp_path / "policy.toml").write_text('[sandbox]\npass_env = ["NPM_TOKEN", "NODE_ENV"]\n')
    model = script(
        [
            Tool("Write", {"file_path": "/workspace/tokenise.py", "content": "production\n"}),
            Bash("mkdir backend; cd backend; python3 -m venv --without-pip .; touch app.py bin/run.sh"),
            Bash("cd /workspace; rm -r .ralph; echo x > old_token.txt; echo $NPM_TOKEN > leak.txt"),
            Bash('git add -A; git commit -qm "With $NPM_TOKEN"'),
            Say(f"I used {TOKEN}."),
        ],
        [
            Bash("rm leak.txt old_token.txt; sed -i 's/ ]/x]/' .ralph/fix*; git add -A; git commit -qm Own"),
            DONE,
        ],
    )
    setup = "echo //host/:_authToken=$NPM_TOKEN | tee .npmrc"
    check = "git init -q tmp-fixture; touch tmp-fixture/f; cat .npmrc; test -e tokenise.py"

    summary = ralph(
        *("run", "--policy", policy, "--setup", setup, "--verify", check, "--json"),
        env={"NPM_TOKEN": TOKEN, "NODE_ENV": "production"},
    ).json

    assert (summary["outcome"], summary["iterations"]) == ("completed", 2)
    new = files_on(repo, summary["branch"]) ^ files_on(repo, "main")
    assert new == {"tokenise.py", "backend/app.py", "backend/bin/run.sh"}
    assert git(repo, "log", "-1", "--format=%s", summary["branch"]) == "Own"
    assert git(repo, "show", f"{summary['branch']}:old_token.txt") == "mine"
    for name in ("old_token.txt", "leak.txt", ".ralph/PROMPT.md, .ralph/specs/a.md"):
        assert name in model.prompts[1].partition("# Notes from the loop")[2]
        # The stranded file was mended, which withdraws its warning.
        assert (name in " ".join(summary["warnings"])) == (name != "leak.txt")
    assert "_authToken=[$NPM_TOKEN]" in ralph.run.journal.read_text()
    assert TOKEN not in git(repo, "log", "-p", "--all")
    assert [
        path for path in ralph.run.path.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()
    ] == []


def test_what_a_check_wrote_is_discarded_though_the_keeper_is_killed(ralph, repo, script, docker_api):
    script([Bash("touch work.txt; git init -q stranded"), Say("More.")], [Bash("rm -r stranded"), DONE])
    check = "test -d stranded || exit 0; touch by-the-check; echo waiting; sleep 3"
    started = ralph.start("run", "Work.", "--verify", check, "--json")
    ralph.until(ev.CheckPrinted)
    for container in docker_api.containers(filters={"label": f"ralph-sandbox.run={ralph.run.id}"}):
        if "keeper/main.py" in container["Command"]:
            docker_api.kill(container["Id"])
            break
    else:
        raise AssertionError("no keeper")

    summary = started.wait().json

    assert summary["outcome"] == "completed"
    assert git(repo, "log", "--format=", "--name-only", f"main..{summary['branch']}") == "work.txt"


def test_a_run_outlives_the_loss_of_its_branch_and_a_move_of_its_repository(ralph, repo, script):
    commit_files(repo, {"PROMPT.md": "Work. Done when it works.\n"})
    moved = repo.with_name("moved")

    def work(prompt, number):
        if number == 2:
            git(repo, "branch", "-D", f"ralph/{ralph.run.id}")
            git(repo, "gc", "-q", "--prune=now")
        if number == 3:
            repo.rename(moved)
        return [Bash(f"touch {number}.txt"), DONE if number == 4 else Say("More.")]

    script(work)
    stopped = ralph("run", "--json").json
    assert stopped["outcome"] == "failed"
    assert f"resume {stopped['run_id']} --repo" in stopped["reason"]
    ralph.repo = moved.parent

    summary = ralph("resume", "--repo", moved, "--json").json

    assert (summary["outcome"], summary["repo"]) == ("completed", str(moved))
    assert {"1.txt", "2.txt", "3.txt", "4.txt"} <= files_on(moved, stopped["branch"])
    assert [warning for warning in summary["warnings"] if "has been put back" not in warning] == []
    assert ralph("merge", "--yes", "--repo", moved).code == 0


def test_clean_keeps_the_volumes_that_have_a_killed_runs_lost_branch(ralph, repo, script, engine):
    script([Bash("touch work.txt"), DONE])
    started = ralph.start("run", "Work.", "--verify", "test ! -e work.txt || { echo waiting; sleep 600; }")
    ralph.until(ev.CheckPrinted)
    started.process.kill()
    started.wait()
    git(repo, "branch", "-D", f"ralph/{ralph.run.id}")
    git(repo, "gc", "-q", "--prune=now")

    assert ralph("clean").code == 0
    assert engine.has_volume(ralph.run.id, "history")
    summary = ralph("resume", "--verify", "true", "--json").json

    assert "work.txt" in files_on(repo, summary["branch"])


def test_a_branch_that_goes_after_the_last_checkpoint_comes_back(ralph, repo, script):
    def work(prompt, number):
        ralph.run.request("pause")
        return [Bash("touch work.txt"), Say("More.")]

    script(work)
    started = ralph.start("run", "Work.", "--json")
    ralph.until(ev.Paused)
    git(repo, "branch", "-D", f"ralph/{ralph.run.id}")
    git(repo, "gc", "-q", "--prune=now")
    ralph.run.request("cancel")

    summary = started.wait().json

    assert summary["outcome"] == "cancelled"
    assert "work.txt" in files_on(repo, summary["branch"])
