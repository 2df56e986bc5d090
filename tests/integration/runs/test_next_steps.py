"""Each next step that a run prints is typed as it stands, and must do what it is there for."""

import shlex

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Bash, Fail, Hang, Say, Tokens, usage_limit
from tests.support.repos import git
from tests.support.waiting import eventually

DONE = [Bash("touch done"), Say("<promise>COMPLETE</promise>")]
WORK = [Bash("touch begun"), Say("Not yet.")]
COSTLY = [Bash("touch begun"), Say("Not yet.", usage=Tokens(input=300_000))]


def steps(ralph):
    """The steps that `status` prints, each as its arguments."""
    printed = ralph("status").stdout.partition("  Next ")[2].splitlines()
    assert [line.strip() for line in printed] == ralph("status", "--json").json["next_steps"]
    return [shlex.split(line)[1:] for line in printed]


def follow_to_the_end(ralph, script, verbs):
    """Types the steps of a stopped run, which must complete it."""
    script(DONE)
    found = steps(ralph)
    assert [step[0] for step in found] == verbs
    for step in found:
        done = ralph(*step)
        assert (done.code, bool(done.stdout)) == (0, True), (step, done.stdout, done.stderr)
    summary = ralph.run.summary()
    assert (summary.outcome, "done" in git(ralph.repo, "ls-tree", "--name-only", summary.branch)) == (
        "completed",
        True,
    )


@pytest.mark.parametrize(
    ("outcome", "flags", "conversations", "verbs"),
    [
        ("max_iterations", ["--max-iterations", 1], [WORK], "diff report resume"),
        ("max_cost", ["--max-cost", 0.5, "--max-iterations", 1], [COSTLY], "diff report resume"),
        ("max_tokens", ["--max-tokens", "100k"], [COSTLY], "diff report resume"),
        ("max_time", ["--max-time", "1h"], [[usage_limit(26 * 3600)]], "resume"),
        ("stalled", ["--max-stalls", 1], [[Say("Hmm.")]], "steer resume"),
        (
            "blocked",
            [],
            [[Bash("touch begun"), Say("<blocked>No database.</blocked>")]],
            "diff report steer resume",
        ),
        ("failed", [], [[Fail(401)]], "resume"),
    ],
    ids=lambda value: value if value in ev.Outcome.__args__ else "",
)
@pytest.mark.sample("max_cost")
def test_the_steps_of_a_run_that_stopped_short_lead_to_its_end(
    ralph, script, outcome, flags, conversations, verbs
):
    script(*conversations)
    assert ralph("run", "Work until done.", *flags, "--json").json["outcome"] == outcome
    follow_to_the_end(ralph, script, verbs.split())


@pytest.mark.thorough
def test_the_steps_of_a_live_run_and_then_of_a_cancelled_one(ralph, script):
    model = script([Bash("touch begun; sleep 3"), Say("Not yet.")], [Hang()])
    running = ralph.start("run", "Work until done.")
    eventually(lambda: model.requests, "a call")
    watch, cancel = (shlex.split(step)[1:] for step in ralph.run.summary().next_steps)
    ralph.run.request("pause")
    ralph.until(ev.Paused)
    assert steps(ralph)[-1] == ["resume", ralph.run.id]
    with ralph.terminal(*watch) as screen:
        screen.until("Paused")
    assert (ralph(*cancel).code, running.wait().code) == (0, 130)
    follow_to_the_end(ralph, script, ["diff", "report", "resume"])


@pytest.mark.thorough
def test_the_steps_of_a_completed_run_and_of_one_that_was_resumed_and_killed(ralph, script, repo):
    script(WORK, [Say("<promise>COMPLETE</promise>")])
    assert ralph("run", "Work until done.", "--verify", "true").code == 0
    model = script([Hang()])
    ralph("steer", "One more thing.")
    resumed = ralph.start(*steps(ralph)[-1])
    eventually(lambda: model.requests, "a call")
    resumed.process.kill()
    resumed.wait()
    assert not ralph.run.report.exists()
    assert "<title>Interrupted" in ralph("report", "--output", "-").stdout
    follow_to_the_end(ralph, script, ["diff", "report", "resume"])

    diff, report, merge = steps(ralph)
    assert "b/done" in ralph(*diff).stdout
    assert ralph(*report).stdout == f"{ralph.run.report}\n"
    with ralph.terminal(*merge) as screen:
        screen.until("Merge it into main")
        screen.type("y\n")
        screen.until("Merged run")
    assert (repo / "done").exists()


def test_a_rollback_of_a_killed_run_saves_its_last_files_with_no_key_and_its_steps_go_on(ralph, script, repo):
    model = script(WORK, [Bash("touch wrong"), Hang()])
    running = ralph.start("run", "Work until done.")
    eventually(lambda: len(model.requests) == 4, "the second iteration's last call")
    running.process.kill()
    running.wait()
    ralph.env = {}
    done = ralph("rollback", "--to", 1, "--yes")
    assert done.code == 0, done.stderr
    assert "wrong" in git(repo, "ls-tree", "--name-only", f"ralph/{ralph.run.id}-undone-1")
    follow_to_the_end(ralph, script, ["diff", "report", "resume"])
    assert git(repo, "ls-tree", "--name-only", f"ralph/{ralph.run.id}").split() == [
        "README.md",
        "begun",
        "done",
    ]
    assert ralph.run.state().spend.calls == len(ralph.events(ev.ModelCalled)) >= 5
