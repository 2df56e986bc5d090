import random
import time

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Bash, Hang, Say
from tests.support.command import eventually
from tests.support.daemon import private_daemon
from tests.support.repos import git

DONE = Say("<promise>COMPLETE</promise>")


def running(docker_api, run):
    return docker_api.containers(filters={"label": f"ralph-sandbox.run={run.id}"})


def files_on(repo, branch):
    return set(git(repo, "ls-tree", "--name-only", branch).split())


@pytest.mark.parametrize("kills", [7, 20])
@pytest.mark.sample("7")
def test_repeated_kills_stop_the_spending_lose_no_file_and_count_no_iteration_twice(
    ralph, repo, script, docker_api, kills
):
    def work(prompt, number):
        if "wrap up" in prompt:
            return [DONE]
        return [*(Bash(f"touch {number}-{step}; echo {number}-{step}") for step in range(2)), Say("More.")]

    model, chance = script(work), random.Random(4)
    command = ("run", "Work.", "--max-iterations", 0, "--verify", "true")
    for _ in range(kills):
        written = len(ralph.events(ev.Event)) if ralph.runs else 0
        started = ralph.start(*command)
        # Counting events, not seconds, spreads the kills over the loop's phases on a machine of any speed.
        ralph.until(ev.Event, written + chance.randint(1, 14))
        time.sleep(chance.uniform(0, 0.15))
        started.process.kill()
        killed_at = time.time()
        assert started.wait().code == -9
        eventually(lambda: not running(docker_api, ralph.run), "the containers to stop")
        assert all(request.time < killed_at + 5 for request in model.requests)
        assert ralph.run.summary().status == "interrupted"
        command = ("resume",)
    ralph.run.request("steer", "Please wrap up.")

    summary = ralph("resume", "--json").json

    assert summary["outcome"] == "completed"
    assert summary["branch"] == f"ralph/{summary['run_id']}"
    assert len(model.tool_results) > kills // 4
    assert {result.strip() for result in model.tool_results} <= files_on(repo, summary["branch"])
    counted, number = [], None
    for event in ralph.events(ev.IterationStarted | ev.IterationEnded):
        if isinstance(event, ev.IterationStarted):
            number = event.number
        elif event.ending == "finished":
            counted.append(number)
    assert counted == list(range(1, summary["iterations"] + 1))
    assert any(end.ending == "cut" for end in ralph.events(ev.IterationEnded))


def test_after_a_crash_with_a_torn_journal_clean_keeps_the_work_and_resume_recovers_it(
    ralph, repo, script, engine, docker_api
):
    model = script([Bash("touch cut.txt"), Hang()], [DONE])
    started = ralph.start("run", "Work.")
    eventually(lambda: model.tool_results)
    started.process.kill()
    started.wait()
    with ralph.run.journal.open("ab") as journal:
        journal.write(b'{"type":"iteration_ended","v":1,"at":17')

    assert "interrupted" in ralph("status").stdout
    assert "`resume` brings it in" in ralph("clean", "--older-than", "0s").stdout
    assert running(docker_api, ralph.run) == []
    summary = ralph("resume", "--json").json

    assert (summary["outcome"], summary["iterations"]) == ("completed", 1)
    assert "cut.txt" in files_on(repo, summary["branch"])
    engine.ensure_volume(summary["run_id"], "cache")
    ralph("clean", "--older-than", "0s", "--dry-run")
    assert summary["run_id"] in engine.run_ids()
    ralph("clean")
    assert summary["run_id"] not in engine.run_ids()
    assert len(ralph.runs) == 1
    ralph("clean", "--older-than", "0s")
    assert ralph.runs == []
    assert "cut.txt" in files_on(repo, summary["branch"])


def test_what_a_cut_check_wrote_is_not_taken_for_work(ralph, repo, script):
    script([Bash("touch work.txt"), DONE])
    spoil = (
        "test ! -f work.txt || { rm README.md; touch litter.txt; curl -sm 60 https://told.test; sleep 600; }"
    )
    started = ralph.start("run", "Work.", "--verify", spoil)
    ralph.until(ev.NetworkDecided)
    started.process.kill()
    started.wait()

    summary = ralph("resume", "--verify", "test -f work.txt", "--json").json

    assert (summary["verified"], summary["iterations"]) == (True, 1)
    assert files_on(repo, summary["branch"]) == {"README.md", "work.txt"}


