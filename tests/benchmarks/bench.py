"""What every benchmark stands on: the images, a scratch folder, and none of the user's settings."""

import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ralph_sandbox.engines.docker.client import connect
from ralph_sandbox.engines.docker.engine import DockerEngine
from ralph_sandbox.engines.protocol import RUN_LABEL
from ralph_sandbox.images.ensure import ensure_images
from ralph_sandbox.images.recipe import Images, Recipe
from tests.benchmarks.figures import mebibytes
from tests.support.repos import ENV, make_repo

# Finds the container's own program, past its init process and this shell.
_INSPECT = r"""
cd "$(dirname "$(grep -ls '^Name:.python' /proc/[0-9]*/status | head -1)")" && ls fd | wc -l && cat status
"""


@dataclass(frozen=True)
class Footprint:
    """Of one process. Memory is in MiB."""

    memory: float
    peak: float
    descriptors: int

    @classmethod
    def of(cls, status: str, descriptors: int) -> "Footprint":
        return cls(mebibytes(status, "VmRSS"), mebibytes(status, "VmHWM"), descriptors)


@dataclass(frozen=True)
class Bench:
    engine: DockerEngine
    images: Images
    root: Path
    quick: bool
    note: Callable[[str], None]
    id: str = field(default_factory=lambda: f"bench-{uuid.uuid4().hex[:10]}")  # labels the baselines too

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.root))

    def small_repo(self) -> Path:
        return make_repo(self.folder(), {f"src/module_{n}.py": f"VALUE = {n}\n" for n in range(20)})

    def docker_run(self, *options: str, image: str | None = None) -> list[str]:
        """A plain container. The host's network is the quickest to start that can reach loopback."""
        common = ["--rm", "--pull=never", "--network=host", f"--label={RUN_LABEL}={self.id}"]
        return ["docker", "run", *common, *options, image or self.images.sandbox]

    def holdings(self, run_id: str) -> tuple[int, int]:
        """The run's containers and volumes."""
        filters = {"label": f"{RUN_LABEL}={run_id}"}
        with closing(connect()) as client:
            volumes = client.api.volumes(filters=filters)["Volumes"] or ()
            return len(client.api.containers(all=True, filters=filters)), len(volumes)

    def footprint(self, run_id: str, role: str) -> Footprint:
        """Of the run's gateway or keeper."""
        labels = [f"{RUN_LABEL}={run_id}", f"ralph-sandbox.role={role}"]
        with closing(connect()) as client:
            (container,) = client.containers.list(filters={"label": labels})
            descriptors, _, status = (
                container.exec_run(["sh", "-c", _INSPECT]).output.decode().partition("\n")
            )
        return Footprint.of(status, int(descriptors))

    def clear(self, run_id: str) -> None:
        self.engine.remove_containers(run_id)
        self.engine.remove_volumes(run_id)


@contextmanager
def open_bench(quick: bool, note: Callable[[str], None]) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory(prefix="ralph-bench-") as name:
        root = Path(name)
        _isolate(root)
        engine = DockerEngine()
        images = ensure_images(engine, Recipe(base=os.environ["RALPH_BASE_IMAGE"]), note)
        bench = Bench(engine, images, root, quick, note)
        try:
            yield bench
        finally:
            bench.clear(bench.id)


def _isolate(root: Path) -> None:
    base = os.environ.get("RALPH_BASE_IMAGE") or "bootstrap"
    # An installed package has its bytecode, so a setting that forbids it would only time the compiler.
    dropped = ("ANTHROPIC_", "CLAUDE_", "RALPH_", "GIT_", "PYTHONDONTWRITEBYTECODE")
    for name in [name for name in os.environ if name.startswith(dropped)]:
        del os.environ[name]
    os.environ.update({f"XDG_{kind}_HOME": str(root / kind) for kind in ("CONFIG", "STATE", "DATA", "CACHE")})
    os.environ.update(ENV, RALPH_BASE_IMAGE=base)
