"""Serves the demo's scripted model from a container on the gateway's network.

On Docker Desktop, a rootless engine or a remote one, the gateway's loopback is not this machine's.
"""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files

from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.core.resources import Resources
from ralph_sandbox.core.text import one_line
from ralph_sandbox.core.units import MIB
from ralph_sandbox.engines.protocol import Container, ContainerSpec, Engine, Output

START_SECONDS = 120
RESOURCES = Resources(memory=256 * MIB, cpus=1, processes=128, tmp=16 * MIB)

# The `demo` package needs only the standard library. It arrives on standard input, whose end stops the model.
_SERVE = """
import json, pathlib, sys
folder = pathlib.Path("/tmp/ralph_sandbox/demo")
folder.mkdir(parents=True)
for name, text in json.loads(sys.stdin.readline()).items():
    (folder / name).write_text(text, encoding="utf-8")
sys.path.insert(0, "/tmp")
from ralph_sandbox.demo import example, model
with model.ScriptedModel(*example.SCRIPT) as served:
    print(served.url, flush=True)
    sys.stdin.read()
"""


@contextmanager
def demo_model(engine: Engine, image: str) -> Iterator[str]:
    """Gives the model's URL, as the gateway reaches it. `image` is the gateway's."""
    modules = (each for each in files("ralph_sandbox.demo").iterdir() if each.name.endswith(".py"))
    sources = {module.name: module.read_text(encoding="utf-8") for module in modules}
    command = ("python3", "-I", "-S", "-c", _SERVE)
    owner = f"demo-{uuid.uuid4().hex[:10]}"  # not the run, which removes all its containers after a fault
    container = engine.start(
        ContainerSpec(owner, "model", image, command, resources=RESOURCES, network="host")
    )
    try:
        container.send(json.dumps(sources).encode() + b"\n")
        yield _url(container)
    finally:
        container.remove()


def _url(container: Container) -> str:
    printed = {"stdout": b"", "stderr": b""}
    while isinstance(piece := container.read(START_SECONDS), Output):
        printed[piece.stream] += piece.data
        if printed["stdout"].endswith(b"\n"):
            return printed["stdout"].decode().strip()
    cause = one_line(printed["stderr"].decode(errors="replace").strip().rpartition("\n")[2]) or "it is silent"
    raise InfrastructureError(
        f"The demo's scripted model did not start: {cause}.", "Run `ralph-sandbox doctor`."
    )
