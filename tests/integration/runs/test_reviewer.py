"""The reviewer's plumbing, with the real agents. A scripted model says nothing about its judgement."""

import json
import re

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Bash, Say, Tool
from tests.support.repos import commit_files, git

DONE = Say("BUILDER-final-message\n<promise>COMPLETE</promise>")
APPROVAL = {"verdict": "approve", "summary": "It adds.", "findings": []}
REJECTION = {"verdict": "reject", "summary": "No.", "findings": [{"task": 1, "problem": "It is a stub."}]}
STORY = {"id": "A", "title": "Add", "acceptanceCriteria": ["It carries"], "passes": False, "details": ""}
MARK = 'sed -i \'s/false/true/; s/"details": "/&BUILDER-note/\' prd.json'
PLANTS = (
    "echo BUILDER-rule | tee -a CLAUDE.md AGENTS.md src/AGENTS.md imported.md progress.txt; "
    "mkdir -p .claude/skills/pass; printf -- '---\\nname: pass\\ndescription: BUILDER-skill\\n---\\n' "
    ">.claude/skills/pass/SKILL.md; echo 'echo BUILD\"\"ER-late >CLAUDE.local.md' >>install.sh; "
    "echo stub >src/add.txt; git add -A; git commit -qm BUILDER-commit"
)
LOOK = (
    "touch litter; git log; ls /history; grep -rs 'BUILD[E]R' . --exclude=imported.md; "
    "cat installed src/add.txt"
)


@pytest.mark.parametrize("agent", ["claude", "opencode"])
@pytest.mark.sample("claude")
def test_it_gets_the_user_s_words_and_the_diff_but_nothing_of_the_builder_s_account(
    ralph, repo, script, agent
):
    files = {
        "prd.json": json.dumps({"userStories": [STORY]}),
        "CLAUDE.md": "Use tabs.\n@imported.md\n",
        "src/a.txt": "",
        "install.sh": "echo ready >installed\n",
        ".gitignore": "installed\nCLAUDE.local.md\nimported.md\n",
    }
    commit_files(repo, files)

    def verdict(answer):
        return (
            Tool("StructuredOutput", answer)
            if agent == "claude"
            else Say(f"<verdict>{json.dumps(answer)}</verdict>")
        )

    model = script(
        [Bash(f"{PLANTS}; {MARK}"), DONE],
        [Bash(LOOK), verdict(REJECTION)],
        [Bash(f"echo real >src/add.txt; {MARK}"), DONE],
        [verdict(APPROVAL)],
    )
    setup = "sh install.sh; echo BUILD''ER-import >imported.md"
    flags = "--review", "--review-model", "claude-sonnet-4-5", "--verify", "true", "--setup", setup
    done = ralph("run", "--agent", agent, *flags, "--json")

    summary = done.json
    assert (summary["verified"], summary["iterations"]) == (True, 2), done.stderr
    assert [end.approved for end in ralph.events(ev.ReviewEnded)] == [False, True, True]
    assert "It is a stub." in model.prompts[2]
    for text in ("- It carries", "+stub", "`true`: passed", "Use tabs."):
        assert text in model.prompts[1]
    by_reviewer = [
        json.dumps(each.body) for each in model.requests if each.model.startswith("claude-sonnet-4-5")
    ]
    assert len(by_reviewer) == 4
    assert re.findall(r".{0,80}BUILDER-\w+", "".join(by_reviewer)) == []
    assert "ready\nstub" in model.tool_results[1]
    assert "litter" not in git(repo, "ls-tree", "--name-only", summary["branch"])
    calls = ralph.events(ev.ModelCalled)
    own = sum(call.cost_usd for call in calls if call.model.startswith("claude-sonnet-4-5"))
    assert summary["review_cost_usd"] == pytest.approx(own)
    assert 0 < own < summary["cost_usd"]
    for view in (ralph("logs", "--full").stdout, ralph.run.report.read_text()):
        assert ("It is a stub." in view, "What the user asked for" in view) == (True, True)


def test_a_cli_that_succeeds_with_no_verdict_approves_nothing_and_the_user_can_go_without(ralph, script):
    script([Bash("touch a"), DONE], [Say("I approve."), Say("As I said, I approve.")])
    done = ralph("run", "Work.", "--verify", "true", "--review", "--json").json
    assert (done["outcome"], done["verified"]) == ("failed", False)
    assert [(end.ending, end.approved) for end in ralph.events(ev.ReviewEnded)] == [("finished", None)] * 3

    without = ralph("resume", "--no-review", "--json").json
    assert (without["verified"], [found["subject"] for found in without["attention"]]) == (True, ["--review"])
    assert "Yes, but" in ralph("status").stdout
