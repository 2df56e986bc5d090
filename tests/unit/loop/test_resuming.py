"""What a run decides once another controller has taken it on."""

from dataclasses import replace

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.decide import Check, Iterate
from ralph_sandbox.views.account import account_of
from ralph_sandbox.views.overview import status_block
from tests.support.story import Story

VERIFY = ("make test",)
NOTE = ev.Requested("steer", "Add a changelog.")
COMPLETED = ev.Ended("completed", "")


@pytest.fixture(params=["by its list", "by the promise"])
def done(request):
    story = Story().iterate(claim=True)
    return story.tasks(a=True) if request.param == "by its list" else story


@pytest.mark.parametrize("outcome", ["completed", "failed"])
def test_a_note_to_an_ended_run_reaches_an_iteration_although_the_work_is_claimed_done(done, outcome):
    assert done.tell(ev.Ended(outcome, "")).resume().tell(NOTE).next == Iterate(2, None)
    assert NOTE.note in done.feedback
    assert done.iterate("failed").next == Iterate(3, None)
    assert NOTE.note in done.feedback
    assert done.iterate(claim=True).outcome == "completed"


def test_a_note_that_came_too_late_is_shown_and_resuming_delivers_it(done):
    assert done.tell(NOTE).outcome == "completed"
    state = done.tell(COMPLETED).state
    assert any(NOTE.note in line.text for line in status_block(state, account_of(state, False, done.now)))
    assert done.resume().next == Iterate(2, None)


@pytest.mark.parametrize("outcome", ["completed", "cancelled"])
def test_what_was_done_for_the_old_prompt_does_not_complete_a_new_one(done, outcome):
    done.tell(ev.Ended(outcome, ""), ev.Resumed(done.state.terms, new_prompt=True))
    assert done.next == Iterate(2, None)
    assert done.iterate(claim=True).outcome == "completed"


@pytest.mark.parametrize("outcome", ["completed", "failed"])
def test_with_nothing_new_a_claim_is_judged_again_at_no_cost(done, outcome):
    done.tell(ev.Ended(outcome, ""), ev.Resumed(replace(done.state.terms, verify=VERIFY)))
    assert done.next == Check("iteration")
    assert done.check("iteration").check("clean").outcome == "completed"


@pytest.mark.parametrize("ending", ["refused", "finished"])
@pytest.mark.parametrize("outcome", ["failed", "cancelled"])
def test_the_old_keys_rejection_is_not_held_against_the_new_one(ending, outcome):
    story = Story().iterate(ending, trouble="rejected_key").tell(ev.Ended(outcome, ""))
    assert isinstance(story.resume().next, Iterate)


def test_a_blocked_run_tries_again():
    story = Story().iterate(blocked="no key").tell(ev.Ended("blocked", ""))
    assert story.resume().next == Iterate(2, None)


@pytest.mark.parametrize("change", [{"policy": {"allow": ["a.test"]}}, {"setup": "make deps"}])
def test_a_failed_check_is_run_again_when_what_it_runs_under_has_changed(change):
    story = Story(verify=VERIFY).iterate().check("iteration", ok=False)
    story.tell(ev.Resumed(replace(story.state.terms, **change))).check("setup")
    assert story.next == Check("iteration")


def test_a_set_up_that_fails_on_resuming_is_handed_to_the_agent_once():
    story = Story(setup="make deps").check("setup").iterate().resume()
    assert "no such package" in story.check("setup", ok=False, output="no such package").feedback
    assert "no such package" not in story.iterate().feedback


def test_a_fault_in_a_check_calls_for_a_new_workspace_and_so_for_the_set_up():
    story = Story(setup="make deps", verify=VERIFY).check("setup")
    assert story.tell(ev.Faulted("the engine")).next == Check("baseline")
    story.tell(ev.CheckStarted("baseline", "make test"), ev.Faulted("the engine"))
    assert (story.state.dirty_from_check, story.next) == (True, Check("setup"))
    assert not story.tell(ev.IterationStarted(1)).state.dirty_from_check