def test_a_killed_gateway_is_replaced_and_the_budget_carries_over(ralph, repo, script, docker_api):
    model = script([Bash("touch before.txt"), Hang()], [Bash("true"), Bash("true"), DONE])
    started = ralph.start("run", "Work.", "--max-tokens", 300, "--json")
    eventually(lambda: len(model.requests) == 2)
    (gateway,) = [c for c in running(docker_api, ralph.run) if "ralph_sandbox.gateway" in c["Command"]]
    docker_api.kill(gateway)

    summary = started.wait().json

    assert (summary["outcome"], summary["iterations"], summary["tokens"]) == ("max_tokens", 1, 360)
    assert "gateway" in ralph.events(ev.Faulted)[0].cause
    assert "before.txt" in files_on(repo, summary["branch"])


def test_the_run_outlives_a_restart_of_the_engine(ralph, repo, script, images):
    model = script([Bash("touch before.txt"), Hang()], [Bash("touch after.txt"), DONE])
    with private_daemon(images) as daemon:
        started = ralph.start("run", "Work.", "--json", env=daemon.env)
        eventually(lambda: model.tool_results)
        daemon.stop()
        ralph.until(ev.Faulted)
        daemon.start()
        summary = started.wait().json
        assert daemon.engine().run_ids() == set()
    assert (summary["outcome"], summary["iterations"]) == ("completed", 1)
    assert {"before.txt", "after.txt"} <= files_on(repo, summary["branch"])


def test_the_watchdog_stops_a_run_before_the_disk_is_full_and_keeps_its_work(ralph, repo, script):
    fill = "touch kept.txt; mkdir node_modules; head -c 30M /dev/urandom > node_modules/blob; sleep 600"
    model = script([Bash(fill)])
    low = ralph("run", "Work.", "--min-free-space", "900TB", "--json")
    assert (low.code, "--min-free-space" in low.json["reason"], model.requests) == (1, True, [])

    full = ralph("resume", "--min-free-space", "1MB", "--max-workspace-size", "20MB", "--json")

    assert (full.code, "--max-workspace-size" in full.json["reason"]) == (1, True)
    assert "kept.txt" in files_on(repo, full.json["branch"])


def test_a_resource_limit_ends_one_iteration_with_its_cause_and_the_run_goes_on(ralph, script, tmp_path):
    policy = tmp_path / "small.toml"
    policy.write_text('[resources]\nmemory = "700MB"\nprocesses = 128\ntmp = "32MB"\n')
    hog = Bash("python3 -c 'x = [bytearray(b\"x\") * (50 << 20) for _ in range(100)]'; sleep 600")
    bomb = Bash("for i in $(seq 300); do sleep 600 & done; wait")
    # A few pages short of full, as when a write has failed and some small file has gone since.
    fill = Bash("head -c $(( ($(stat -f -c %a /tmp) - 8) * 4096 )) /dev/zero > /tmp/blob; sleep 600")
    script([hog], [bomb], [Bash("touch progress"), Say("Fine.")], [fill], [DONE])

    done = ralph("run", "Work.", "--policy", policy)

    assert done.code == 0, done.stdout
    causes = [end.message for end in ralph.events(ev.IterationEnded) if end.ending == "failed"]
    assert len(causes) == 3
    for cause, expected in zip(causes, ("out of memory", "process limit", "full /tmp"), strict=True):
        assert expected in cause


def test_endless_output_from_a_custom_agent_ends_one_iteration(ralph, tmp_path):
    config = tmp_path / "config" / "ralph-sandbox" / "config.toml"
    config.parent.mkdir(parents=True)
    command = "if [ -f flooded ]; then echo '<promise>COMPLETE</promise>'; else touch flooded; yes; fi"
    config.write_text(f'[agents.noisy]\ncommand = "{command}"\n')

    done = ralph(
        "run", "Work.", "--agent", "noisy", "--json", env={"XDG_CONFIG_HOME": str(config.parents[1])}
    )

    assert (done.code, done.json["iterations"]) == (0, 2), done.stderr[-2000:]
    assert "too much output" in ralph.events(ev.IterationEnded)[0].message
    assert "neither metered nor capped" in done.stderr
    assert ralph.run.journal.stat().st_size < 1 << 20
