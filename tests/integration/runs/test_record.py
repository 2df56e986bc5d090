"""What a real run leaves to be read: transcripts, artifacts, and where the code went."""

import json
import os

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Bash, Cut, Delegate, Say, Tool
from tests.support.journals import TOKEN
from tests.support.repos import commit_files
from tests.support.stored import stored_text

DONE = Say("<promise>COMPLETE</promise>")


def entries(ralph, *flags):
    lines = map(json.loads, ralph("logs", "--full", "--json", *flags).stdout.splitlines())
    return [line for line in lines if line["type"] == "transcript"]


def test_the_whole_conversation_is_kept_and_no_secret_with_it(ralph, script, tmp_path):
    (tmp_path / "policy.toml").write_text('[sandbox]\npass_env = ["DB_PASSWORD"]\n')
    long = f"echo {'x' * 300}; printf 'oops\\033[2J\\n' >&2; exit 3"
    secrets = f"echo $DB_PASSWORD; printf %s%s {TOKEN[:9]} {TOKEN[9:]}"
    helper = Delegate("Count the files.", [Bash("ls", say="I will list them."), Say("There is one.")])
    read = Tool("Read", {"file_path": "/workspace/README.md"})
    model = script([Bash(long, say="First I look."), Bash(secrets), read, helper, Say("Not yet.")], [DONE])
    flags = "--policy", tmp_path / "policy.toml", "--verify", "echo $DB_PASSWORD checked"
    assert ralph("run", "Work until done.", *flags, env={"DB_PASSWORD": "s3cret-pass-word"}).code == 0

    first = entries(ralph, "--iteration", 1)
    said = [
        (each["kind"], each["text"], bool(each["subagent"]))
        for each in first
        if each["kind"] in ("prompt", "said")
    ]
    assert said == [
        ("prompt", "Work until done.", False),
        ("said", "First I look.", False),
        ("prompt", "Count the files.", True),
        ("said", "I will list them.", True),
        ("said", "There is one.", True),
        ("said", "Not yet.", False),
    ]
    assert first[0]["text"].strip() in json.dumps(model.requests[0].body, ensure_ascii=False).encode().decode(
        "unicode_escape"
    )
    assert f"command: {long}\n" in first[3]["text"]
    results = [(each["exit_code"], each["text"]) for each in first if each["kind"] == "result"]
    assert [code for code, _ in results] == [3, 0, None, 0, None]
    assert [text for _, text in results[1:4]] == [
        "[$DB_PASSWORD]\n[likely secret]",
        "1\tA project.\n2\t",
        "README.md",
    ]

    printed = ralph("logs", "--full", "--iteration", 1).stdout
    for text in ("Result (exit 3)", "| oops", "[subagent] > Bash ls", "| 1\tA project."):
        assert text in printed
    assert ("\x1b" in printed, "Iteration 2" in printed) == (False, False)
    assert "| [$DB_PASSWORD] checked" in ralph("logs", "--full", "--iteration", 0).stdout
    assert "There is one." in ralph.run.report.read_text()
    stored = stored_text(ralph.run)
    assert [secret for secret in ("s3cret-pass-word", TOKEN, model.key) if secret in stored] == []


@pytest.mark.thorough
def test_another_agent_s_calls_have_their_output_and_exit_code(ralph, script):
    script([Bash("echo hi; exit 3"), DONE])
    assert ralph("run", "Work until done.", "--agent", "opencode").code == 0
    (result,) = (each for each in entries(ralph) if each["kind"] == "result")
    assert (result["text"], result["exit_code"], result["failed"]) == ("hi\n", 3, True)


@pytest.mark.thorough
def test_of_a_flood_the_start_and_the_end_are_kept_and_the_journal_stays_small(ralph, script):
    script([DONE])
    flood = f"echo 'Error: the first'; yes {'x' * 999} | head -n 100000; echo the last; false"
    assert ralph("run", "Work.", "--setup", flood, "--max-iterations", 1).code == 0
    kept = entries(ralph, "--iteration", 0)
    assert kept[1]["text"].splitlines()[0] == "Error: the first"  # timing decides where an entry ends
    assert kept[-1]["text"].endswith("the last")
    assert [each["kind"] for each in kept].count("gap") == 1
    assert 16 << 20 <= sum(len(each["text"]) for each in kept) <= 25 << 20
    assert ralph.run.journal.stat().st_size < 200_000
    assert ralph.run.report.stat().st_size < 200_000


def test_artifacts_are_what_the_check_wrote_as_plain_files_within_the_caps(ralph, script, repo, tmp_path):
    commit_files(repo, {".gitignore": "out/\n"})
    (tmp_path / "policy.toml").write_text('[sandbox]\npass_env = ["DB_PASSWORD"]\n')
    script([Bash("mkdir -p out; echo stale >out/old.txt; touch a"), DONE])
    check = (
        "mkdir -p out/.git; cd out; echo $DB_PASSWORD >log.txt; chmod 4777 log.txt; ln -sf /etc/passwd link; "
        "rm -f pipe; mkfifo pipe; touch .git/config .envrc $'new\\nline'; truncate -s 21M huge; test -f ../a"
    )
    flags = "--verify", check, "--artifacts", "out/", "--policy", tmp_path / "policy.toml"
    done = ralph("run", "Work until done.", *flags, "--json", env={"DB_PASSWORD": "s3cret-pass-word"})
    assert done.code == 0, done.stderr
    checks = ralph.events(ev.Checked)
    assert [(check.stage, check.ok) for check in checks] == [
        ("baseline", False),
        ("iteration", True),
        ("clean", True),
    ]
    for check in checks:
        folder = ralph.run.path / check.artifacts / "out"
        assert sorted(path.name for path in folder.iterdir()) == ["_envrc", "log.txt", "new_line"]
        assert (folder / "log.txt").read_text() == "[$DB_PASSWORD]\n"
        assert os.lstat(folder / "log.txt").st_mode & 0o177111 == 0o100000
    (warning,) = done.json["warnings"]
    assert warning.endswith("were not copied: out/huge.")


def test_a_glob_that_finds_no_artifact_is_told(ralph, script):
    script([DONE])
    done = ralph("run", "Work.", "--verify", "true", "--artifacts", "shots/*.png", "--json")
    assert done.json["warnings"] == [
        "So far no check has written a file that matches --artifacts shots/*.png."
    ]


def test_the_model_s_address_its_bytes_and_an_estimate_are_recorded_as_what_they_are(ralph, script):
    model = script([Cut(), DONE])
    assert ralph("run", "Work until done.").code == 0
    report = ralph("report", "--format", "json").json
    (host,) = report["periods"][0]["model_hosts"]
    assert f"http://{host['host']}:{host['port']}" == f"http://{report['terms']['model_host']}" == model.url
    sent = sum(
        len(json.dumps(request.body, separators=(",", ":"), ensure_ascii=False).encode())
        for request in model.requests
    )
    assert (host["sent"], host["received"] > 0) == (pytest.approx(sent, rel=0.05), True)
    assert [call.estimated for call in ralph.events(ev.ModelCalled)] == [True, False]
    assert report["summary"]["cost_is_estimate"]
