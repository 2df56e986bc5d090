"""Readies the machine and the run's directory for an order, and takes the run's lock."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from ralph_sandbox.assets import asset_dir
from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.state import State
from ralph_sandbox.engines.docker.engine import DockerEngine
from ralph_sandbox.engines.docker.install import ensure_engine
from ralph_sandbox.engines.protocol import Engine
from ralph_sandbox.host.system import Ask, Progress
from ralph_sandbox.images.ensure import ensure_images, has_image
from ralph_sandbox.launch.pinned_versions import unmet_pins
from ralph_sandbox.launch.refresh import commit_edits
from ralph_sandbox.launch.resuming import Revision, resumption
from ralph_sandbox.run import container_specs
from ralph_sandbox.run.spec import Order
from ralph_sandbox.store.runs import RunDir, Store, write_json


@dataclass(frozen=True)
class Commission:
    run: RunDir
    order: Order
    opening: ev.Started | ev.Resumed
    lock: BinaryIO
    engine: Engine | None = None  # the connection that made it, while that is in this process


def commission(
    order: Order,
    progress: Progress,
    ask: Ask,
    store: Store | None = None,
    images: dict[str, str] | None = None,
) -> Commission:
    """`images` are used in place of those that the settings describe."""
    ensure_engine(progress, ask)
    engine = DockerEngine()
    with ThreadPoolExecutor() as pool:
        pool.submit(engine.describe)  # it keeps the answer, which takes the engine a while
        images = images or _build(order, progress, ask)
    run = (store or Store()).create()
    lock = run.lock()
    try:
        order, terms = _fit(engine, run, order, images, {"claude-code": _pinned_claude()})
        order = _with_unmet_pins(engine, run, order, images)
        write_json(run.order, order.dump())
    except BaseException:
        lock.close()
        shutil.rmtree(run.path)
        raise
    return Commission(run, order, ev.Started(run.id, str(order.repo.root), terms), lock, engine)


def recommission(run: RunDir, revision: Revision, progress: Progress, ask: Ask) -> Commission:
    lock = run.lock()
    try:
        state = run.state()
        found = resumption(run, state, revision, ask)
        ensure_engine(progress, ask)
        if revision.refresh:
            images, versions = _build(found.order, progress, ask), {"claude-code": _pinned_claude()}
        else:
            images, versions = own_images(state), state.terms.versions
        engine = DockerEngine()
        order, terms = _fit(engine, run, found.order, images, versions)
        opening = ev.Resumed(terms, found.new_prompt)
        if str(order.repo.root) != state.repo:
            run.note_move(order.repo.root)
            opening = replace(opening, repo=str(order.repo.root))
        if revision.refresh:
            taken = commit_edits(order, state, found.edited)
            order = replace(order, warnings=(*order.warnings, *taken.warnings))
            opening = replace(opening, refreshed=found.edited, user_files=taken.user_files)
        elif order.rules.in_place and not state.holds_work:
            # The next checkpoint would put a protected file back, and leave nothing to refresh from.
            commit_edits(order, state, [path for path in found.edited if path in order.rules.protected_paths])
        write_json(run.order, order.dump())
        run.drop_stale_requests()
    except BaseException:
        lock.close()
        raise
    return Commission(run, order, opening, lock, engine)


def own_images(state: State) -> dict[str, str]:
    if not all(map(has_image, state.terms.images.values())):
        raise UsageError(
            f"The images that run {state.run_id} began with are not on this engine, and a run keeps its own.",
            "Use the engine that it ran on, or build new ones with `ralph-sandbox resume --refresh`.",
        )
    return state.terms.images


def _build(order: Order, progress: Progress, ask: Ask) -> dict[str, str]:
    built = ensure_images(container_specs.recipe(order.config), progress, ask)
    return {"sandbox": built.sandbox, "gateway": built.gateway}


def _fit(
    engine: Engine, run: RunDir, order: Order, images: dict[str, str], versions: dict[str, str]
) -> tuple[Order, ev.Terms]:
    order = replace(
        order, config=container_specs.fit_to_image(order.config, engine, run.id, images["sandbox"])
    )
    return order, order.terms(images, {**versions, "engine": engine.describe()})


def _with_unmet_pins(engine: Engine, run: RunDir, order: Order, images: dict[str, str]) -> Order:
    config = order.config
    place = order.repo.root, Path(config.folder)
    unmet = unmet_pins(engine, run.id, images["sandbox"], *place, config.settings.image.tools)
    return replace(order, warnings=(*order.warnings, *unmet))


def _pinned_claude() -> str:
    step = (asset_dir("docker") / "steps" / "claude.sh").read_text(encoding="utf-8")
    return step.partition("\nversion=")[2].split()[0]
