import errno
import json

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.env_secrets import spellings
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.run.transcriber import Transcriber
from ralph_sandbox.store.runs import Store
from ralph_sandbox.store.transcripts import TranscriptWriter, read_transcript
from tests.support.fake_run import DONE, says, writes
from tests.support.journals import TERMS, TOKEN
from tests.support.stored import stored_text

KEY_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"


@pytest.fixture
def recorder():
    run = Store().create()
    with Recorder(run, ev.Started(run.id, "/repo", TERMS), []) as opened:
        yield opened


def test_a_private_key_is_masked_although_its_lines_arrive_apart(recorder):
    begin, end = (f"-----{word} PRIVATE " + "KEY-----" for word in ("BEGIN", "END"))
    with Transcriber(recorder, "1-check", spellings({"DB_PASSWORD": "hunter2-hunter2"})) as transcript:
        for line in (
            "db: hunter2-hunter2",
            begin,
            KEY_LINE,
            KEY_LINE,
            end,
            f"{TOKEN[:9]}\x1b[1m{TOKEN[9:]}",
            "after\r",
        ):
            transcript.add_line("output", line)
            transcript.flush()
    text = "\n".join(entry.text for entry in read_transcript(recorder.run.transcripts, "1-check"))
    assert text.split("\n") == [
        "db: [$DB_PASSWORD]",
        begin,
        *["[likely secret]"] * 2,
        end,
        "[likely secret]",
        "after",
    ]


def test_the_key_and_a_likely_secret_reach_no_transcript_and_no_journal(fake_run, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "company-key-0123456789")
    turns = says(f"I found {TOKEN}"), says(DONE)
    run = fake_run(
        *turns, task="Use company-key-0123456789.", verify=[f"printf '%s%s' {TOKEN[:9]} {TOKEN[9:]}"]
    )
    assert run.loop() == "completed"
    stored = stored_text(run.directory)
    assert "Use [$ANTHROPIC_API_KEY]." in stored
    assert TOKEN not in stored


def test_a_full_disk_costs_the_transcript_and_not_the_run(fake_run, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(TranscriptWriter, "append", full)
    run = fake_run(writes("a", DONE), verify=["test -f a"])
    assert run.loop() == "completed"
    assert run.state.warnings == [
        "A transcript is cut short, as it could not be written: No space left on device."
    ]


def test_each_command_has_its_own_result_and_the_agent_gets_the_first_error_with_the_end(fake_run):
    noisy = "echo starting; echo 'TypeError: the cause'; seq 20000; test -f a"
    run = fake_run(writes("a", DONE), verify=["echo one", noisy, "echo three"])
    assert run.loop() == "completed"
    baseline, _, clean = run.of(ev.Checked)
    assert [(each.command, each.ok) for each in baseline.commands] == [("echo one", True), (noisy, False)]
    assert [each.ok for each in clean.commands] == [True] * 3
    _, *output = read_transcript(run.directory.transcripts, baseline.commands[1].transcript)
    assert "\n".join(entry.text for entry in output).split("\n")[2:] == [str(n) for n in range(1, 20001)]
    assert "\nTypeError: the cause\n" in run.engine.prompts[0]
    assert run.engine.prompts[0].endswith("19999\n20000\n")
    assert max(map(len, map(json.dumps, run.directory.journal.read_text().splitlines()))) < 12_000
