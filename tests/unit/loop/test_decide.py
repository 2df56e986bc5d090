import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.decide import Ask, Check, Iterate, Park, Pause, Wait
from ralph_sandbox.core.terms import Limits
from tests.support.story import Story

VERIFY = ("make test",)


@pytest.mark.parametrize(
    ("limits", "outcome"),
    [
        (Limits(max_iterations=1), "max_iterations"),
        (Limits(max_cost=1), "max_cost"),
        (Limits(max_tokens=15), "max_tokens"),
        (Limits(max_time=60), "max_time"),
    ],
)
def test_a_limit_ends_the_run_but_completion_is_judged_first(limits, outcome):
    assert Story(limits).next == Iterate(1, None)
    assert Story(limits).iterate(cost=1, seconds=60).outcome == outcome
    assert Story(limits).iterate(cost=1, seconds=60, claim=True).outcome == "completed"


def test_set_up_and_a_failing_baseline_come_first_and_stop_nothing():
    story = Story(verify=VERIFY, setup="make deps")
    assert story.next == Check("setup")
    assert story.check("setup", ok=False, output="no such package").next == Check("baseline")
    assert story.check("baseline", ok=False, output="1 failed").next == Iterate(1, None)
    assert "no such package" in story.feedback
    assert "before any work" in story.feedback


def test_checks_run_only_after_an_iteration_that_changed_something():
    story = Story(verify=VERIFY).check("baseline")
    assert story.iterate(tree=None).next == Iterate(2, None)
    assert story.iterate().next == Check("iteration")


def test_a_claim_counts_only_once_a_clean_checkout_passes_even_out_of_time():
    story = Story(Limits(max_time=60), verify=VERIFY).check("baseline").iterate(claim=True, seconds=90)
    assert story.next == Check("iteration")
    assert story.check("iteration").next == Check("clean")
    assert story.check("clean").outcome == "completed"


@pytest.mark.parametrize("stage", ["iteration", "clean"])
def test_a_refused_claim_is_explained_to_the_next_iteration(stage):
    story = Story(verify=VERIFY).check("baseline").iterate(claim=True).check("iteration", stage == "clean")
    story.check(stage, ok=False, output="test_x failed")
    assert story.next == Iterate(2, None)
    assert "refused" in story.feedback
    assert "test_x failed" in story.feedback


def test_a_claim_with_no_change_is_checked_again_since_a_dependency_may_be_mended():
    story = Story(verify=VERIFY).check("baseline", ok=False).iterate(tree=None, claim=True)
    assert story.next == Check("iteration")
    assert story.check("iteration", ok=False).next == Iterate(2, None)


def test_a_list_decides_completion_whatever_the_agent_promises():
    story = Story(tasks_path="prd.json").tasks(a=False, b=False).iterate(claim=True).tasks(a=True, b=False)
    assert story.next == Iterate(2, "b")
    assert "1 task(s) are still open" in story.feedback
    assert story.iterate().tasks(a=True, b=True).outcome == "completed"


def test_a_broken_list_is_not_completion():
    story = Story(tasks_path="prd.json").tasks(a=True).iterate(claim=True)
    story.tell(ev.Listed(story.state.listing.tasks, error="prd.json:3: a comma is missing"))
    assert story.next == Iterate(2, None)
    assert "a comma is missing" in story.feedback


def test_three_failures_in_a_row_end_the_run_and_a_success_resets_the_count():
    story = Story().iterate("failed").iterate("failed").iterate().iterate("failed").iterate("failed")
    assert story.outcome is None
    assert story.iterate("failed", message="it crashed").outcome == "failed"
    assert "it crashed" in story.next.reason


def test_a_timeout_is_a_failure_only_with_nothing_to_show():
    assert Story().iterate("timed_out").iterate("timed_out").iterate("timed_out").outcome is None
    story = Story()
    for _ in range(3):
        story.iterate("timed_out", tree=None)
    assert story.outcome == "failed"


@pytest.mark.parametrize("trees", [(None, None, None), ("", "", ""), ("a", "b", "a", "b", "a")])
def test_no_change_notes_alone_and_going_in_circles_are_stalls(trees):
    story = Story()
    for tree in trees[:-1]:
        assert "another way" not in story.feedback
        story.iterate(tree=tree)
    assert story.outcome is None
    assert "another way" in story.feedback
    assert story.iterate(tree=trees[-1]).outcome == "stalled"


def test_parking_comes_before_the_stall_stop_and_resets_its_count():
    story = Story(tasks_path="prd.json").tasks(a=False, b=False)
    for _ in range(3):
        story.iterate(tree=None)
    assert story.next == Park("a", "still open after 3 iterations")
    story.tell(ev.Parked("a", "too hard")).tasks(a=False, b=False)
    assert story.next == Iterate(4, "b")
    assert story.iterate(tree=None).outcome is None
    assert story.iterate().tasks(a=False, b=True).outcome == "blocked"
    assert '"Task a": too hard' in story.next.reason


