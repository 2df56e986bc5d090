"""What a lane and a check of the queue have in common: each is a run inside its parent's directory."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.terms import Terms
from ralph_sandbox.engines.protocol import Engine
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.run.spec import RunSpec, Start

TRAFFIC = (ev.ModelCalled, ev.NetworkDecided, ev.Transferred, ev.ModelTransferred)


@dataclass(frozen=True)
class Parent:
    spec: RunSpec
    recorder: Recorder
    engine: Engine
    open_engine: Callable[[], Engine]

    def baseline(self) -> ev.Checked | None:
        """The check of the branch's tip, as a child's own baseline. It saves each child from running one."""
        state = self.recorder.state
        if not (check := state.check) or state.checked_commit != state.commit:
            return None
        tests = check.tests and replace(check.tests, is_baseline=True, missing=(), newly_skipped=())
        return replace(check, stage="baseline", tests=tests, lane=0)

    def copy(self, event: ev.Event, lane: int, kinds: tuple[type[ev.Event], ...]) -> None:
        """Records a child's event in the parent's journal too, if it is a warning or one of these kinds."""
        if isinstance(event, ev.Warned):
            self.recorder.warn(event.text)
        elif isinstance(event, kinds):
            self.recorder.record(replace(event, lane=lane))


def child_spec(spec: RunSpec, seed: ev.Seeded | None, commit: str) -> RunSpec:
    """The spec of a child that starts at `commit`. `seed` is the parent's."""
    assert seed
    return spec.for_child(Start(commit, "", seed.origin_base or seed.base, seed.origin_head), seed.base)


def child_terms(terms: Terms, task: str) -> Terms:
    """The parent's terms for one task. The limits on the whole run stay with the parent."""
    limits = replace(terms.limits, max_iterations=None, max_cost=None, max_tokens=None, max_time=None)
    return replace(
        terms,
        limits=limits,
        parallel=1,
        only_tasks=(task,),
        in_lane=True,
        holdout="",
        holdout_verify=(),
        branch="",
    )
