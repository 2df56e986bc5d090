import json
import os
import signal

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Bash, Fail, Hang, Say
from tests.support.command import eventually, ever_longer
from tests.support.repos import git, write_files
from tests.support.stored import stored_text

DONE = Say("Finished.\n<promise>COMPLETE</promise>")


def test_a_run_changes_a_repo_on_its_own_branch_and_leaves_nothing_else(ralph, repo, script, engine):
    write_files(repo, {"draft.txt": "uncommitted\n"})
    before = git(repo, "status", "--porcelain"), git(repo, "rev-parse", "HEAD")
    model = script(
        [Bash("cat draft.txt > one.txt; touch ~/mark; git add -A; git commit -qm 'Add one'"), Say("Half.")],
        [Bash("ls ~/mark; echo two > two.txt; curl -sS https://denied.test/"), DONE],
    )

    done = ralph("run", "Write two files.", "--max-iterations=2", "--json")

    summary = done.json
    assert (done.code, summary["outcome"], summary["iterations"]) == (0, "completed", 2)
    assert summary["branch"] == f"ralph/{summary['run_id']}"
    assert summary["tasks"] is None
    assert summary["cost_usd"] == pytest.approx(4 * (100 * 4 + 20 * 20) / 1e6)
    assert [(host["host"], host["port"], host["count"]) for host in summary["denied"]] == [
        ("denied.test", 443, 1)
    ]
    assert git(repo, "show", f"{summary['branch']}:one.txt") == "uncommitted"
    assert git(repo, "show", f"{summary['branch']}:two.txt") == "two"
    assert "Add one" in git(repo, "log", "--format=%s", summary["branch"])
    assert (git(repo, "status", "--porcelain"), git(repo, "rev-parse", "HEAD")) == before
    assert "No such file" in model.tool_results[1], "the second iteration had the first one's HOME"
    assert model.prompts == ["Write two files."] * 2
    assert summary["run_id"] not in engine.run_ids()
    assert ralph("status", summary["run_id"], "--json").json == summary
    for shown in ("2 iterations, $25.00", "Iteration 2 of 2", "Half.", "--allow denied.test", "two.txt"):
        assert shown in done.stderr
    assert "the agent's word only" in done.stderr
    assert f"ralph-sandbox merge {summary['run_id']}" in done.stderr
    assert "\x1b" not in done.stderr
    assert done.stderr.endswith(ralph("logs").stdout)
    logged = [json.loads(line) for line in ralph.run.log.read_text().splitlines()]
    assert (logged[-1]["event"], logged[-1]["outcome"]) == ("ended", "completed")
    assert ralph.run.report.is_file()
    assert f"/{ralph.run.state().terms.versions['claude-code']} " in model.requests[0].headers["user-agent"]


def test_the_key_is_nowhere_that_a_run_writes_or_an_agent_can_read(ralph, script, engine, docker_api):
    canary = "sk-ant-api03-canary-5d1c7e"
    everything = "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; grep -rs canary ~ /tmp /run /workspace"
    model = script(
        [Bash(f"({everything}) | tr '\\0' '\\n' | grep -a 'sk-ant' | sort -u"), Hang()], key=canary
    )
    started = ralph.start("run", "Look around.", "--debug")
    eventually(lambda: model.tool_results)
    containers = docker_api.containers(all=True, filters={"label": f"ralph-sandbox.run={ralph.run.id}"})
    inspected = json.dumps([docker_api.inspect_container(container) for container in containers])
    started.process.terminate()
    done = started.wait()

    assert "placeholder" in model.tool_results[0]
    assert '"gateway"' in inspected or "-gateway" in inspected
    for text in (model.tool_results[0], inspected, done.stdout, done.stderr, stored_text(ralph.run)):
        assert canary not in text


def test_half_a_megabyte_on_standard_input_reaches_the_model_byte_for_byte(ralph, script):
    task = "Costs $5 $(id) `id` \"é\" '日本' \\n\n\n\t- " + "Read all of this. " * 28_000 + "The end."
    model = script([DONE])
    assert ralph("run", "-", stdin=task.encode()).code == 0
    assert model.prompts == [task]