def test_a_blocked_agent_parks_its_task_or_else_ends_the_run():
    assert Story().tasks(a=False).iterate(blocked="no key").next == Park("a", "no key")
    stop = Story().iterate(blocked="no key").next
    assert (stop.outcome, "no key" in stop.reason) == ("blocked", True)


def test_refusals_back_off_and_use_no_iteration():
    story, waits = Story(Limits(max_iterations=1)), []
    for _ in range(12):
        wait = story.iterate("refused", tree=None, trouble="server_error").next
        waits.append(wait.until - story.now)
        story.tell(ev.Waiting(wait.until, wait.reason), ev.Continued())
        assert story.next == Iterate(1, None)
    assert waits[:3] == [2, 4, 8]
    assert waits[-1] == 300


def test_a_usage_limit_waits_for_its_reset_unless_that_outlasts_the_run():
    def limited(max_time):
        return Story(Limits(max_time=max_time)).iterate("refused", trouble="usage_limit", retry_at=4600.0)

    assert limited(7200).next == Wait(4600.0, "the plan's usage limit is reached")
    assert limited(3000).outcome == "max_time"


@pytest.mark.parametrize("trouble", ["rejected_key", "no_credit"])
def test_a_bad_key_or_no_credit_ends_the_run_until_it_is_resumed(trouble):
    story = Story().iterate("refused", trouble=trouble)
    assert story.outcome == "failed"
    assert story.tell(ev.Ended("failed", "")).resume().next == Iterate(1, None)


def test_cancel_waits_for_the_verdict_on_a_claim_but_cancel_now_does_not():
    story = Story(verify=VERIFY).check("baseline").iterate(claim=True).tell(ev.Requested("cancel"))
    assert story.next == Check("iteration")
    assert story.check("iteration", ok=False).outcome == "cancelled"
    assert Story(verify=VERIFY).tell(ev.Requested("cancel_now")).outcome == "cancelled"


def test_time_stands_still_in_a_pause_and_without_a_controller():
    story = Story(Limits(max_time=100)).iterate(seconds=40).tell(ev.Requested("pause"))
    assert story.next == Pause()
    story.tell(ev.Paused()).now += 500
    story.tell(ev.Requested("continue"), ev.Continued()).now += 500
    assert story.resume().state.elapsed(story.now) == 40
    assert story.next == Iterate(2, None)


def test_a_resumed_run_keeps_its_counts_and_takes_a_raised_limit():
    story = Story(Limits(max_iterations=1)).iterate(cost=2).tell(ev.Ended("max_iterations", ""))
    assert story.resume().outcome == "max_iterations"
    assert story.resume(max_iterations=2).next == Iterate(2, None)
    assert story.state.spend.cost_usd == 2


def test_a_cut_iteration_is_run_again_under_its_number_and_its_spend_stays():
    story = Story().iterate("cut", cost=1)
    assert story.next == Iterate(1, None)
    assert story.iterate(cost=1).state.last.spend.cost_usd == 2


def test_a_note_is_repeated_until_a_counted_iteration_has_seen_it():
    story = Story().tell(ev.Requested("steer", "Mind the parser."))
    assert "Mind the parser." in story.iterate("cut").feedback
    assert story.iterate().feedback == ""


def test_a_question_is_put_to_the_user_once():
    story = Story(mode="spec").iterate(question="For whom?")
    assert story.next == Ask("For whom?")
    assert story.tell(ev.Answered("For whom?", "Cooks")).next == Iterate(2, None)


@pytest.mark.parametrize("verify", [(), VERIFY])
def test_a_claim_does_not_count_while_its_work_is_not_on_the_branch(verify):
    story = Story(verify=verify).check("baseline").iterate(tree=None, claim=True, stranded=True)
    assert story.next == Iterate(2, None)
    assert ("cannot complete" in story.feedback, story.state.holds_work) == (True, True)
    assert story.iterate(claim=True).check("iteration").check("clean").outcome == "completed"
    assert not story.state.holds_work


def test_warnings_of_stranded_work_last_only_as_long_as_they_are_true():
    both, one = f"{ev.LEFT_OUT}too large): a, b.", f"{ev.LEFT_OUT}too large): b."
    story = Story().tell(ev.Checkpointed("1", "ralph/run", "1", notes=("Folded.", both), stranded=True))
    story.tell(ev.Warned(f"{ev.RESCUE} To get it: tar"))
    assert len(story.state.warnings) == 3
    story.tell(ev.Checkpointed("2", "ralph/run", "2", notes=(one,), stranded=True))
    assert story.state.warnings == ["Folded.", one]
    assert story.iterate().state.warnings == ["Folded."]


def test_a_parked_task_that_has_left_the_list_blocks_nothing():
    story = Story(tasks_path="PLAN.md").tasks(a=False).iterate().tell(ev.Parked("a", "too hard"))
    assert story.tell(ev.Listed(None)).next == Iterate(2, None)
