import os
from contextlib import closing

import pytest

from ralph_sandbox.engines.docker.client import connect
from ralph_sandbox.engines.docker.images import DockerImageStore
from ralph_sandbox.engines.protocol import ContainerSpec, Exit, Output


@pytest.fixture(scope="session")
def base():
    return os.environ["RALPH_BASE_IMAGE"]


@pytest.fixture
def api():
    with closing(connect()) as client:
        yield client.api


@pytest.fixture
def store(api):
    return DockerImageStore(api)


@pytest.fixture
def shell(engine, run_id):
    """Runs a script that must succeed in a locked-down container, and returns what it printed."""

    def shell(image, script, user="1000:1000"):
        container = engine.start(ContainerSpec(run_id, "probe", image, ("sh", "-ec", script), user=user))
        printed = b""
        while isinstance(piece := container.read(300), Output):
            printed += piece.data
        container.remove()
        assert piece == Exit(0), printed.decode()
        return printed.decode().strip()

    return shell
