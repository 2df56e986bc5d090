"""`run --parallel`: real lanes, the real agent and the merge queue, through the command line."""

import json
import random
import signal

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Bash, Hang, Say, Tokens, Tool, usage_limit
from ralph_sandbox.store.journal import Reader
from tests.support.repos import commit_files, git, make_repo
from tests.support.task_agent import TaskAgent, checklist, finish, hold
from tests.support.waiting import eventually

DOLLAR = Tokens(input=0, output=50_000)


@pytest.fixture
def project(ralph, tmp_path, engine):
    def make(files):
        ralph.repo = make_repo(tmp_path / "lanes", files)
        return ralph.repo

    yield make
    ralph.stop()
    for child in (child for run in ralph.runs for child in run.children()):
        engine.remove_containers(child.id)
        engine.remove_volumes(child.id)


def stories(**needs):
    rows = [{"id": name, "title": name, "passes": False, "dependsOn": list(of)} for name, of in needs.items()]
    return json.dumps({"userStories": rows}, indent=2)


def shown(ralph, path, commit=None):
    return git(ralph.repo, "show", f"{commit or ralph.run.state().branch}:{path}")


def landed(ralph):
    state = ralph.run.state()
    return [state.lanes.all[event.lane].task for event in ralph.events(ev.Landed)]


def branches(ralph):
    return git(ralph.repo, "for-each-ref", "--format=%(refname:short)", "refs/heads/ralph").split()


def leftovers(ralph, engine):
    return [name for name in engine.run_ids() if name.startswith(ralph.run.id)]


def test_a_graph_is_one_run_whose_tasks_begin_with_what_they_need(ralph, script, project, engine):
    project({"prd.json": stories(lone="", a="", b="a", c="ab")})
    agent = TaskAgent(c=lambda turn: finish("c", "cat a.txt b.txt > c.txt"))
    script(agent)
    done = ralph("run", "--parallel", 2, "--verify", "test -f prd.json", "--setup", "true", "--json")

    summary = done.json
    assert (summary["outcome"], summary["verified"], summary["iterations"]) == ("completed", True, 4), (
        done.stderr
    )
    assert [event.task for event in ralph.events(ev.LaneStarted)][:2] == ["a", "lone"]
    assert shown(ralph, "c.txt") == "a\nb"
    merges = [check for check in ralph.events(ev.Checked) if check.stage == "queue"]
    assert {check.seconds >= sum(each.seconds for each in check.commands) - 0.02 for check in merges} == {
        True
    }
    assert shown(ralph, "progress.txt") == "\n".join(f"## {name}\n---" for name in landed(ralph))
    assert all(story["passes"] for story in json.loads(shown(ralph, "prd.json"))["userStories"])
    assert sum(lane["cost_usd"] for lane in summary["lanes"]) == pytest.approx(summary["cost_usd"])
    assert (len(ralph.runs), branches(ralph), leftovers(ralph, engine)) == (1, [summary["branch"]], [])
    assert (summary["warnings"], summary["attention"], ralph.events(ev.Faulted)) == ([], [], [])

    assert "cat a.txt b.txt" in ralph("logs", "--full", "-i", landed(ralph).index("c") + 1).stdout
    assert "Lanes and the queue" in ralph.run.report.read_text()
    assert "Lane 4, `c`: landed as" in ralph("report", "--format", "md").stdout
    assert ralph("merge", "--yes").code == 0


def test_a_conflict_and_a_new_failure_go_back_and_the_branch_is_never_broken(
    ralph, script, project, tmp_path
):
    check = "! { test -f one && test -f two; }"
    driver = tmp_path / "driver-ran"
    project({"PRD.md": checklist("left", "right", "one", "two"), "shared": "old\n"})
    git(ralph.repo, "config", "merge.theirs.driver", f"touch {driver}")

    def clash(name):
        first = f"echo {name} > shared; echo '* merge=theirs' > .gitattributes"
        return lambda turn: finish(
            name, first if turn == 1 else "grep -c '^<<<<<<<' shared && echo both > shared"
        )

    def exclude(name):
        return lambda turn: finish(name, f"touch {name}" if turn == 1 else f"rm {name}; touch {name}.instead")

    agent = TaskAgent(left=clash("left"), right=clash("right"), one=exclude("one"), two=exclude("two"))
    script(agent)
    done = ralph("run", "--parallel", 4, "--verify", check, "--max-iterations", 20, "--json")

    assert (done.json["outcome"], sorted(agent.turns.values())) == ("completed", [1, 1, 2, 2]), done.stderr
    second = "".join(prompts[1] for prompts in agent.prompts.values() if prompts[1:])
    assert "conflict markers or one side's version: shared" in second
    assert f"This check passed before, and now fails: `{check}`" in second
    assert (shown(ralph, "shared"), driver.exists()) == ("both", False)
    for commit in git(ralph.repo, "rev-list", "--first-parent", done.json["branch"]).split():
        assert not {"one", "two"} <= set(git(ralph.repo, "ls-tree", "--name-only", commit).split())
        assert "<<<" not in shown(ralph, "shared", commit)


