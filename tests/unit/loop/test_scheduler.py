"""The batch's arithmetic, with jobs that spend exactly what they want or are allowed."""

import random
import threading
from collections import Counter
from types import SimpleNamespace as Fake

import pytest

from ralph_sandbox.core.terms import Limits
from ralph_sandbox.launch import batch


class Night:
    """Stands in for the ledger, and for preparing and executing a run."""

    def __init__(self, monkeypatch, **wants):
        self.wants = wants
        self.spent = dict.fromkeys(wants, 0.0)
        self.entered, self.lock = {}, threading.Lock()
        monkeypatch.setattr(batch, "execute", self._execute)
        monkeypatch.setattr(batch, "edit_warnings", lambda spec, run: ())
        monkeypatch.setattr(batch.Scheduler, "_prepare", self._prepare)

    def runs(self):
        return dict(self.entered)

    def record(self, name, run):
        self.entered[name] = run

    def start(self, budget, parallel, own_cap=None):
        self.starts = Counter()
        self.jobs = [batch.ScheduledJob(name, Fake(limits=Limits(max_cost=own_cap))) for name in self.wants]
        return batch.Scheduler(self.jobs, self, budget, parallel, print, str, str, threading.Event()).run()

    def _prepare(self, job):
        if self.wants[job.name] is None:
            raise OSError("the disk is full")
        return Fake(job=job, run=Fake(summary=lambda: self._summary(job.name), has_notes=bool))

    def _execute(self, prepared, listeners, *_, pool):
        name = prepared.job.name
        self.starts[name] += 1
        with self.lock:
            cap = pool.caps(prepared.job.spec.limits).max_cost_usd
            self.spent[name] = max(self.spent[name], min(self.wants[name], cap))
            listeners[0](None, Fake(spend=Fake(cost_usd=self.spent[name])))
        return self._summary(name)

    def _summary(self, name):
        done = self.spent[name] == self.wants[name]
        return Fake(cost_usd=self.spent[name], outcome="completed" if done else "max_cost")


@pytest.mark.parametrize("seed", range(20))
def test_the_budget_is_never_passed_and_never_left_while_a_job_wants_it(monkeypatch, seed):
    chance = random.Random(seed)
    night = Night(monkeypatch, **{f"job{n}": chance.uniform(0, 10) for n in range(chance.randint(1, 8))})
    own_cap, parallel, budget = chance.choice([None, 6]), chance.randint(1, 5), chance.uniform(1, 20)
    wanted = sum(min(want, own_cap or want) for want in night.wants.values())
    for total in (budget, budget, 2 * budget):
        spent = night.start(total, parallel, own_cap)
        assert spent == pytest.approx(sum(night.spent.values()))
        assert min(total, wanted) - batch.SMALLEST_START <= spent <= total + 1e-4
        assert set(night.starts.values()) <= {1}


def test_a_job_that_cannot_start_leaves_the_others_running_and_one_without_budget_is_unserved(monkeypatch):
    night = Night(monkeypatch, broken=None, fine=5, late=1)
    assert night.start(5, 1) == 5
    assert [(job.error, job.unserved) for job in night.jobs] == [
        ("the disk is full", False),
        (None, False),
        (None, True),
    ]
