"""Removes what runs left behind. Never a live run, work that is on no branch yet, or a branch."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from ralph_sandbox.core.errors import RalphError, UsageError
from ralph_sandbox.core.units import format_size
from ralph_sandbox.engines.protocol import Engine
from ralph_sandbox.launch.temporary import remove, remove_abandoned, temporary_store
from ralph_sandbox.store.dependencies import Archives
from ralph_sandbox.store.files import read_json
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.store.runs import Store
from ralph_sandbox.workspace.branch import is_only_copy

CACHE = "dependency-cache"  # stands in for a run's id


@dataclass(frozen=True)
class Cleanup:
    run_id: str
    removed: str = ""
    kept: str = ""  # the reason, if it was kept


def clean(
    store: Store, engine: Engine, before: float, dry_run: bool, whole_cache: bool = False
) -> Iterator[Cleanup]:
    """Cleans up, and yields what it did. Records and downloads last used before the time `before` go too."""
    for run_id in remove_abandoned(engine, dry_run):
        yield Cleanup(run_id, removed="what a command such as `check` left when it was killed")
    on_engine = engine.run_ids() - {run.id for run in temporary_store(engine.cluster()).directories()}
    for run in store.runs():
        own = {run.id, *(child.id for child in run.children())}
        leftovers = not own.isdisjoint(on_engine)
        on_engine -= own
        if leftovers or run.journal.stat().st_mtime < before:
            yield _clean_run(run, engine, leftovers, before, dry_run)
        elif (place := _other_place(run, engine)) and _may_have_left_something(run):
            yield Cleanup(run.id, kept=f"it ran {place}, which this `clean` did not look at")
    for run in store.directories():
        if run.id in on_engine and not (run.journal.exists() or run.is_live()):
            on_engine.remove(run.id)
            if not dry_run:
                remove(run, engine)
            yield Cleanup(run.id, removed="what a run left that was killed before it began")
    for run_id in sorted(on_engine):
        yield Cleanup(run_id, kept="it is not in this run store, so it may be another user's")
    if unused := [found for found in Archives(store.root).listing() if whole_cache or found.used_at < before]:
        for archive in () if dry_run else unused:
            archive.path.unlink(missing_ok=True)
        size = format_size(sum(archive.size for archive in unused))
        yield Cleanup(CACHE, removed=f"{size} of cached downloads")


def _clean_run(run: RunDir, engine: Engine, leftovers: bool, before: float, dry_run: bool) -> Cleanup:
    try:
        lock = run.lock()
    except UsageError:
        return Cleanup(run.id, kept="it is running")
    with lock:
        try:
            state = run.state()
        except RalphError as error:
            return Cleanup(run.id, kept=error.cause)
        ids = [run.id, *(child.id for child in run.children())]
        if leftovers and not dry_run:
            for run_id in ids:
                engine.remove_containers(run_id)
        # Without leftovers here, its volumes may still be on another engine.
        unsaved = state.holds_work and (state.end is None or _other_place(run, engine))
        if is_only_copy(state) if leftovers else unsaved:
            how = "`ralph-sandbox status` tells how to get it" if state.stranded else "`resume` brings it in"
            return Cleanup(run.id, kept=f"its volume may hold work that is not on its branch: {how}")
        if any(lane.state().holds_work for lane in run.children() if lane.is_lane and lane.started()):
            return Cleanup(
                run.id, kept="a lane's volume may hold work that is on no branch: `resume` saves it"
            )
        old = run.journal.stat().st_mtime < before
        if leftovers and not dry_run:
            for run_id in ids:
                engine.remove_volumes(run_id)
        if old and not dry_run:
            shutil.rmtree(run.path)
        parts = ["its containers and volumes"] * leftovers + ["its journal and report"] * old
        return Cleanup(run.id, removed=", and ".join(parts))


def _other_place(run: RunDir, engine: Engine) -> str | None:
    """Where it ran, if that was not on this kind of engine, or not in this context and namespace."""
    stored = read_json(run.spec_file).get("config", {}).get("settings", {})
    cluster = engine.cluster()
    if stored.get("engine") != "kubernetes":
        return "on Docker" if cluster else None
    context, namespace = stored["kubernetes"]["context"], stored["kubernetes"]["namespace"]
    if cluster and (cluster.context, cluster.namespace) == (context, namespace):
        return None
    return f"in the namespace {namespace} of {context or 'a cluster'}"


def _may_have_left_something(run: RunDir) -> bool:
    with suppress(RalphError):
        state, is_live = run.state_and_liveness()
        return not is_live and (state.end is None or state.holds_work)
    return False
