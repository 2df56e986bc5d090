"""Notes from `steer`, and limits that are raised while the run goes on."""

import pytest
from click.testing import CliRunner

from ralph_sandbox.cli.steer import command
from ralph_sandbox.core import events as ev
from ralph_sandbox.core.decide import Iterate
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.terms import Limits
from ralph_sandbox.gateway import protocol as gw
from tests.support.fake_run import DONE, says, writes
from tests.support.journals import Journal
from tests.support.story import Story


def test_a_kept_note_reaches_every_iteration_once_until_it_is_dropped():
    story = Story().tell(ev.NoteKept("Always."), ev.Requested("steer", "Once."))
    assert (story.feedback.count("Always."), story.feedback.count("Once.")) == (1, 1)
    story.iterate().iterate().tell(ev.Ended("cancelled", "")).resume()
    assert (story.feedback.count("Always."), story.feedback.count("Once.")) == (1, 0)
    assert story.tell(ev.NoteDropped("Always.")).feedback == ""


def test_a_kept_note_reopens_a_completed_run_only_until_it_has_been_heard():
    story = Story().iterate(claim=True).tell(ev.Ended("completed", "")).resume().tell(ev.NoteKept("Always."))
    assert story.next == Iterate(2, None)
    assert story.iterate(claim=True).tell(ev.Ended("completed", "")).resume().outcome == "completed"


def test_a_note_that_is_dropped_before_it_is_heard_reopens_nothing():
    story = Story().iterate(claim=True).tell(ev.Ended("completed", "")).resume()
    assert story.tell(ev.Requested("steer", "Oops."), ev.NoteDropped("Oops.")).outcome == "completed"


def test_dropping_a_note_in_mid_iteration_does_not_lose_a_later_one():
    story = Story().tell(ev.Requested("steer", "First."), ev.IterationStarted(1))
    story.tell(ev.NoteDropped("First."), ev.Requested("steer", "Second."), ev.IterationEnded("finished"))
    assert "Second." in story.tell(ev.Checkpointed("c", "b", "f")).feedback


def test_the_notes_of_a_stopped_run_can_be_listed_and_dropped(tmp_path):
    run = Journal(tmp_path).add(ev.NoteKept("Old.")).iterate().end("stalled").run

    def steer(*arguments):
        return CliRunner().invoke(command, [run.id, *arguments], catch_exceptions=False).stdout

    steer("Once.")
    assert steer("--keep", "New.").startswith("Every later iteration")
    assert steer("--list").splitlines() == [
        "1  every iteration  Old.",
        "2  every iteration  New.",
        "3  next iteration   Once.",
    ]
    assert steer("--drop", "1") == "Dropped: Old.\n"
    run.drop_stale_requests()
    assert [note.text for note in run.notes()] == ["New.", "Once."]
    with pytest.raises(UsageError, match="no note 3"):
        steer("--drop", "3")
    with pytest.raises(UsageError, match="empty"):
        steer("--keep", " ")


def test_a_raise_cannot_pass_the_machine_s_ceiling():
    story = Story(Limits(max_cost=1.0), ceilings={"max_cost": 5.0}).tell(ev.LimitsRaised({"max_cost": 9.0}))
    assert story.state.terms.limits.max_cost == 5.0


def test_a_gateway_that_is_too_old_for_a_raise_is_restarted_with_it(fake_run, monkeypatch):
    def raises(agent):
        run.directory.send(ev.LimitsRaised({"max_cost": 5.0}))
        return writes("a", cost=1.5)(agent)

    def last(agent):
        caps.append(agent.gateway.configure.max_cost_usd)
        return says(DONE)(agent)

    monkeypatch.setattr(gw, "COMMANDS", [name for name in gw.COMMANDS if name != "Caps"])
    run, caps = fake_run(raises, last, max_cost=1), []
    assert (run.loop(), caps) == ("completed", [5.0])
