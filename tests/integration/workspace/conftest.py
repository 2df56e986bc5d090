import os
import uuid

import pytest

from ralph_sandbox.workspace.rules import PathRules
from tests.support.repos import make_repo
from tests.support.workspaces import Run


@pytest.fixture(scope="module")
def start(engine, images, tmp_path_factory):
    """Seeds a workspace from a repository, or from a new one that holds the given files."""
    run_ids = []

    def start(source, seed=True, limit=1 << 29, **rules):
        folder = tmp_path_factory.mktemp("run")
        root = make_repo(folder / "repo", source) if isinstance(source, dict) else source
        run_ids.append(f"test-{uuid.uuid4().hex[:10]}")
        run = Run(
            engine, images.sandbox, run_ids[-1], root, folder / "scratch", PathRules(**rules), limit=limit
        )
        return run.start() if seed else run

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        yield start
    for run_id in run_ids:
        engine.remove_containers(run_id)
        engine.remove_volumes(run_id)
