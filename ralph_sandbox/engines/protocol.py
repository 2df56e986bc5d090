"""What a run needs of a container engine.

A spec describes outcomes. The lockdown is not part of it, because no container goes without: a read-only
root, no capabilities, no new privileges, an init process and resource limits. A broken engine raises
`InfrastructureError`; a command that fails is an `Exit`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from ralph_sandbox.core.resources import Resources

RUN_LABEL = "ralph-sandbox.run"
SANDBOX_USER = "1000:1000"


@dataclass(frozen=True)
class Mount:
    """A named volume (`str`), a path on the host (`Path`) or an empty folder in memory (`None`)."""

    source: str | Path | None
    target: str
    writable: bool = False


@dataclass(frozen=True)
class ContainerSpec:
    run_id: str
    role: str
    image: str
    command: tuple[str, ...]
    mounts: tuple[Mount, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)  # visible to the engine's users: no secrets
    user: str = SANDBOX_USER
    resources: Resources = field(default_factory=Resources)
    network: Literal["none", "host"] = "none"
    hosts: Mapping[str, str] = field(default_factory=dict)  # extra names, as in /etc/hosts
    sockets: bool = True  # False: the command opens none, so not even `localhost` has to resolve
    runtime: str | None = None
    own_init: bool = False  # the command is the init process: it runs as process 1 and reaps orphans


@dataclass(frozen=True)
class Output:
    stream: Literal["stdout", "stderr"]
    data: bytes


@dataclass(frozen=True)
class Exit:
    code: int
    out_of_memory: bool = False


class Container(Protocol):
    """A started container. Its standard input ends when the controller dies, however it dies."""

    def send(self, data: bytes) -> None:
        """Any thread may send. What one call sends is never mixed with another's."""

    def read(self, timeout: float) -> Output | Exit | None:
        """The next piece of output (not a line), then the `Exit` for ever after; None on a timeout.

        Time during which this process was suspended does not count: the output may be there already.
        """

    def kill(self) -> None:
        """Returns once no process of the container runs."""

    def remove(self) -> None:
        """Kills and removes it. Safe to repeat."""


class Engine(Protocol):
    """Safe to share between threads."""

    def describe(self) -> str:
        """Its name and version."""

    def start(self, spec: ContainerSpec) -> Container:
        """Creates the container, checks that it is locked down, and only then starts it."""

    def ensure_volume(self, run_id: str, purpose: str, owner: str = SANDBOX_USER) -> str:
        """The name of the run's volume for `purpose`. A new one is empty, and `owner` can write it."""

    def ensure_volumes(self, run_id: str, owners: Mapping[str, str]) -> dict[str, str]:
        """The same for each purpose in `owners`, at little more than the cost of one."""

    def has_volume(self, run_id: str, purpose: str) -> bool: ...

    def remove_volume(self, run_id: str, purpose: str) -> None: ...

    def remove_containers(self, run_id: str) -> None: ...

    def remove_volumes(self, run_id: str) -> None: ...

    def run_ids(self) -> set[str]:
        """The runs that own a container or a volume here."""

    def user_owning(self, path: Path) -> str:
        """The container user whose new files belong, on the host, to the owner of `path`."""
