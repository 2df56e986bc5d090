"""Prepares a new run: starts the engine, builds the images, and makes and locks the run's directory."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from ralph_sandbox.assets import asset_dir
from ralph_sandbox.core import events as ev
from ralph_sandbox.core.interaction import Confirm, Progress
from ralph_sandbox.core.terms import Terms
from ralph_sandbox.engines.connect import ensure_engine
from ralph_sandbox.engines.protocol import Engine
from ralph_sandbox.images.ensure import ensure_images
from ralph_sandbox.launch.pinned_versions import unmet_pins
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
        images = images or build_images(engine, spec, progress, ask)
    engine.use_helper_image(images["gateway"])
    run = (store or Store()).create()
    lock = run.lock()
    try:
        spec, terms = with_terms(engine, run, spec, images, {"claude-code": pinned_claude()})
        place, tools = (spec.repo.root, Path(spec.config.folder)), spec.config.settings.image.tools
        unmet = unmet_pins(engine, run.id, images["sandbox"], *place, tools)
        spec = spec.with_warnings(*unmet)
        store_spec(run, spec)
    except BaseException:
        lock.close()
        shutil.rmtree(run.path)
        raise
    return PreparedRun(run, spec, ev.Started(run.id, str(spec.repo.root), terms), lock, engine)


def store_spec(run: RunDir, spec: RunSpec) -> None:
    if spec.holdout:
        write_file(run.holdout, spec.holdout)
    write_json(run.spec_file, spec.dump())


def build_images(engine: Engine, spec: RunSpec, progress: Progress, ask: Confirm) -> dict[str, str]:
    built = ensure_images(engine, container_specs.recipe(spec.config), progress, ask)
    return {"sandbox": built.sandbox, "gateway": built.gateway}


def with_terms(
    engine: Engine, run: RunDir, spec: RunSpec, images: dict[str, str], versions: dict[str, str]
) -> tuple[RunSpec, Terms]:
    config = container_specs.fit_to_image(spec.config, engine, run.id, images["sandbox"])
    spec = replace(spec, config=config.tied_to(engine.cluster()))
    spec = spec.with_warnings(*memory_warnings(spec, engine))
    return spec, spec.terms(images, {**versions, "engine": engine.describe()})


def pinned_claude() -> str:
    step = (asset_dir("docker") / "steps" / "claude.sh").read_text(encoding="utf-8")
    return step.partition("\nversion=")[2].split()[0]
