"""Opens the container engine. The rest of the program gets its `Engine` here, and knows no implementation."""

from ralph_sandbox.core.interaction import Confirm, Progress
from ralph_sandbox.engines.docker.engine import DockerEngine
from ralph_sandbox.engines.docker.install import ensure_docker
from ralph_sandbox.engines.protocol import Engine


def open_engine() -> Engine:
    """Makes a new connection to the user's engine. Raises `InfrastructureError` if none answers."""
    return DockerEngine()


def ensure_engine(progress: Progress, ask: Confirm) -> Engine:
    """Like `open_engine`, but first installs or starts an engine if none answers."""
    ensure_docker(progress, ask)
    return open_engine()
