"""What every engine and runtime must do. `python -m tests.runtimes` repeats this folder on each."""

import pytest

from tests.support.sandboxes import sandbox_spec


@pytest.fixture
def plan(run_id, images):
    return sandbox_spec(run_id, images.sandbox)
