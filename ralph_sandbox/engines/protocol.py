"""The interface to a container engine: containers, volumes and images.

The lockdown is not part of a `ContainerSpec`, because every container gets it: a read-only root, no
capabilities, no new privileges, an init process and resource limits. A broken engine raises
`InfrastructureError`; a command that fails is an `Exit` or a `BuildResult`.

A run keeps its files in volumes, not in host paths. That avoids trouble with user ids and SELinux, and lets a
remote engine work: the repository travels over the engine's connection.

To add an engine, implement `Engine` and return it from `open_engine` in connect.py. It must pass the tests in
tests/integration/contract.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, Literal, Protocol

from ralph_sandbox.core.cluster import ClusterSpec
from ralph_sandbox.core.errors import RalphError
from ralph_sandbox.core.interaction import Progress
from ralph_sandbox.core.resources import Resources

RUN_LABEL = "ralph-sandbox.run"
ROLE_LABEL = "ralph-sandbox.role"
SANDBOX_USER = "1000:1000"
# The tags of the images that we build. An engine never marks or removes an image by any other tag.
OWN_TAG = re.compile(r"ralph-sandbox-[a-z0-9]+:([a-z]+-)?[0-9a-f]{16}")
BUILD_DIR = "/run/ralph-build"
SET_VARIABLE = "ralph-env: "
# Where a container with a network must listen for another one to reach it. If it is unset, on the loopback.
ADDRESS_VARIABLE = "RALPH_ADDRESS"
KILLED = 137  # the exit code after SIGKILL
NETWORK_OPEN = 113  # the exit code of an entry script that finds its sandbox not cut off


class NetworkOpenError(RalphError):
    """A sandbox has a network. Unlike a fault, this is never tried again."""

    def __init__(self, reached: str) -> None:
        super().__init__(
            f"This cluster does not cut a sandbox off: it reached {reached}. Its job was not started.",
            'Set network = "interface" under [kubernetes], and `privileged` in deploy/base/namespace.yaml. '
            "The default needs a CNI that enforces NetworkPolicy, and an API server on another node.",
        )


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


@dataclass(frozen=True)
class BuildResult:
    succeeded: bool
    output: list[str]

    def lines_after(self, prefix: str) -> list[str]:
        """The rest of each line of output that starts with `prefix`."""
        return [line.removeprefix(prefix) for line in self.output if line.startswith(prefix)]


class Container(Protocol):
    """A started container. Its standard input ends when the controller dies, however it dies."""

    def send(self, data: bytes) -> None:
        """Writes to its stdin, from any thread. What one call sends is never mixed with another's."""

    def read(self, timeout: float) -> Output | Exit | None:
        """Returns the next chunk of output, or None on a timeout. After the last, always returns the `Exit`.

        Time during which this process was suspended does not count: the output may be there already.
        """

    def kill(self) -> None:
        """Kills it, and returns once none of its processes runs."""

    def remove(self) -> None:
        """Kills and removes it. Safe to repeat."""


class ImageStore(Protocol):
    """An engine's images. Builds use the host's network, and only one that succeeds creates `tag`."""

    def find(self, name: str) -> str | None:
        """The id of the image with this tag or id, if the engine has it."""

    def labels(self, image: str) -> Mapping[str, str]: ...

    def pull(self, name: str, progress: Progress) -> list[str]:
        """Pulls an image from its registry, and returns any error messages."""

    def push(self, image: str, name: str) -> str:
        """Sends an image to the registry that `name` begins with, and returns its reference by digest."""

    def require_usable(self) -> None:
        """Raises for an engine on which no run can work, so that no time is spent building for it."""

    def import_archive(self, tag: str, archive: BinaryIO) -> None:
        """Makes an image from a tar archive of a root file system."""

    def run_script(
        self, tag: str, parent: str, files: Mapping[str, bytes], command: Sequence[str]
    ) -> BuildResult:
        """Makes an image by running `sh COMMAND` as root on `parent`, with `files` in `BUILD_DIR`.

        The files may hold passwords, so they must reach neither the image nor its history. The script sets a
        variable in the image by printing a line of `SET_VARIABLE` and then NAME=VALUE.
        """

    def build_dockerfile(
        self, tag: str, files: Mapping[str, bytes], arguments: dict[str, str], with_logins: bool
    ) -> BuildResult:
        """Makes an image from a build context. `with_logins` lets it pull with the user's registry logins."""

    def last_used(self, image: str) -> datetime | None:
        """When the image was built or last marked as used; None on an engine that keeps no such time."""

    def mark_used(self, images: Iterable[str]) -> None:
        """Records the use on the engine, so that it counts for every user and checkout that shares it."""

    def remove_unused(self, pattern: str, since: datetime) -> None:
        """Removes our images whose name matches the glob `pattern` and that were last used before `since`."""


class Engine(Protocol):
    """A connection to a container engine. Safe to share between threads."""

    def describe(self) -> str:
        """Returns its name and version. Raises for an engine on which no run can work."""

    def memory(self) -> int | None:
        """Returns the bytes of memory that its machine has. None for a cluster."""

    def cluster(self) -> ClusterSpec | None:
        """The cluster that it runs on, with its context and namespace filled in. None for one machine."""

    def start(self, spec: ContainerSpec) -> Container:
        """Creates the container, checks that it is locked down, and only then starts it."""

    def images(self) -> AbstractContextManager[ImageStore]:
        """Opens the images of the Docker that builds for this engine, for use by one thread."""

    def find_pushed(self, names: Sequence[str]) -> list[str]:
        """The reference by digest of each image in a registry. Raises if the engine cannot pull one."""

    def use_helper_image(self, image: str) -> None:
        """Names the gateway's image, for containers of the engine's own. It must come before any `start`."""

    def command_line(self, image: str, volume: str, target: str, command: str) -> str:
        """What the user can type to run `command` in `image`, with `volume` read-only at `target`."""

    def ensure_volume(self, run_id: str, purpose: str, owner: str = SANDBOX_USER) -> str:
        """Returns the name of the run's volume for `purpose`. A missing one is created, owned by `owner`."""

    def ensure_volumes(self, run_id: str, owners: Mapping[str, str]) -> dict[str, str]:
        """`ensure_volume` for each purpose and owner in `owners`, at little more than the cost of one."""

    def has_volume(self, run_id: str, purpose: str) -> bool: ...

    def remove_volume(self, run_id: str, purpose: str) -> None: ...

    def remove_containers(self, run_id: str) -> None: ...

    def remove_volumes(self, run_id: str) -> None: ...

    def run_ids(self) -> set[str]:
        """The runs that own a container or a volume here."""

    def user_owning(self, path: Path) -> str:
        """The container user whose new files belong, on the host, to the owner of `path`."""