def test_a_test_that_landed_meanwhile_counts_and_a_task_that_keeps_breaking_it_is_parked(
    ralph, script, project
):
    report = """
    { echo '<testsuite><testcase name="always"><failure/></testcase>'
      test -f new && { echo '<testcase name="new">'; test -f bad && echo '<failure/>'; echo '</testcase>'; }
      echo '</testsuite>'; } > junit.xml; exit 1"""
    project({"prd.json": stories(new="", bad="", after=["bad"], free=["new"]), "check.sh": report})

    agent = TaskAgent(
        new=lambda turn: finish("new", "touch new"), bad=lambda turn: finish("bad", "touch bad")
    )
    hold(script(agent), bad=lambda: ralph.events(ev.LaneEnded))
    done = ralph("run", "--parallel", 2, "--verify", "sh check.sh", "--junit", "junit.xml", "--json")

    assert (done.json["outcome"], sorted(landed(ralph))) == ("blocked", ["free", "new"]), done.stderr
    assert "These tests passed before, and now fail: new" in ralph.events(ev.Returned)[0].reason
    kept = done.json["parked"]["bad"].rpartition(" ")[2]
    assert "bad" in git(ralph.repo, "ls-tree", "--name-only", kept).split()

    git(ralph.repo, "switch", "-q", kept)
    commit_files(ralph.repo, {"check.sh": report.replace("test -f bad", "false")})
    git(ralph.repo, "switch", "-q", "main")
    ralph("resume", "--max-iterations", 10)
    assert sorted(landed(ralph)) == ["after", "bad", "free", "new"]


def test_one_budget_serves_whichever_lane_needs_it_and_a_raised_one_goes_on(ralph, script, project):
    project({"PRD.md": checklist("greedy", "frugal")})

    spend = [Bash("date +%N >> log", usage=DOLLAR)] * 20
    model = script(TaskAgent(greedy=lambda turn: spend if turn == 1 else finish("greedy")))
    hold(model, frugal=lambda: ralph.run.state().spend.cost_usd >= 3)
    done = ralph("run", "--parallel", 2, "--max-cost", 4, "--json")

    lanes = {lane["task"]: lane for lane in done.json["lanes"]}
    assert (done.json["outcome"], lanes["greedy"]["iterations"]) == ("max_cost", 1), done.stderr
    assert 4 <= lanes["greedy"]["cost_usd"] <= done.json["cost_usd"] < 4.01
    assert len(model.requests) < 10
    assert ralph("resume", "--max-cost", 5, "--json").json["outcome"] == "completed"
    assert len(shown(ralph, "log").split()) >= 3


def test_a_plans_limit_and_the_hourly_pace_hold_for_every_lane(ralph, script, project):
    project({"PRD.md": checklist("first", "second", "third")})

    agent = TaskAgent(
        first=lambda turn: [usage_limit(7200)] * (turn == 1) or [Hang()],
        second=lambda turn: [Say("Not yet.")],
    )
    model = script(agent, variable="CLAUDE_CODE_OAUTH_TOKEN")
    hold(
        model,
        first=lambda: len(ralph.events(ev.IterationStarted)) > 1,
        second=lambda: ralph.events(ev.Waiting),
    )
    started = ralph.start("run", "--parallel", 2)
    eventually(lambda: ralph.run.started() and ralph.run.summary().status == "waiting")
    assert agent.turns == {"first": 1, "second": 1}
    ralph("cancel")
    assert started.wait().code == 130

    steps = {"first": [Bash("true"), Bash("sleep 600")], "second": [Bash("sleep 1")] * 3}
    model = hold(script(TaskAgent(steps.get)), second=lambda: len(ralph.events(ev.ModelCalled)) >= 2)
    ralph.start("run", "--parallel", 2, "--max-calls-per-hour", 3)
    eventually(lambda: len(ralph.runs) == 2)
    assert "calls for this hour" in ralph.until(ev.Waiting)[0].reason
    assert len(model.requests) == 3


