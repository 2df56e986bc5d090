"""Jobs and services, and the paths and ports that they find in every sandbox."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ralph_sandbox.gateway.protocol import MODEL_SOCKET, PROXY_SOCKET, SOCKET_DIR

HOME = "/home/agent"
WORKSPACE = "/workspace"
CACHE_DIR = "/cache"
SESSION_DIR = "/session"

MODEL_SOCKET_PATH = f"{SOCKET_DIR}/{MODEL_SOCKET}"
PROXY_SOCKET_PATH = f"{SOCKET_DIR}/{PROXY_SOCKET}"

# Loopback ports that lead to the two sockets. Below the ephemeral range, and unlike those that projects use.
PROXY_PORT = 18471
MODEL_PORT = 18472
RELAYS = ((PROXY_PORT, PROXY_SOCKET_PATH), (MODEL_PORT, MODEL_SOCKET_PATH))
PROXY_URL = f"http://127.0.0.1:{PROXY_PORT}"
MODEL_URL = f"http://127.0.0.1:{MODEL_PORT}"


def isolated_python(source: str) -> tuple[str, ...]:
    """The command that runs `source` on the image's Python, without the project's packages and variables.

    docker/sandbox/standby.py knows this command, and runs the source in a Python that is already loaded.
    """
    return ("/usr/bin/python3", "-I", "-S", "-X", "utf8", "-c", source)


@dataclass(frozen=True)
class Job:
    """One command, run in the workspace. It is sent on the sandbox's stdin, so it may hold secrets."""

    argv: tuple[str, ...]
    stdin: str = ""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    files: Mapping[str, str] = field(default_factory=dict, repr=False)  # path under HOME: text


@dataclass(frozen=True)
class LocalService:
    """A shell command that serves on the sandbox's loopback, such as a database.

    The job starts once `port` accepts a connection and the shell command `ready` succeeds. `env` is set for
    the service and for the job, so it can tell the job where the service is.
    """

    name: str
    command: str
    ready: str | None = None
    port: int | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 120  # seconds to become ready
