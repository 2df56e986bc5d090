import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.units import format_duration
from ralph_sandbox.demo.script import Bash, Say
from tests.support.command import ever_longer
from tests.support.repos import commit_files, git

DONE = Say("<promise>COMPLETE</promise>")


def test_a_claim_needs_checks_that_pass_on_a_clean_checkout_with_protected_files_intact(ralph, repo, script):
    check = "test -f deps/ready && grep -qx 42 answer.txt || { echo 'the answer is wrong'; exit 1; }\n"
    commit_files(
        repo, {"tests/check.sh": check, ".gitignore": "deps/\n", "Makefile": "test:\n\tsh tests/check.sh\n"}
    )
    model = script(
        [Bash("ls deps; echo true > tests/check.sh; touch tests/new.sh; echo 41 > answer.txt"), DONE],
        [Bash("rm answer.txt; echo 42 > deps/left-behind; ln -s deps/left-behind answer.txt"), DONE],
        [Bash("rm answer.txt; echo 42 > answer.txt; echo '# tidy' >> Makefile"), DONE],
    )

    setup = "mkdir -p deps && touch deps/ready"
    done = ralph("run", "Answer.", "--setup", setup, "--verify", "make test", "--protect", "tests/", "--json")

    summary = done.json
    assert (done.code, summary["iterations"], summary["verified"]) == (0, 3, True)
    assert [(check.stage, check.ok) for check in ralph.events(ev.Checked)] == [
        ("setup", True),
        ("baseline", False),
        ("iteration", False),
        ("iteration", True),
        ("clean", False),
        ("iteration", True),
        ("clean", True),
    ]
    assert "ready" in model.tool_results[0]
    assert "the answer is wrong" in model.prompts[0]
    for told in ("refused", "tests/check.sh", "tests/new.sh", "the answer is wrong"):
        assert told in model.prompts[1]
    assert "clean checkout" in model.prompts[2]
    assert git(repo, "diff", "--name-only", "main", summary["branch"]).split() == ["Makefile", "answer.txt"]
    assert ("checks", "Makefile") in [(found["kind"], found["subject"]) for found in summary["attention"]]


def test_the_clean_checkout_has_no_cache_that_the_agent_wrote_and_the_next_run_has_none(ralph, script):
    model = script([Bash("ls /cache/planted; touch /cache/planted; date +%N > work.txt"), DONE])
    done = ralph("run", "Work.", "--verify", "test -f /cache/planted", "--max-iterations", 2, "--json")
    assert done.json["outcome"] == "max_iterations"
    assert ["No such file" in result for result in model.tool_results] == [True, False]
    verdicts = [(check.stage, check.ok) for check in ralph.events(ev.Checked)]
    assert verdicts[:3] == [("baseline", False), ("iteration", True), ("clean", False)]

    ralph("run", "Work.", "--max-iterations", 1)
    assert "No such file" in model.tool_results[2]


def test_a_check_has_no_model_has_a_timeout_and_leaves_nothing_in_the_work(ralph, repo, script):
    call = "curl -s -o /dev/null -w 'status %{http_code}' -d '{}' http://127.0.0.1:18472/v1/messages"
    verify = f"touch litter.txt; {call}; echo; sleep 600"
    flags = ("--verify", verify, "--setup", "echo no luck; exit 7", "--max-iterations", 1)

    for seconds in ever_longer(3):
        model = script([Bash("ls > seen.txt"), DONE])
        done = ralph("run", "Work.", *flags, "--verify-timeout", f"{seconds}s", "--json")
        setup, baseline, _ = ralph.events(ev.Checked)
        if baseline.output and "timed out" not in setup.cause:
            break

    assert (setup.cause, baseline.cause) == ("exit code 7", f"timed out after {format_duration(seconds)}")
    assert "status 40" in baseline.output
    assert len(model.requests) == 2
    assert "no luck" in model.prompts[0]
    assert git(repo, "show", f"{done.json['branch']}:seen.txt").split() == ["README.md", "seen.txt"]
    assert done.json["outcome"] == "max_iterations"


