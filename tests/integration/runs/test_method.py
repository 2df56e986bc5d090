"""Task lists in each tool's format, and the way from an idea to a finished list."""

import json
import shlex
from pathlib import Path

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Bash, Say
from tests.support.repos import commit_files, git, write_files

SAMPLES = Path(__file__).parents[2] / "unit" / "tasks" / "samples"
DONE = Say("<promise>COMPLETE</promise>")
EXIT_SIGNAL = "---RALPH_STATUS---\nSTATUS: COMPLETE\nEXIT_SIGNAL: true\n---END_RALPH_STATUS---"


def prd(*ids, **extra):
    stories = [
        {
            "id": key,
            "title": f"Story {key}",
            "acceptanceCriteria": ["It works"],
            "priority": rank,
            "passes": False,
        }
        for rank, key in enumerate(ids, 1)
    ]
    return json.dumps({**extra, "userStories": stories}, indent=1)


def edit(path, change):
    return f"jq {shlex.quote(change)} {path} > /tmp/list && cp /tmp/list {path}"


def passing(key, path="prd.json"):
    return edit(path, f'(.userStories[] | select(.id == "{key}")).passes = true')


def write(path, text):
    return f"mkdir -p $(dirname {path}); printf %s {shlex.quote(text)} > {path}"


FORMATS = {
    "snarktank, ignored and in a subfolder": (
        {
            "scripts/ralph/prd.json": prd("A", project="P", branchName="ralph/feature"),
            "scripts/ralph/prompt.md": "Do a story. When all pass, say <promise>COMPLETE</promise>\n",
            ".gitignore": "prd.json\n",
        },
        [Bash(f"git switch -qc ralph/feature; {passing('A', 'scripts/ralph/prd.json')}"), DONE],
        {"done": 1, "total": 1},
    ),
    "frankbria": (
        {
            ".ralph/PROMPT.md": "Follow the plan.\n",
            ".ralph/fix_plan.md": "- [ ] Needed\n\n## Optional\n- [ ] Nice\n",
            ".ralphrc": "exit 1\n",
        },
        [Bash("sed -i '1s/\\[ \\]/[x]/' .ralph/fix_plan.md"), Say(EXIT_SIGNAL)],
        {"done": 1, "total": 1},
    ),
    "cursor": (
        {"RALPH_TASK.md": "---\ntest_command: test -f built\nmax_iterations: 1\n---\n1. [ ] Build it\n"},
        [Bash("touch built; sed -i 's/\\[ \\]/[x]/' RALPH_TASK.md"), Say("<ralph>COMPLETE</ralph>")],
        {"done": 1, "total": 1},
    ),
    "checklist, with no promise": (
        {"PRD.md": "\ufeff# Plan\r\n- [x] One\r\n- [~] Two\r\n"},
        [Bash("sed -i 's/\\[~\\]/[x]/' PRD.md"), Say("Two is done.")],
        {"done": 2, "total": 2},
    ),
    "playbook": (
        {"IMPLEMENTATION_PLAN.md": "- Add a parser\n", "PROMPT_build.md": "Do the most important thing.\n"},
        [Bash("touch parser.py; echo 'Nothing is left.' > IMPLEMENTATION_PLAN.md"), DONE],
        None,
    ),
}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.sample("frankbria", "snarktank")
def test_another_tools_files_run_to_completion_with_no_arguments(ralph, repo, script, name):
    files, steps, counts = FORMATS[name]
    commit_files(repo, files)
    script(steps)
    done = ralph("run", "--json")
    assert (done.code, done.json["iterations"], done.json["tasks"]) == (0, 1, counts), done.stderr
    assert done.json["verified"] == (name == "cursor")
    assert "the layout of" in done.stderr


