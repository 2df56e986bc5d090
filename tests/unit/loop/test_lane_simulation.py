"""The pure logic of lanes and the queue, in a seeded world of conflicts, failures, faults and kills."""

import heapq
import random
from collections import Counter
from dataclasses import replace
from itertools import count

import pytest

from ralph_sandbox.core import decide_lanes as action
from ralph_sandbox.core import events as ev
from ralph_sandbox.core.decide import Pause, Stop
from ralph_sandbox.core.fold import apply, begin
from ralph_sandbox.core.lanes import TRIES_IN_QUEUE
from ralph_sandbox.core.terms import Limits, Terms
from ralph_sandbox.tasks import order
from ralph_sandbox.tasks.model import Task, TaskList


class World:
    """A commit is the set of tasks that it holds. Two tasks that edit one file conflict, unless the later one
    began with the other's work. Some pairs of tasks break the check together, and some tasks always do."""

    def __init__(self, seed, tasks, lanes, trouble=0.0, **limits):
        self.chance = chance = random.Random(seed)
        names = [f"t{number}" for number in range(tasks)]
        self.tasks = {
            name: Task(
                name,
                name,
                False,
                needs=tuple(chance.sample(names[:at], min(at, chance.choice([0, 0, 1, 2])))),
            )
            for at, name in enumerate(names)
        }
        self.file = {name: chance.randrange(tasks) for name in names}
        self.rival = {name: chance.choice(names) for name in names if chance.random() < 2 * trouble}
        self.hopeless = {name for name in names if chance.random() < trouble / 5}
        self.trouble, self.now, self.due, self.order = trouble, 0.0, [], count()
        self.holds, self.began_at, self.verdicts, self.landed = {"base": frozenset()}, {}, {}, []
        self.terms = Terms("", "", Limits(**limits), verify=("check",), parallel=lanes)
        self.state = begin(ev.Started("run", "repo", self.terms))
        self.record(ev.Seeded("base", "base", "branch"))
        self.record(ev.Checked("baseline", True, "check"))
        self.read_list()

    def record(self, event):
        apply(self.state, replace(event, at=self.now))

    def read_list(self):
        ready = order.ready(
            TaskList(tuple(self.tasks.values()), has_dependency_keys=True), self.state.streaks.parked
        )
        self.record(ev.Listed((), ready=tuple(task.id for task in ready)))

    def later(self, seconds, happening):
        heapq.heappush(self.due, (self.now + seconds, next(self.order), happening))

    def run(self):
        for _ in range(200 * len(self.tasks)):
            self.deliver_verdict()
            step = action.decide_lanes(self.state, self.now)
            if isinstance(step, Stop | action.Leave | Pause):
                assert not self.state.lanes.with_status("working")
                return step
            getattr(self, type(step).__name__)(step)
        raise AssertionError("it does not end")

    def deliver_verdict(self):
        for lane in self.state.lanes.moving[:1]:
            if lane.merge and lane.merge.onto == self.state.commit and lane.merge.commit in self.verdicts:
                ok = self.verdicts.pop(lane.merge.commit)
                results = (ev.CommandResult("check", ok),)
                self.record(ev.Checked("queue", ok, "check", commands=results, lane=lane.number))

    def breaks(self, task, commit):
        rival = self.rival.get(task)
        return task in self.hopeless or (rival in self.holds[commit] - self.began_at[task] - {task})

    def StartLane(self, step):  # noqa: N802
        state, number = self.state, step.number
        assert set(self.tasks[step.task].needs) <= self.holds[state.commit]
        if number not in state.lanes.all:
            assert step.task not in self.holds[state.commit]
            self.began_at[step.task] = self.holds[state.commit]
        self.record(ev.LaneStarted(step.task, state.commit, state.commit, f"lane-{number}", lane=number))
        self.record(ev.IterationStarted(1, step.task, lane=number))
        assert len(state.lanes.with_status("working")) <= state.terms.parallel

        def end():
            self.record(ev.ModelCalled("m", 1, 1, 0, 0, 1.0, lane=number))
            self.record(ev.IterationEnded("finished", lane=number))
            outcome = "blocked" if self.chance.random() < self.trouble / 10 else "completed"
            self.record(ev.LaneEnded(outcome, "Why.", f"work-{number}", f"lane-{number}", lane=number))

        self.later(self.chance.uniform(60, 600), end)

    def Merge(self, step):  # noqa: N802
        lane, commit = step.lane, f"merge-{next(self.order)}"
        unseen = self.holds[step.onto] - self.began_at[lane.task]
        if any(self.file[other] == self.file[lane.task] for other in unseen):
            return self.record(ev.Merged(step.onto, "", (f"file-{self.file[lane.task]}",), lane=lane.number))
        self.holds[commit] = self.holds[step.onto] | {lane.task}
        self.record(ev.Merged(step.onto, commit, lane=lane.number))

        def end():
            if lane.status == "queued" and self.chance.random() < self.trouble / 50:
                self.record(ev.Faulted("The engine broke.", lane=lane.number))
            self.verdicts[commit] = not any(
                self.breaks(task, commit) for task in self.holds[commit] - self.holds[self.state.commit]
            )

        return self.later(self.chance.uniform(5, 30), end)

    def Land(self, step):  # noqa: N802
        task, commit = step.lane.task, step.lane.merge.commit
        assert self.holds[commit] == self.holds[self.state.commit] | {task}
        assert not self.breaks(task, commit)
        self.landed.append(task)
        self.tasks[task] = replace(self.tasks[task], done=True)
        self.record(ev.Landed(commit, "branch", 1, lane=step.lane.number))
        self.read_list()

    def Return(self, step):  # noqa: N802
        self.record(ev.Returned(step.reason, lane=step.lane.number))

    def ParkLane(self, step):  # noqa: N802
        assert step.lane.task in self.hopeless or step.lane.end.outcome == "blocked", "it lost a race"
        self.record(ev.Parked(step.lane.task, step.reason, lane=step.lane.number))
        self.read_list()

    def Watch(self, step):  # noqa: N802
        if step.interrupt or self.chance.random() < self.trouble / 100:
            self.due, self.verdicts = [], {}
            return self.record(ev.Faulted("Stopped.", True) if step.interrupt else ev.Resumed(self.terms))
        self.now, _, happening = heapq.heappop(self.due)
        return happening()


