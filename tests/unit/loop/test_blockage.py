from itertools import cycle

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.decide import Iterate, Park
from ralph_sandbox.core.terms import Limits
from tests.support.story import Story

REWORDED = [
    "npm install fails because the registry cannot be reached.",
    "I could not fetch any dependencies: access to the package registries is denied",
    "US-003 needs zod, and the sandbox refuses the Registry (403).",
]
UNRELATED = [
    "This task needs a Stripe key, which is missing.",
    "This task needs a decision on the logo, which is missing.",
    "This task needs a real phone, which is missing.",
]
REMOVED, DONE, UNDECIDED = "removed", "done", "undecided"


def play(story, turns, total=30):
    """Each turn is a reason for being blocked, or what became of the task. Gives the iterations used."""
    tasks = {f"t{number}": False for number in range(total)}
    story.tasks(**tasks)
    turns, first = cycle(turns), story.state.used_iterations
    while isinstance(step := story.next, Iterate | Park):
        if isinstance(step, Park):
            story.tell(ev.Parked(step.task, step.reason))
        elif (turn := next(turns)) in (REMOVED, DONE, UNDECIDED):
            story.iterate()
            tasks[step.task] = turn == DONE
            if turn == REMOVED:
                del tasks[step.task]
        else:
            story.iterate(blocked=turn)
        story.tasks(**tasks)
    return story.state.used_iterations - first


@pytest.mark.parametrize(
    ("turns", "max_stalls", "iterations"),
    [
        (["No database"], 3, 3),
        (["数据库无法连接"], 3, 3),
        (REWORDED, 3, 3),
        (REWORDED, 1, 3),
        (REWORDED, 10, 10),
        (REWORDED, 0, 30),
        (UNRELATED, 3, 5),
        ([UNDECIDED, "No database"], 3, 6),
        (["No database", "No database", DONE], 3, 30),
        (["No database", "No database", REMOVED], 3, 30),
    ],
)
def test_tasks_that_are_blocked_in_a_row_end_the_run(turns, max_stalls, iterations):
    story = Story(Limits(max_stalls=max_stalls))
    assert (play(story, turns), story.outcome) == (iterations, "blocked")


@pytest.mark.parametrize("total", [2, 30])
def test_the_cause_is_named_once(total):
    story = Story()
    play(story, ["No database"], total)
    assert story.next.reason.count("No database") == 1


def test_a_resumed_run_has_its_tries_afresh():
    story = Story()
    play(story, REWORDED)
    assert play(story.tell(ev.Ended("blocked", "")).resume(), REWORDED) == 3