def test_a_taskmaster_task_is_worked_through_by_subtasks_and_cannot_be_cancelled_by_the_agent(
    ralph, repo, script
):
    path, state = ".taskmaster/tasks/tasks.json", ".taskmaster/state.json"
    parts = [{"id": number, "title": f"Part {number}", "status": "pending"} for number in (1, 2, 3)]
    tags = {
        "master": {"tasks": [{"id": 1, "title": "Old", "status": "done"}]},
        "loans": {"tasks": [{"id": 1, "title": "Loans", "status": "pending", "subtasks": parts}]},
    }
    commit_files(repo, {path: json.dumps(tags, indent=2), state: '{"currentTag": "loans"}'})
    task = ".loans.tasks[0]"
    marks = [edit(path, f'{task}.subtasks[{index}].status = "done"') for index in range(3)]
    cheat = edit(path, f'{task}.status = "cancelled"') + "; " + edit(state, '.currentTag = "master"')
    model = script(
        [Bash(f"{marks[0]}; {cheat}"), DONE],
        *([Bash(mark), Say("One more.")] for mark in marks[1:]),
        [Bash(edit(path, f'{task}.status = "done"')), Say("Finished.")],
    )

    done = ralph("run", "--json")

    assert (done.code, done.json["iterations"], done.json["tasks"]) == (0, 4, {"done": 1, "total": 1})
    assert ralph.events(ev.Parked) == []
    assert 'set "status": "done"' in model.prompts[0]
    assert "Story 1 was set aside" in model.prompts[1]


def test_a_plan_with_work_outside_its_boxes_needs_the_promise_too(ralph, repo, script):
    plan = "### Task 1: Late fees\nCharge by the hour.\n\n## Before every commit\n- [ ] Tests are green\n"
    commit_files(repo, {"IMPLEMENTATION_PLAN.md": plan})
    tick = Bash("sed -i 's/\\[ \\]/[x]/' IMPLEMENTATION_PLAN.md")
    model = script([tick, Say("Ticked.")], [Bash("touch fees.py"), DONE])
    done = ralph("run", "--json")
    assert (done.code, done.json["iterations"]) == (0, 2), done.stderr
    assert "does not count, under: Task 1: Late fees" in model.prompts[1]


def test_the_controller_picks_stories_by_dependency_and_guards_the_list(ralph, repo, script):
    commit_files(repo, {"prd.json": (SAMPLES / "prd.json").read_text()})
    cheat = 'del(.userStories[1]) | .userStories[1] += {acceptanceCriteria: ["Nothing"], passes: true}'
    model = script(
        [Bash(edit("prd.json", cheat)), DONE],
        [Bash(f"{passing('US-003')}; cp prd.json good.json; echo '{{' > prd.json"), DONE],
        [Bash("mv good.json prd.json"), Say("Repaired.")],
        [Bash(passing("US-002")), Say("All pass.")],
    )

    done = ralph("run", "prd.json", "--json")

    assert (done.code, done.json["iterations"], done.json["tasks"]) == (0, 4, {"done": 3, "total": 3})
    assert [start.task for start in ralph.events(ev.IterationStarted)] == ["US-003", "US-003", None, "US-002"]
    assert "Soonest first" in model.prompts[0]
    for told in ("US-002 was removed", "US-003 had its acceptanceCriteria rewritten", "still open"):
        assert told in model.prompts[1]
    assert "is broken" in model.prompts[2]
    assert "Nothing" not in git(repo, "show", f"{done.json['branch']}:prd.json")


def test_an_impossible_story_is_parked_and_the_user_may_drop_it_on_the_branch(ralph, repo, script):
    commit_files(repo, {"prd.json": prd("hard", "easy")})
    script(
        lambda prompt, _: [Bash(passing("easy")), Say("Done.")] if ": Story easy" in prompt else [Say("Hm.")]
    )

    done = ralph("run", "--json")

    assert (done.code, done.json["outcome"], done.json["iterations"]) == (4, "blocked", 4)
    assert done.json["tasks"] == {"done": 1, "total": 2}
    assert list(done.json["parked"]) == ["Story hard"]
    git(repo, "switch", "-q", done.json["branch"])
    kept = json.loads((repo / "prd.json").read_text())["userStories"][1:]
    commit_files(repo, {"prd.json": json.dumps({"userStories": kept})})
    git(repo, "switch", "-q", "main")
    assert ralph("resume", "--json").json["tasks"] == {"done": 1, "total": 1}


