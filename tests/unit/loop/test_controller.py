"""Whatever breaks under a run, it ends with an outcome and a reason."""

import errno
import os
import threading
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from ralph_sandbox.cli import cancel
from ralph_sandbox.cli.main import cli
from ralph_sandbox.core import events as ev
from ralph_sandbox.core.decide import MAX_FAULTS, Iterate, decide
from ralph_sandbox.core.errors import InfrastructureError, UsageError
from ralph_sandbox.core.terms import Limits, Terms
from ralph_sandbox.run.controller import Controller
from ralph_sandbox.run.controls import Controls
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.sandbox.heartbeat import SilenceError
from ralph_sandbox.store.runs import Store


@pytest.fixture
def run():
    return Store().create()


@pytest.fixture
def recorder(run):
    with Recorder(run, ev.Started(run.id, "/repo", Terms("A task", "DONE", Limits())), []) as recorder:
        yield recorder


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (OSError(errno.ENOSPC, "No space left"), "No space left"),
        (KeyError("x"), "has a bug: KeyError"),
        (InfrastructureError("The engine broke."), "The engine broke."),
    ],
)
def test_any_error_ends_the_run_as_failed_and_spares_the_volume_with_its_work(run, recorder, error, expected):
    class BrokenEngine:
        def run_ids(self):
            return set()

        def remove_volumes(self, run_id):
            pytest.fail("the cut iteration's files are on them")

    class Broken(Controller):
        def _attempt(self, engine):
            raise error

    recorder.record(ev.Seeded("base", "base", "ralph/run"))
    recorder.record(ev.IterationStarted(1))

    stop = Broken(BrokenEngine, run, None, recorder, Controls(run, recorder, threading.Event()), None).drive()

    assert (stop.outcome, expected in stop.reason, "only on the engine" in stop.reason) == (
        "failed",
        True,
        True,
    )
    assert "Traceback" in run.log.read_text()


def test_on_a_full_disk_the_journal_spends_its_reserve_and_raises_the_alarm(run, recorder, monkeypatch):
    def write(descriptor, data, write=os.write):
        if (run.path / "reserve").exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, data)

    assert recorder.alarm is None
    with monkeypatch.context() as full:
        full.setattr(os, "write", write)
        recorder.record(ev.ModelCalled("model", 1, 1, 0, 0, 2.0))
    assert "No space left" in recorder.alarm
    assert run.state().spend.cost_usd == 2


def test_only_a_note_outlasts_its_controller_or_counts_as_more_work(run, recorder):
    run.request("cancel")
    assert not run.has_notes()
    with pytest.raises(UsageError, match="empty"):
        run.request("steer", " ")
    run.request("steer", "Mind the parser.")
    run.drop_stale_requests()
    assert run.has_notes()
    Controls(run, recorder, threading.Event()).poll()
    assert (recorder.state.request, recorder.state.notes) == (None, ["Mind the parser."])
    assert run.has_notes()


def test_being_suspended_again_and_again_does_not_fail_a_run(run, recorder):
    suspensions = [SilenceError(60)] * (2 * MAX_FAULTS)

    class Sleepy(Controller):
        def _attempt(self, engine):
            if suspensions:
                raise suspensions.pop()
            return decide(recorder.state, 0)

    recorder.record(ev.Seeded("base", "base", "ralph/run"))
    engine, controls = SimpleNamespace(run_ids=set), Controls(run, recorder, threading.Event())
    assert Sleepy(lambda: engine, run, None, recorder, controls, None).drive() == Iterate(1, None)


def test_a_cancel_names_a_silent_controller_and_leaves_it_the_request(run, recorder, monkeypatch):
    monkeypatch.setattr(cancel, "PATIENCE", 0.1)
    with run.lock():
        result = CliRunner().invoke(cli, ["cancel", "--now", run.id])
    assert "type `fg`" in str(result.exception)
    assert run.has_request("cancel_now")
