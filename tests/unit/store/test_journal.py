"""Each folder under samples/ is a run as some release stored it. They are never edited."""

import json
import resource
import shutil
import signal
from pathlib import Path

import pytest
from click.testing import CliRunner

from ralph_sandbox.cli.main import cli
from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import InfrastructureError, RalphError, UsageError
from ralph_sandbox.store import codec
from ralph_sandbox.store.journal import Reader, Writer
from ralph_sandbox.store.runs import Store

SAMPLES = sorted((Path(__file__).parent / "samples").iterdir())
DOCUMENT = Path(__file__).parents[3] / "docs" / "journal.md"


def install(sample):
    expected = json.loads((sample / "summary.json").read_text())
    run = Store().run(expected["run_id"])
    shutil.copytree(sample, run.path)
    return run, expected


def holds(found, stored):
    """Whether all that was stored is there. Later versions may add fields."""
    if isinstance(stored, dict):
        return all(name in found and holds(found[name], value) for name, value in stored.items())
    if isinstance(stored, list):
        return len(found) == len(stored) and all(map(holds, found, stored))
    return found == stored


@pytest.fixture
def run():
    return install(SAMPLES[0])[0]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_a_stored_run_opens_whole_in_every_view(sample):
    run, expected = install(sample)

    def output(*arguments):
        return CliRunner().invoke(cli, [*arguments, run.id], catch_exceptions=False).stdout

    stored = [json.loads(line) for line in (sample / "journal.jsonl").read_text().splitlines()]
    assert holds([json.loads(line) for line in output("logs", "--json").splitlines()], stored)
    assert holds(json.loads(output("status", "--json")), expected)
    assert "Je commence. 日本語" in output("logs")
    assert expected["title"] in output("report", "--format", "md")


def test_every_event_is_in_a_sample_and_in_the_document():
    names = {codec.type_name(kind) for kind in ev.Event.__subclasses__()}
    journals = (path for sample in SAMPLES for path in sample.rglob("journal.jsonl"))
    lines = [line for path in journals for line in path.read_text().splitlines()]
    assert {json.loads(line)["type"] for line in lines} == names
    assert [name for name in names if f"`{name}`" not in DOCUMENT.read_text()] == []


def test_a_run_cut_at_any_line_opens_and_a_torn_line_never_happened(run):
    lines = run.journal.read_bytes().splitlines(keepends=True)
    for count in range(1, len(lines)):
        run.journal.write_bytes(b"".join(lines[:count]) + lines[count][:-1])
        assert run.summary().status in ("interrupted", "ended")
        writer = Writer(run.journal)
        writer.append(ev.Warned("next"))
        writer.close()
        events = list(Reader(run.journal).read())
        assert (len(events), events[-1]) == (count + 1, ev.Warned("next"))


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        (b"garbage\n", "Correct that line"),
        (b'{"type":"model_called","v":1,"cost_usd":1}\n', "any spend"),
        (b'{"type":null,"v":1}\n', "Correct that line"),
        (b'{"type":"x","v":99}\n', "Upgrade"),
    ],
)
def test_a_line_that_cannot_be_read_is_named_and_never_skipped(run, line, advice):
    first, rest = run.journal.read_bytes().split(b"\n", 1)
    run.journal.write_bytes(first + b"\n" + line + rest)
    with pytest.raises(RalphError, match=f"Line 2 of .*{advice}"):
        run.state()
    listed = CliRunner().invoke(cli, ["status", "--all"])
    assert (listed.exit_code, "Line 2" in listed.stderr) == (0, True)


def test_types_and_fields_of_a_later_release_are_skipped_and_no_spend_is_lost(run):
    def with_more(fields):
        return (
            fields | {"added": {"tasks": [1]}}
            if {"type", "title", "max_cost", "kind"} & set(fields)
            else fields
        )

    events, spent = list(Reader(run.journal).read()), run.state().spend.cost_usd
    lines = [json.loads(line, object_hook=with_more) for line in run.journal.read_text().splitlines()]
    unknown = json.dumps({"type": "reviewed", "v": 1, "at": 1.0})
    run.journal.write_text("".join(f"{json.dumps(line)}\n{unknown}\n" for line in lines))
    reader = Reader(run.journal)
    assert (list(reader.read()), list(reader.read())) == (events, [])
    assert run.summary().cost_usd == pytest.approx(spent)
    assert spent > 0


def test_a_journal_that_has_gone_is_an_error_that_names_it(run):
    run.journal.unlink()
    with pytest.raises(RalphError, match=f"{run.id}.* cannot be read: No such file"):
        run.summary()


def test_a_write_that_the_disk_cuts_short_leaves_the_journal_as_it_was(run):
    before, writer = run.journal.read_bytes(), Writer(run.journal)
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 10, limits[1]))
    try:
        with pytest.raises(InfrastructureError, match="Free some disk space"):
            writer.append(ev.Warned("too much"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
        writer.close()
    assert run.journal.read_bytes() == before


def test_a_run_has_one_controller_at_a_time(run):
    with run.lock():
        assert run.is_live()
        with pytest.raises(UsageError, match="already has a controller"):
            run.lock()
    assert not run.is_live()


def test_a_run_is_found_by_its_id_its_branch_or_either_end_of_the_id(run, tmp_path):
    for name in (run.id, f"ralph/{run.id}", run.id[:8], run.id[-6:]):
        assert Store().find(name, tmp_path) == run
    for name in ("", "../runs", None):
        with pytest.raises(UsageError):
            Store().find(name, tmp_path)