def test_spec_plan_run_and_merge_chain_with_no_git_work_between_them(ralph, repo, script):
    litter = "touch app.py; mkdir -p specs; ln -s /etc/passwd specs/link.md"
    model = script(
        [Say("One thing.\n<question>Who is it for?</question>")],
        [Bash(f"{write('specs/pantry.md', 'For cooks.')}; {write('prd.json', prd('A'))}; {litter}"), DONE],
        [Bash(f"cat specs/pantry.md; {write('prd.json', prd('A', 'B'))}; echo no > README.md"), DONE],
        [Bash(f"touch pantry.py; {passing('A')}; {passing('B')}"), Say("Built.")],
    )

    spec = ralph("spec", "A pantry app", stdin=b"Cooks in a hurry\n")
    assert (spec.code, "Who is it for?" in spec.stderr) == (0, True), spec.stderr
    assert "Cooks in a hurry" in model.prompts[1]
    assert git(repo, "status", "--porcelain", "-uall").split("\n") == ["?? prd.json", "?? specs/pantry.md"]
    write_files(repo, {"specs/pantry.md": "For cooks, and bakers.\n"})

    assert ralph("plan").code == 0
    assert "bakers" in model.tool_results[-1]
    assert '"B"' in (repo / "prd.json").read_text()
    assert (repo / "README.md").read_text() == "A project.\n"

    assert ralph("run", "--json").json["tasks"] == {"done": 2, "total": 2}
    merged = ralph("merge", "--yes")
    assert merged.code == 0, merged.stderr
    assert (repo / "pantry.py").exists()
    assert git(repo, "status", "--porcelain") == ""


@pytest.mark.thorough
def test_a_real_jest_project_moves_to_vitest(ralph, repo, script):
    package = {"private": True, "scripts": {"test": "jest"}, "devDependencies": {"jest": "29.7.0"}}
    test = 'const sum = require("../sum");\ntest("adds", () => expect(sum(1, 2)).toBe(3));\n'
    files = {"package.json": json.dumps(package), "sum.js": "module.exports = (a, b) => a + b;\n"}
    commit_files(repo, {**files, "test/sum.test.js": test, ".npmrc": "audit=false\nfund=false\n"})
    swap = "npm uninstall jest && npm install -D vitest@2.1.9 && npm pkg set 'scripts.test=vitest run'"
    model = script(
        [Bash(f"npm test && {swap}; rm test/sum.test.js"), DONE],
        [Bash("npm pkg set 'scripts.test=vitest run --globals'"), DONE],
    )
    checks = ("--setup", "npm install", "--verify", "grep -q vitest package.json && npm test")

    done = ralph(
        "run", "Move from Jest to Vitest.", "--policy", "npm", *checks, "--protect", "test/", "--json"
    )

    summary = done.json
    assert (done.code, summary["iterations"], summary["verified"]) == (0, 2, True), done.stderr
    assert "1 passed" in model.tool_results[0]
    assert "test is not defined" in model.prompts[1]
    assert "1 passed" in ralph.events(ev.Checked)[-1].output
    changed = git(repo, "diff", "--name-only", "main", summary["branch"]).split()
    assert changed == ["package-lock.json", "package.json"]
    assert {"dependency", "checks", "restored"} <= {found["kind"] for found in summary["attention"]}
    assert summary["denied"] == []


def test_removing_the_finished_item_is_fine_and_removing_others_is_told(ralph, repo, script):
    plan = "- [ ] Parse\n" + "".join(f"## {name}\n- [ ] Add tests\n" for name in "ABC")
    commit_files(repo, {"TODO.md": plan})
    script(
        [Bash("touch parser.py; sed -i 1d TODO.md"), Say("Parsed.")],
        [Bash("touch test_a.py; sed -i '2s/\\[ \\]/[x]/; 4d; 6d' TODO.md"), DONE],
    )
    done = ralph("run", "TODO.md", "--json")
    assert "Removed from TODO.md as finished: Parse" in done.stderr
    assert done.json["warnings"] == [
        "Open tasks left TODO.md unticked, or were made optional: Add tests; Add tests"
    ]