def test_pause_steer_cancel_and_rollback(ralph, script, project, engine):
    project({"prd.json": stories(a="", b="", c="ab", d="c")})

    def slow(turn):
        return [Bash("touch half"), Say("Half done.")] if turn == 1 else finish("b")

    agent = TaskAgent(b=slow, d=lambda turn: [Bash("touch cut"), Hang()] if turn == 1 else finish("d"))
    model = hold(script(agent), b=lambda: ralph.events(ev.Requested))
    started = ralph.start("run", "--parallel", 2, "--max-iterations", 20)
    ralph.until(ev.Landed)
    ralph.until(ev.IterationStarted, 2)
    assert "2: working" in ralph("status").stdout
    ralph("pause")
    ralph.until(ev.Paused)
    assert (agent.turns, leftovers(ralph, engine)) == ({"a": 1, "b": 1}, [])
    ralph("steer", "Use tabs.")
    ralph("resume", "--detach")
    eventually(lambda: agent.turns["d"] and len(model.tool_results) == 5)
    assert ["Use tabs." in prompts[-1] for prompts in (agent.prompts["b"], agent.prompts["c"])] == [
        True,
        False,
    ]

    started.signal_group(signal.SIGKILL)
    eventually(lambda: not ralph.run.is_live())
    assert "a lane's volume may hold work" in ralph("clean").stdout
    assert ralph("rollback", "--to", 1, "--yes").code == 0
    assert "cut" in git(ralph.repo, "ls-tree", "--name-only", f"ralph/{ralph.run.id}-lane-4").split()
    assert ralph("resume", "--json").json["outcome"] == "completed"
    assert (agent.turns["a"], agent.turns["c"], shown(ralph, "c.txt")) == (1, 2, "c")
    assert (leftovers(ralph, engine), ralph.events(ev.Faulted)) == ([], [])


def test_a_lane_is_reviewed_and_the_final_claim_can_send_a_task_to_a_new_lane(ralph, script, project):
    project({"PRD.md": checklist("a", "b")})
    agent, reviews = TaskAgent(), []

    def pick(prompt, number):
        if "# What to judge" not in prompt:
            return agent(prompt, number)
        reviews.append(prompt)
        refuse = "all of the work is done" in prompt and agent.turns["a"] == 1
        findings = [{"task": 1, "problem": "It needs more."}] * refuse
        verdict = "reject" if refuse else "approve"
        return [Tool("StructuredOutput", {"verdict": verdict, "summary": "Read.", "findings": findings})]

    script(pick)
    done = ralph("run", "--parallel", 2, "--review", "--json")
    assert (done.json["outcome"], sorted(landed(ralph)), len(reviews)) == ("completed", ["a", "a", "b"], 5), (
        done.stderr
    )
    assert "It needs more." in agent.prompts["a"][1]
    assert done.json["review_cost_usd"] == pytest.approx(done.json["cost_usd"] * 5 / 11)


def test_markers_that_stay_never_land_and_protected_files_hold_in_a_lane(ralph, script, project):
    project({"PRD.md": checklist("left", "right"), "shared": "old\n", "locked": "mine\n"})

    def clash(name):
        return lambda turn: finish(name, f"echo {name} | tee shared > locked" if turn == 1 else "true")

    script(TaskAgent(left=clash("left"), right=clash("right")))
    summary = ralph("run", "--parallel", 2, "--protect", "locked", "--json").json
    assert (summary["outcome"], shown(ralph, "shared"), shown(ralph, "locked")) == (
        "blocked",
        *landed(ralph),
        "mine",
    )
    assert "refused by the queue 3 times" in summary["reason"]
    assert "restored" in [finding["kind"] for finding in summary["attention"]]


@pytest.mark.thorough
def test_a_conflict_in_a_manifest_is_set_up_again_and_notes_in_the_list_are_kept(ralph, script, project):
    project({"PRD.md": checklist("left", "right"), "needs": "old\n", ".gitignore": "installed"})

    def clash(name):
        note = f"echo 'Seen by {name}.' >> PRD.md; echo {name} > needs"
        return lambda turn: finish(name, note if turn == 1 else "echo both > needs")

    script(TaskAgent(left=clash("left"), right=clash("right")))
    setup = "! grep -q '<<<' needs && touch installed"
    done = ralph("run", "--parallel", 2, "--setup", setup, "--verify", "test -f installed", "--json")
    assert (done.json["outcome"], done.json["iterations"]) == ("completed", 3), done.stderr
    assert sorted(shown(ralph, "PRD.md").splitlines()[-2:]) == ["Seen by left.", "Seen by right."]


