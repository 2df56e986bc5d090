"""Whole runs, through the command line."""

from contextlib import ExitStack

import pytest

from ralph_sandbox.demo.model import ScriptedModel
from ralph_sandbox.engines.docker.client import connect
from tests.support.command import Command
from tests.support.repos import make_repo
from tests.support.responses_model import ScriptedResponses


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "my project", {"README.md": "A project.\n"})


@pytest.fixture
def ralph(repo, tmp_path, engine, images):
    command = Command(repo, tmp_path)
    yield command
    command.stop()
    for run in command.runs:
        engine.remove_containers(run.id)
        engine.remove_volumes(run.id)


@pytest.fixture
def script(ralph):
    """Starts a scripted model, and points `ralph` at it."""
    with ExitStack() as stack:

        def start(*conversations, variable="ANTHROPIC_API_KEY", **options):
            return ralph.use(stack.enter_context(ScriptedModel(*conversations, **options)), variable)

        yield start


@pytest.fixture
def openai_script(ralph):
    """Starts a scripted Responses API, and points `ralph` at it too. Call it after `script`."""
    with ExitStack() as stack:

        def start(*conversations):
            model = stack.enter_context(ScriptedResponses(*conversations))
            ralph.env |= model.env
            return model

        yield start


@pytest.fixture(scope="session")
def docker_api():
    return connect().api
