"""Prepares a run: starts the engine, builds the images, and makes and locks the run's directory."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from ralph_sandbox.assets import asset_dir
from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.interaction import Confirm, Progress
from ralph_sandbox.core.state import State
from ralph_sandbox.core.terms import Terms
from ralph_sandbox.engines.connect import ensure_engine
from ralph_sandbox.engines.protocol import Engine
from ralph_sandbox.images.ensure import ensure_images, has_image
from ralph_sandbox.launch.pinned_versions import unmet_pins
from ralph_sandbox.launch.refresh import commit_edits
from ralph_sandbox.launch.resuming import ResumeRequest, plan_resume
from ralph_sandbox.launch.task_choice import memory_warnings
from ralph_sandbox.run import container_specs
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.store.files import write_file, write_json
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.store.runs import Store


@dataclass(frozen=True)
class PreparedRun:
    run: RunDir
    spec: RunSpec
    opening: ev.Started | ev.Resumed
    lock: BinaryIO
    engine: Engine | None = None  # an open connection, unless the run was detached


def prepare(
    spec: RunSpec,
    progress: Progress,
    ask: Confirm,
    store: Store | None = None,
    images: dict[str, str] | None = None,
) -> PreparedRun:
    """Prepares a new run. `images` are used in place of those that the settings describe."""
    engine = ensure_engine(progress, ask, spec.config.settings.cluster)
    with ThreadPoolExecutor() as pool:
        pool.submit(engine.describe)  # slow but cached, so overlap it with the build
        images = images or _build(engine, spec, progress, ask)
    engine.use_helper_image(images["gateway"])
    run = (store or Store()).create()
    lock = run.lock()
    try:
        spec, terms = _with_terms(engine, run, spec, images, {"claude-code": _pinned_claude()})
        place, tools = (spec.repo.root, Path(spec.config.folder)), spec.config.settings.image.tools
        unmet = unmet_pins(engine, run.id, images["sandbox"], *place, tools)
        spec = spec.with_warnings(*unmet)
        _store(run, spec)
    except BaseException:
        lock.close()
        shutil.rmtree(run.path)
        raise
    return PreparedRun(run, spec, ev.Started(run.id, str(spec.repo.root), terms), lock, engine)


def prepare_resume(run: RunDir, request: ResumeRequest, progress: Progress, ask: Confirm) -> PreparedRun:
    """Prepares a stored run to go on, with the changes that the user asks for."""
    lock = run.lock()
    try:
        state = run.state()
        found = plan_resume(run, state, request, ask)
        engine = ensure_engine(progress, ask, found.spec.config.settings.cluster)
        if engine.cluster():  # a killed controller's pods may still hold the claim
            engine.remove_containers(run.id)
        if request.refresh:
            images, versions = _build(engine, found.spec, progress, ask), {"claude-code": _pinned_claude()}
        else:
            images, versions = own_images(engine, state), state.terms.versions
        spec, terms = _with_terms(engine, run, found.spec, images, versions)
        opening = ev.Resumed(terms, found.new_prompt)
        if str(spec.repo.root) != state.repo:
            run.record_move(spec.repo.root)
            opening = replace(opening, repo=str(spec.repo.root))
        if request.refresh:
            taken = commit_edits(spec, state, found.edited)
            spec = spec.with_warnings(*taken.warnings)
            opening = replace(opening, refreshed=found.edited, user_files=taken.user_files)
        elif spec.rules.in_place and not state.holds_work:
            # Commit the user's edits to protected files, or the next checkpoint would undo them.
            commit_edits(spec, state, [path for path in found.edited if path in spec.rules.protected_paths])
        _store(run, spec)
        run.drop_stale_requests()
        run.report.unlink(missing_ok=True)  # it tells of an ending that no longer stands
    except BaseException:
        lock.close()
        raise
    return PreparedRun(run, spec, opening, lock, engine)


def own_images(engine: Engine, state: State) -> dict[str, str]:
    if not all(has_image(engine, image) for image in state.terms.images.values()):
        raise UsageError(
            f"The images that run {state.run_id} began with are not on this engine, and a run keeps its own.",
            "Use the engine that it ran on, or build new ones with `ralph-sandbox resume --refresh`.",
        )
    engine.use_helper_image(state.terms.images["gateway"])
    return state.terms.images


def _store(run: RunDir, spec: RunSpec) -> None:
    if spec.holdout:
        write_file(run.holdout, spec.holdout)
    write_json(run.spec_file, spec.dump())


def _build(engine: Engine, spec: RunSpec, progress: Progress, ask: Confirm) -> dict[str, str]:
    built = ensure_images(engine, container_specs.recipe(spec.config), progress, ask)
    return {"sandbox": built.sandbox, "gateway": built.gateway}


def _with_terms(
    engine: Engine, run: RunDir, spec: RunSpec, images: dict[str, str], versions: dict[str, str]
) -> tuple[RunSpec, Terms]:
    config = container_specs.fit_to_image(spec.config, engine, run.id, images["sandbox"])
    spec = replace(spec, config=config.tied_to(engine.cluster()))
    spec = spec.with_warnings(*memory_warnings(spec, engine))
    return spec, spec.terms(images, {**versions, "engine": engine.describe()})


def _pinned_claude() -> str:
    step = (asset_dir("docker") / "steps" / "claude.sh").read_text(encoding="utf-8")
    return step.partition("\nversion=")[2].split()[0]
