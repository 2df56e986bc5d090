"""Returns a stopped run to an iteration's checkpoint, and keeps the later work on a branch of its own."""

import threading
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.decide import Stop
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.fold import apply
from ralph_sandbox.core.interaction import Confirm, Progress
from ralph_sandbox.core.state import State
from ralph_sandbox.engines.connect import ensure_engine
from ralph_sandbox.findings.changes import branch_span, require_own_branch
from ralph_sandbox.launch.ending import append_events, ended
from ralph_sandbox.launch.prepare_resume import own_images
from ralph_sandbox.launch.resuming import stored_spec
from ralph_sandbox.run.containers import RunContainers
from ralph_sandbox.run.controls import Controls
from ralph_sandbox.run.lanes.child import child_spec
from ralph_sandbox.run.loop import Loop
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.store.files import write_json
from ralph_sandbox.store.journal import Reader
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.views.following import with_states
from ralph_sandbox.views.wording import checkpoint_name
from ralph_sandbox.workspace.branch import PREFIX, is_checked_out
from ralph_sandbox.workspace.repo import Repo


@dataclass(frozen=True)
class RollbackPlan:
    event: ev.RolledBack  # without `kept`, which is known only once it is done
    listing: ev.Listed  # as it was then
    undone: list[int]  # the iterations that stand now, and then will not
    changes_nothing: bool
    warnings: list[str]


def plan_rollback(run: RunDir, number: int) -> RollbackPlan:
    """Works out the rollback and changes nothing. Raises if it cannot be done."""
    state = run.state()
    require_own_branch(state)
    work = branch_span(state)
    event, listing = _position(run, state, number)
    _require_possible(work.repo, state, event)
    after = run.state()
    apply(after, event)
    undone = [
        new.number
        for old, new in zip(state.iterations, after.iterations, strict=True)
        if new.undone > old.undone
    ]
    same = (
        work.end == state.commit == event.commit
        and number == state.standing
        and not (state.stranded or state.lanes.open)
    )
    return RollbackPlan(event, listing, undone, same, _warnings(work.repo, state, event, work.end))


def roll_back(run: RunDir, plan: RollbackPlan, progress: Progress, ask: Confirm) -> ev.RolledBack:
    """The caller holds the run's lock. If this is interrupted, doing it again finishes it."""
    state = run.state()
    if state.last and state.last.commit is None:
        progress(f"Saving the files of iteration {state.last.number}, which was interrupted.")
        spec = stored_spec(run, state, {})
        state = _save_cut_iteration(run, state, spec, progress, ask)
        write_json(
            run.spec_file, spec.dump()
        )  # with any limit that was raised, which `Resumed` takes as stored
    for lane in state.lanes.open.values():
        child = run.child("lane", lane.number)
        if child.started() and (own := child.state()).holds_work:
            progress(f"Saving the files of lane {lane.number}, which was interrupted, on {lane.branch}.")
            spec = child_spec(stored_spec(run, state, {}), state.seed, lane.start.base)
            _save_cut_iteration(child, own, spec, progress, ask)
    repo, target = Repo(Path(state.repo)), plan.event.commit
    tip = repo.tip(str(state.branch))
    # The user may have reset the branch, so the last checkpoint need not be in its history.
    later = repo.git.line("merge-base", "--independent", state.commit, tip or state.commit).split()
    kept = tuple(_keep(repo, run.id, commit) for commit in later if not repo.contains(target, commit))
    repo.git.run(
        "update-ref", "--no-deref", "-m", "ralph-sandbox", f"refs/heads/{state.branch}", target, tip or ""
    )
    event = replace(plan.event, kept=kept)
    apply(state, event)
    apply(state, plan.listing)
    stop = Stop("cancelled", f"It was rolled back to {checkpoint_name(event.iteration)}.")
    append_events(run, event, plan.listing, ended(stop, repo, state))
    return event


def _position(run: RunDir, state: State, number: int) -> tuple[ev.RolledBack, ev.Listed]:
    """What the run knew while its branch was at that iteration's checkpoint."""
    if number > len(state.iterations):
        raise UsageError(
            f"Run {run.id} has no iteration {number}.",
            f"Choose from 0, the start, to {len(state.iterations)}.",
        )
    found = None
    for event, then in with_states(Reader(run.journal).read()):
        is_there = len(then.iterations) == number and (then.last is None or then.last.commit == then.commit)
        if (
            is_there
            and not event.lane
            and isinstance(event, ev.Seeded | ev.Checkpointed | ev.Listed)
            and then.standing == number
        ):
            known = (then.fingerprint, then.user_commit, dict(then.user_files))
            found = ev.RolledBack(number, then.commit, (), *known), then.listing
    if found is None:
        raise UsageError(f"Iteration {number} has no checkpoint.", "It gets one when the run is resumed.")
    return found


def _require_possible(repo: Repo, state: State, event: ev.RolledBack) -> None:
    if state.terms.in_place or state.terms.mode != "build":
        raise UsageError(
            f"Run {state.run_id} writes into your working tree, which rollback does not touch.",
            f"To get a file as it was then: git restore --source={event.commit[:12]} -- PATH",
        )
    if not repo.has(event.commit):
        raise UsageError(
            f"That checkpoint, {event.commit[:12]}, is no longer in {repo.root}.", "Choose another."
        )
    if is_checked_out(repo, str(state.branch)):
        raise UsageError(f"{state.branch} is checked out.", "Switch to another branch, then roll back.")


def _warnings(repo: Repo, state: State, event: ev.RolledBack, tip: str) -> list[str]:
    head = repo.head()
    merged = repo.merge_base(head, tip)
    causes = {
        "Your own later commits and edits are undone too. They stay with the later work.": (
            tip != state.commit or state.user_commit != event.user_commit
        ),
        "What you have merged of the later work stays in your branch.": merged
        and not repo.contains(event.commit, merged),
        "The open lanes are given up. Their work stays on their own branches.": state.lanes.open,
        "The next `ralph-sandbox pr` replaces what was pushed.": state.published and state.published.commit,
    }
    stranded = [
        f"{text} The next resume discards it." for text in state.warnings if text.startswith(ev.RESCUE)
    ]
    return [text for text, applies in causes.items() if applies] + stranded


def _keep(repo: Repo, run_id: str, commit: str) -> str:
    """Returns a branch at `commit`, which it makes unless an earlier rollback has."""
    names = (f"{PREFIX}/{run_id}-undone-{number}" for number in count(1))
    name = next(name for name in names if repo.tip(name) in (None, commit))
    repo.git.run("update-ref", "--no-deref", "-m", "ralph-sandbox", f"refs/heads/{name}", commit)
    return name


def _save_cut_iteration(run: RunDir, state: State, spec: RunSpec, progress: Progress, ask: Confirm) -> State:
    """Brings the files on the run's volume to its branch, as `resume` would. It needs no key."""
    engine = ensure_engine(progress, ask, spec.config.settings.cluster)
    own_images(engine, state)
    with (
        Recorder(run, ev.Resumed(state.terms), []) as recorder,
        RunContainers(engine, run, spec, recorder) as containers,
    ):
        containers.start()
        Loop(containers, spec, recorder, Controls(run, recorder, threading.Event()), str).recover()
        if recorder.state.holds_work:
            progress(f"{ev.RESCUE} To get it before the next resume: {containers.workspace.rescue_hint()}")
    if not recorder.state.holds_work:
        engine.remove_volumes(run.id)
    return recorder.state
