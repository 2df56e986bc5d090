"""Readies the machine and the run's directory for an order, and takes the run's lock."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import BinaryIO

from ralph_sandbox.assets import asset_dir
from ralph_sandbox.config import wiring
from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.engines.docker.engine import DockerEngine
from ralph_sandbox.engines.images import ensure_images, has_image
from ralph_sandbox.engines.install import ensure_engine
from ralph_sandbox.engines.protocol import Engine
from ralph_sandbox.engines.system import Ask, Progress
from ralph_sandbox.launch.orders import Flags, resumed_order
from ralph_sandbox.run.order import Order
from ralph_sandbox.store.runs import RunDir, Store, write_json


@dataclass(frozen=True)
class Commission:
    run: RunDir
    order: Order
    opening: ev.Started | ev.Resumed
    lock: BinaryIO
    engine: Engine | None = None  # the connection that made it, while that is in this process


def commission(order: Order, progress: Progress, ask: Ask) -> Commission:
    ensure_engine(progress, ask)
    engine = DockerEngine()
    with ThreadPoolExecutor() as pool:
        pool.submit(engine.describe)  # it keeps the answer, which takes the engine a while
        built = ensure_images(wiring.recipe(order.config), progress, ask)
    run = Store().create()
    lock = run.lock()
    try:
        images = {"sandbox": built.sandbox, "gateway": built.gateway}
        order, terms = _freeze(engine, run, order, images, {"claude-code": _pinned_claude()})
    except BaseException:
        lock.close()
        shutil.rmtree(run.path)
        raise
    return Commission(run, order, ev.Started(run.id, str(order.repo.root), terms), lock, engine)


def recommission(
    run: RunDir,
    flags: Flags,
    progress: Progress,
    ask: Ask,
    prompt: str | None = None,
    stdin: BinaryIO | None = None,
) -> Commission:
    lock = run.lock()
    try:
        state = run.state()
        order = resumed_order(run, state, flags, prompt, stdin)
        ensure_engine(progress, ask)
        if not all(map(has_image, state.terms.images.values())):
            raise UsageError(
                f"The images that run {run.id} began with are not on this engine, and a run keeps its own.",
                f"Use the engine that it ran on, or check out {state.branch} and start a new run from there.",
            )
        engine = DockerEngine()
        order, terms = _freeze(engine, run, order, state.terms.images, state.terms.versions)
        run.drop_stale_requests()
    except BaseException:
        lock.close()
        raise
    return Commission(run, order, ev.Resumed(terms, new_prompt=prompt is not None), lock, engine)


def _freeze(
    engine: Engine, run: RunDir, order: Order, images: dict[str, str], versions: dict[str, str]
) -> tuple[Order, ev.Terms]:
    order = replace(order, config=wiring.fit_to_image(order.config, engine, run.id, images["sandbox"]))
    write_json(run.order, order.dump())
    return order, order.terms(images, {**versions, "engine": engine.describe()})


def _pinned_claude() -> str:
    step = (asset_dir("docker") / "steps" / "claude.sh").read_text(encoding="utf-8")
    return step.partition("\nversion=")[2].split()[0]
