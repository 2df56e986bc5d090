import gzip
import tracemalloc
from contextlib import closing

import pytest

from ralph_sandbox.core.transcript import TranscriptEntry
from ralph_sandbox.store import transcripts
from ralph_sandbox.store.transcripts import TranscriptWriter, read_transcript
from ralph_sandbox.views.steps import output_of, steps

NAME = "0001-check"


def write(folder, entries):
    with closing(TranscriptWriter(folder, NAME)) as writer:
        for entry in entries:
            writer.append(entry)


def texts(folder):
    return [entry.text for entry in read_transcript(folder, NAME)]


def test_an_entry_comes_back_as_it_was_given(tmp_path):
    entries = [
        TranscriptEntry("prompt", "日本語\r\n\ud800\0"),
        TranscriptEntry("result", "", call="c", subagent="s", exit_code=0, number=1),
        TranscriptEntry("result", "no", failed=True, exit_code=2, number=2),
    ]
    write(tmp_path, entries)
    assert list(read_transcript(tmp_path, NAME)) == entries


def test_it_can_be_read_while_it_is_written_and_wherever_a_kill_cuts_it(tmp_path):
    writer, wanted = TranscriptWriter(tmp_path, NAME), [f"line {number}" for number in range(20)]
    for count, text in enumerate(wanted, 1):
        writer.append(TranscriptEntry("said", text))
        assert texts(tmp_path) == wanted[:count]
    (part,) = tmp_path.iterdir()
    whole = part.read_bytes()
    for size in range(2, len(whole)):
        part.write_bytes(whole[:size])
        found = texts(tmp_path)
        assert found == wanted[: len(found)]
    writer.close()


def test_past_the_cap_it_keeps_its_start_and_its_end_and_says_how_much_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(transcripts, "PART_BYTES", 10_000)
    write(tmp_path, (TranscriptEntry("output", f"{number:01000}") for number in range(1000)))
    found = list(read_transcript(tmp_path, NAME))
    assert [entry.number for entry in found if entry.kind != "gap"] == [*range(10), *range(980, 1000)]
    assert (found[10].kind, found[10].text.partition(" is left out")[0]) == ("gap", "1007.8 kB")
    assert sum(len(gzip.decompress(part.read_bytes())) for part in tmp_path.iterdir()) < 35_000


def test_one_huge_entry_keeps_both_ends(tmp_path):
    write(tmp_path, [TranscriptEntry("result", f"first{'x' * 5_000_000}last")])
    (text,) = texts(tmp_path)
    assert (text[:5], text[-4:], "characters left out" in text) == ("first", "last", True)
    assert len(text) < transcripts.ENTRY_CHARACTERS + 100


def test_writing_and_reading_hold_one_entry_at_a_time(tmp_path):
    tracemalloc.start()
    try:
        write(tmp_path, (TranscriptEntry("output", f"{number:0100}\n" * 600) for number in range(700)))
        assert sum(len(step.text) for step in steps(read_transcript(tmp_path, NAME))) > 16_000_000
        assert output_of(read_transcript(tmp_path, NAME), 1000).endswith("699\n\n")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3_000_000


@pytest.mark.parametrize(
    "damage",
    [b"not gzip", gzip.compress(b"not json\n"), gzip.compress(b"[]\n")],
    ids=["gzip", "json", "entry"],
)
def test_a_damaged_or_missing_transcript_says_so(tmp_path, damage):
    assert texts(tmp_path) == ["This transcript is not in the run's directory."]
    (tmp_path / f"{NAME}.0000.jsonl.gz").write_bytes(damage)
    assert "cannot be read" in texts(tmp_path)[-1]


def test_a_result_joins_its_call_or_names_it():
    a, b = (
        TranscriptEntry("tool", "command: a", "Bash a", "1"),
        TranscriptEntry("tool", "command: b", "Bash b", "2"),
    )
    results = (
        TranscriptEntry("result", "B", call="2", exit_code=0),
        TranscriptEntry("result", "A", call="1", failed=True, exit_code=3),
    )
    assert [
        (step.title, step.result, step.status and step.status.text) for step in steps([a, b, *results])
    ] == [
        ("Bash a", None, None),
        ("Bash b", "B", "exit 0"),
        ("Result of Bash a", None, "exit 3"),
    ]