@pytest.mark.thorough
def test_a_thousand_tasks_on_a_hundred_lanes_each_land_once_unless_they_or_what_they_need_are_parked():
    world = World(1, 1000, 100, trouble=0.1)
    assert world.run() == action.Leave()
    state, given_up = world.state, set(world.state.streaks.parked)
    for name, task in world.tasks.items():
        given_up |= {name} if given_up.intersection(task.needs) else set()
    assert sorted(world.landed) == sorted(world.tasks.keys() - given_up)
    assert max(Counter(lane.task for lane in state.lanes.all.values()).values()) == TRIES_IN_QUEUE
    reasons = " ".join(lane.reason for lane in state.lanes.all.values())
    assert ("conflicts" in reasons, "now fails" in reasons, len(world.landed) > 900) == (True, True, True)
    assert state.spend.cost_usd == state.used_iterations == len(state.lanes.all)
    assert world.now < 330 * len(state.lanes.all) / 10


@pytest.mark.parametrize("seed", range(30))
def test_under_a_limit_it_stops_with_the_queue_drained_and_a_resume_finishes(seed):
    name, limit = [("max_cost", 9), ("max_iterations", 9), ("max_time", 700)][seed % 3]
    world = World(seed, 25, 1 + seed % 6, trouble=0.2, **{name: limit})
    assert world.run().outcome == name
    assert name == "max_time" or not world.state.lanes.moving
    assert name == "max_time" or world.state.used_iterations <= 9 + world.terms.parallel * (
        name == "max_cost"
    )
    world.terms, world.due = replace(world.terms, limits=Limits()), []
    world.record(ev.Resumed(world.terms))
    world.read_list()
    assert world.run() == action.Leave()
    assert len(set(world.landed)) == len(world.landed)
    assert not world.state.listing.ready


def test_tasks_that_all_edit_one_file_all_land():
    world = World(0, 12, 8)
    world.file = dict.fromkeys(world.file, 0)
    assert (world.run(), len(world.landed)) == (action.Leave(), 12)


def test_a_merge_is_made_again_if_the_user_has_committed_since_even_with_no_checks():
    world = World(0, 1, 2)
    world.StartLane(action.decide_lanes(world.state, 0))
    world.Watch(action.Watch())
    world.Merge(action.decide_lanes(world.state, 0))
    world.record(ev.Resumed(replace(world.terms, verify=())))
    world.record(ev.Checkpointed("theirs", "branch", "", "resume", user_commit="theirs"))
    assert action.decide_lanes(world.state, 0) == action.Merge(world.state.lanes.queue[0], "theirs")