def test_a_mention_is_not_a_claim_and_the_iteration_limit_ends_the_run(ralph, script):
    model = script([Bash("date +%N >> log"), Say("I will not print <promise>SHIPPED</promise> yet.")])
    done = ralph("run", "Work.", "--completion-promise", "SHIPPED", "--max-iterations", 2, "--json")
    assert (done.code, done.json["outcome"], done.json["iterations"]) == (3, "max_iterations", 2)
    assert model.prompts[1].startswith("Work.")
    assert "not a claim" in model.prompts[1]


def test_three_failed_iterations_in_a_row_end_the_run(ralph, script):
    script([Fail(400, "This request is wrong.")])
    done = ralph("run", "Work.", "--json")
    assert (done.code, done.json["outcome"], done.json["iterations"]) == (1, "failed", 3)
    assert "This request is wrong." in done.json["reason"]


def test_a_rejected_key_ends_the_run_at_once(ralph, script):
    model = script([DONE])
    done = ralph("run", "Work.", "--json", env={"ANTHROPIC_API_KEY": "sk-ant-wrong"})
    assert (done.code, done.json["outcome"], done.json["cost_usd"]) == (1, "failed", 0)
    assert "rejected the key" in done.json["reason"]
    assert len(ralph.events(ev.IterationStarted)) == 1
    assert len(model.requests) == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_the_work_and_removes_everything_else(ralph, repo, script, engine, number):
    model = script([Bash("echo kept > work.txt"), Hang()])
    started = ralph.start("run", "Work.", "--json")
    eventually(lambda: model.tool_results)
    started.signal_group(number)
    done = started.wait()
    assert (done.code, done.json["outcome"]) == (130, "cancelled")
    assert git(repo, "show", f"{done.json['branch']}:work.txt") == "kept"
    assert done.json["run_id"] not in engine.run_ids()


@pytest.mark.parametrize(
    ("flag", "cause", "outcome"),
    [
        ("--iteration-timeout", "its limit", "max_iterations"),
        ("--idle-timeout", "idle", "max_iterations"),
        ("--max-time", "time is up", "max_time"),
    ],
)
def test_a_time_limit_ends_the_iteration_and_keeps_its_work(ralph, repo, script, flag, cause, outcome):
    model = script([Bash("echo kept > work.txt"), Hang()])
    for seconds in ever_longer(8 if flag == "--max-time" else 4):
        done = ralph("run", "Work.", flag, f"{seconds}s", "--max-iterations", 1, "--json")
        if model.tool_results:
            break
    assert (done.code, done.json["outcome"]) == (3, outcome)
    assert cause in ralph.events(ev.IterationEnded)[0].message
    assert git(repo, "show", f"{done.json['branch']}:work.txt") == "kept"


def test_an_agent_that_stays_alive_after_its_result_is_removed_and_its_claim_counts(ralph, repo, script):
    hook = {"type": "command", "command": "touch lingered; sleep 50; touch outstayed", "timeout": 600}
    write_files(repo, {".claude/settings.json": json.dumps({"hooks": {"SessionEnd": [{"hooks": [hook]}]}})})
    script([DONE])
    summary = ralph("run", "Work.", "--repo-hooks", "--json").json
    assert summary["outcome"] == "completed"
    assert git(repo, "diff", "--name-only", summary["base"], summary["branch"]) == "lingered"


def test_in_place_the_work_is_in_the_working_tree_too(ralph, repo, script):
    script([Bash("echo here > new.txt"), DONE])
    done = ralph("run", "Work.", "--in-place", "--json")
    assert done.code == 0, done.stderr
    assert (repo / "new.txt").read_text() == "here\n"
    assert (repo / "new.txt").stat().st_uid == repo.stat().st_uid
    assert git(repo, "show", f"{done.json['branch']}:new.txt") == "here"
    assert any("--in-place" in warning for warning in done.json["warnings"])


def test_the_demo_ignores_a_key_and_needs_no_loopback_in_common_with_the_engine(ralph, script, tmp_path):
    model = script([DONE])
    own_network = ("unshare", "--net", *(("--map-current-user",) if os.geteuid() else ()))
    done = ralph("demo", "--json", env={"TMPDIR": str(tmp_path)}, under=own_network)
    summary = done.json
    assert (done.code, summary["verified"], summary["tasks"]) == (0, True, {"done": 3, "total": 3})
    assert len(summary["denied"]) == 1
    assert "scripted" in done.stderr
    assert "Protected, and put back: test_textstats.py" in done.stderr
    assert (done.stderr.count("That claim is refused"), summary["iterations"]) == (1, 4)
    assert model.requests == []