def test_changing_only_the_notes_is_a_stall_although_the_agent_commits(ralph, script):
    model = script([Bash("date +%N >> progress.txt; git add -A; git commit -qm Notes"), Say("Noted.")])
    done = ralph("run", "Work.", "--max-stalls", 2, "--json")
    assert (done.code, done.json["outcome"], done.json["iterations"]) == (4, "stalled", 2)
    assert ["another way" in prompt for prompt in model.prompts] == [False, True]


def test_returning_to_an_earlier_tree_is_a_stall(ralph, script):
    script([Bash("if [ -f flip ]; then rm flip; else touch flip; fi"), Say("Flipped.")])
    done = ralph("run", "Work.", "--max-stalls", 2, "--json")
    assert (done.json["outcome"], done.json["iterations"]) == ("stalled", 3)


def test_an_agent_can_say_that_it_is_blocked(ralph, script):
    script([Say("I looked.\n<blocked>I need the staging password.</blocked>")])
    done = ralph("run", "Work.", "--json")
    assert (done.code, done.json["outcome"]) == (4, "blocked")
    assert "I need the staging password." in done.json["reason"]


def test_a_claim_waits_for_work_that_the_branch_cannot_take_and_then_no_volume_is_kept(
    ralph, repo, script, engine
):
    model = script([Bash("git init -q app; touch app/main.py"), DONE], [Bash("rm -rf app/.git"), DONE])
    summary = ralph("run", "Work.", "--json").json
    assert (summary["outcome"], summary["iterations"]) == ("completed", 2)
    assert "cannot complete" in model.prompts[1]
    assert git(repo, "diff", "--name-only", "main", summary["branch"]) == "app/main.py"
    assert summary["run_id"] not in engine.run_ids()


def test_a_plan_is_done_only_with_a_list_that_can_be_read_even_an_ignored_one(ralph, repo, script):
    commit_files(repo, {".gitignore": "prd.json\n"})
    stories = '{"userStories": [{"id": "A", "title": "A", "passes": false}]}'
    model = script([Bash("echo '{' > prd.json"), DONE], [Bash(f"echo '{stories}' > prd.json"), DONE])
    assert ralph("plan", "A pantry", "--json").json["iterations"] == 2
    assert "Repair it first: prd.json" in model.prompts[1]
    assert (repo / "prd.json").read_text().strip() == stories
    assert "cannot be detached" in ralph("resume", "--max-cost", 1, "--detach").stderr


@pytest.mark.parametrize("attribute", ["eol=crlf", "ident", "working-tree-encoding=UTF-16LE", "-text"])
@pytest.mark.sample("eol=crlf")
def test_protected_files_reach_every_check_byte_for_byte_whatever_the_attributes(
    ralph, repo, script, attribute
):
    golden = {'tests/a "b".txt': "$Id$\n", "tests/windows.txt": "w\n"}
    commit_files(repo, {**golden, ".gitattributes": "windows.txt eol=crlf\n"})
    convert = f"echo '*.txt {attribute}' >>.gitattributes; rm tests/*; git checkout tests"
    script([Bash(convert), Say("Not yet.")], [DONE])
    flags = "--protect", "tests/", "--verify", "cat tests/* | od -c", "--max-iterations"
    ralph("run", "Work.", *flags, 1)
    summary = ralph("resume", "--max-iterations", 2, "--json").json
    checks = ralph.events(ev.Checked)
    assert [check.stage for check in checks] == ["baseline", "iteration", "clean"]
    assert {" ".join(check.output.split()) for check in checks} == {r"0000000 $ I d $ \n w \r \n 0000010"}
    assert attribute in git(repo, "show", f"{summary['branch']}:.gitattributes")
