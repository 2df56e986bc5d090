"""Plays events into a run's state, with a clock that the test owns."""

from dataclasses import replace

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.decide import decide
from ralph_sandbox.core.feedback import feedback
from ralph_sandbox.core.fold import apply, begin
from ralph_sandbox.core.terms import Limits, Terms


class Story:
    def __init__(self, limits=None, **terms):
        self.now = 1000.0
        terms = Terms("A task", "COMPLETE", limits or Limits(max_stalls=3), **terms)
        self.state = begin(ev.Started("run", "/repo", terms, at=self.now))
        self._commits = 0
        self.tell(ev.Seeded("base", "base", "ralph/run"))

    def tell(self, *events):
        for event in events:
            apply(self.state, replace(event, at=self.now))
        return self

    def iterate(
        self, ending="finished", *, tree="new", cost=0.0, seconds=0, restored=(), stranded=False, **end
    ):
        """`tree` is "new", None for no commit at all, or the name of a tree."""
        state = self.state
        self.tell(ev.IterationStarted(state.used_iterations + 1, state.listing.next))
        self.now += seconds
        self.tell(ev.ModelCalled("model", 10, 5, 0, 0, cost), ev.IterationEnded(ending, **end))
        self._commits += 1
        commit = state.commit if tree is None else f"commit{self._commits}"
        fingerprint = {None: state.fingerprint, "new": commit}.get(tree, tree)
        return self.tell(
            ev.Checkpointed(commit, "ralph/run", fingerprint, restored=restored, stranded=stranded)
        )

    def check(self, stage, ok=True, output=""):
        return self.tell(ev.Checked(stage, ok, "make test", output, "" if ok else "exit code 1"))

    def tasks(self, **done):
        rows = tuple(ev.TaskRow(name, f"Task {name}", finished) for name, finished in done.items())
        left = [row.id for row in rows if not row.done and row.id not in self.state.streaks.parked]
        return self.tell(ev.Listed(rows, left[0] if left else None))

    def resume(self, **limits):
        terms = self.state.terms
        return self.tell(ev.Resumed(replace(terms, limits=replace(terms.limits, **limits))))

    @property
    def next(self):
        return decide(self.state, self.now)

    @property
    def outcome(self):
        return getattr(self.next, "outcome", None)

    @property
    def feedback(self):
        return feedback(self.state)