def test_tasks_that_are_all_blocked_by_one_cause_stop_the_run(ralph, script, project):
    project({"PRD.md": checklist(*"abcdefg")})
    agent = TaskAgent(lambda name: [Say("<blocked>postgres is unreachable</blocked>")])
    script(agent)
    assert "by one cause: postgres" in ralph("run", "--parallel", 2, "--json").json["reason"]
    assert len(agent.turns) <= 4


def test_after_a_kill_finished_work_lands_although_the_limit_is_reached(ralph, script, project):
    project({"PRD.md": checklist("a", "b")})
    script(TaskAgent())
    ralph.start("Merged", 1, False, "run", "--parallel", 2, "--max-iterations", 1, program=KILLER).wait()
    assert (ralph("resume", "--json").json["outcome"], landed(ralph)) == ("max_iterations", ["a"])


def test_task_picks_without_lanes(ralph, script, project):
    project({"PRD.md": checklist("a", "b", "c")})
    agent = TaskAgent(c=lambda turn: [Bash("touch c; sed -i '/] c/d' PRD.md"), Say("Done, and removed.")])
    script(agent)
    done = ralph("run", "--task", "c", "--task", "b", "--json")
    assert (done.json["outcome"], list(agent.turns), done.json["lanes"]) == ("completed", ["b", "c"], [])
    assert shown(ralph, "PRD.md").endswith("- [ ] a\n- [x] b\n- [x] c")


KILLER = """
import os, signal, sys
from ralph_sandbox.cli.main import main
from ralph_sandbox.store.journal import Writer

kind, count, after = sys.argv.pop(1), int(sys.argv.pop(1)), sys.argv.pop(1) == "True"
append = Writer.append

def deadly(self, event):
    global count
    is_it = type(event).__name__ == kind and not (count := count - 1)
    if after or not is_it:
        append(self, event)
    if is_it:
        os.kill(os.getpid(), signal.SIGKILL)

Writer.append = deadly
main()
"""
# Just before `Landed`, the branch has moved.
KILL_POINTS = (
    "LaneStarted",
    "IterationStarted",
    "ModelCalled",
    "Checkpointed",
    "LaneEnded",
    "Merged",
    "Landed",
)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.sample("0")
def test_after_kills_at_seeded_points_every_task_lands_once_and_nothing_is_lost(
    ralph, script, project, engine, docker_api, seed
):
    chance, names = random.Random(seed), [f"t{number}" for number in range(6)]
    project({"prd.json": stories(**{name: names[:1] if name > "t3" else [] for name in names})})
    model = script(TaskAgent(lambda name: finish(name, f"date +{name}-%N | tee -a {name}.txt")))
    points = [
        ("Landed", 1, seed % 2 == 1),
        *((chance.choice(KILL_POINTS[:-1]), 1, chance.random() < 0.5) for _ in range(4)),
    ]
    chance.shuffle(points)
    command = ["run", "--parallel", 3, "--verify", "true", "--max-iterations", 0]
    for point in points:
        assert ralph.start(*point, *command, program=KILLER).wait().code == -signal.SIGKILL
        eventually(
            lambda: not [c for c in docker_api.containers() if ralph.run.id in c["Names"][0]],
            "spending to stop",
        )
        command = ["resume"]

    done = ralph("resume", "--json")
    assert (done.json["outcome"], sorted(landed(ralph))) == ("completed", names), done.stderr
    subjects = git(ralph.repo, "log", "--first-parent", "--format=%s", f"main..{done.json['branch']}")
    assert sorted(subjects.splitlines()) == [f"Merge {name}" for name in names]
    written = {line for name in names for line in shown(ralph, f"{name}.txt").split()}
    assert {result.strip() for result in model.tool_results} <= written
    in_lanes = [e for child in ralph.run.children() if child.started() for e in Reader(child.journal).read()]
    assert len(ralph.events(ev.ModelCalled)) >= sum(isinstance(e, ev.ModelCalled) for e in in_lanes)
    assert (branches(ralph), leftovers(ralph, engine)) == ([done.json["branch"]], [])
