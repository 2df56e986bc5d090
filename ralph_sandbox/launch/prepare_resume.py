"""Prepares a stored run to go on: takes in the user's changes, and finds or renews its images."""

from dataclasses import replace

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.interaction import Confirm, Progress
from ralph_sandbox.core.state import State
from ralph_sandbox.engines.connect import ensure_engine
from ralph_sandbox.engines.protocol import Engine
from ralph_sandbox.images.ensure import has_image
from ralph_sandbox.launch.prepare import PreparedRun, build_images, pinned_claude, store_spec, with_terms
from ralph_sandbox.launch.refresh import commit_edits
from ralph_sandbox.launch.resuming import ResumeRequest, plan_resume
from ralph_sandbox.store.run_dir import RunDir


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
            images, versions = (
                build_images(engine, found.spec, progress, ask),
                {"claude-code": pinned_claude()},
            )
        else:
            images, versions = own_images(engine, state), state.terms.versions
        spec, terms = with_terms(engine, run, found.spec, images, versions)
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
        store_spec(run, spec)
        run.drop_stale_requests()
        run.report.unlink(missing_ok=True)  # it tells of an ending that no longer stands
    except BaseException:
        lock.close()
        raise
    return PreparedRun(run, spec, opening, lock, engine)


def own_images(engine: Engine, state: State) -> dict[str, str]:
    """The images that the run began with. They may be gone, since long unused ones are removed."""
    if not all(has_image(engine, image) for image in state.terms.images.values()):
        raise UsageError(
            f"The images that run {state.run_id} began with are not on this engine, and a run keeps its own.",
            "Use the engine that it ran on, or build new ones with `ralph-sandbox resume --refresh`.",
        )
    engine.use_helper_image(state.terms.images["gateway"])
    return state.terms.images
