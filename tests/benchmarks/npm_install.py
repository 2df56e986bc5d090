"""`npm install` with a cold cache and no lock file, from a registry on loopback that speaks HTTPS.

It uses the image's npm, and one round is not counted. "Direct" is the same image and limits on the host's
network. The two hops of a tunnel, the relay and the gateway, limit the figure. Debian's npm 9 would open a
tunnel for every request, so docker/steps/adapt.sh changes one line of it.
"""

import base64
import hashlib
import io
import json
import random
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from tests.benchmarks.figures import Figure, at_most, interleave
from tests.benchmarks.routes import HOST_CA, NAME, Routes, routes_to
from tests.support.gateway_harness import Wire, reply, server_tls

FAN_OUT = 6
FILES, FILE_BYTES = 10, 5000  # of each package

INSTALL = """
mkdir /tmp/project && cd /tmp/project && echo "$AUTHORITIES" >/tmp/ca.pem
export NODE_EXTRA_CA_CERTS=/tmp/ca.pem
began=$(date +%s%N)
npm install --registry "$REGISTRY" --cache /tmp/cache --no-audit --no-fund --no-update-notifier package-0 >&2
echo "$(($(date +%s%N) - began))e-9"
test "$(ls node_modules | wc -l)" = "$PACKAGES"
"""


@dataclass(frozen=True)
class Registry:
    routes: Routes
    env: dict[str, str]
    connections: list[Wire]

    def install(self, route) -> list[float]:
        return route(("sh", "-ec", INSTALL), self.env)


def measure(bench):
    packages = bench.size(300, 10)
    yield _figure(bench, packages, "", 1.15, read_only=False)
    yield _figure(bench, packages, " from a read-only host", 1.25, read_only=True)


def _figure(bench, packages: int, how: str, target: float, read_only: bool) -> Figure:
    with registry(bench, packages, read_only) as local:
        installs = [partial(local.install, route) for route in (local.routes.sandboxed, local.routes.direct)]
        interleave(1, *installs)  # the first install is the slowest, by either route
        # Single installs differ by a fifth, which is more than the target allows.
        ours, direct = interleave(bench.size(21, 1), *installs)
    return Figure(f"`npm install` of {packages} packages{how}", ours, "Direct", direct, "s", at_most(target))


@contextmanager
def registry(bench, packages: int, read_only: bool = False) -> Iterator[Registry]:
    pages, connections = {}, []

    def serve(wire):
        connections.append(wire)
        while request := wire.read():
            wire.send(pages[request.line.split()[1]])

    with routes_to(bench, serve, server_tls(NAME), read_only) as routes:
        url = f"https://{NAME}:{routes.port}"
        for number in range(packages):
            pages |= publish(url, number, packages)
        env = {"AUTHORITIES": HOST_CA + routes.ca, "REGISTRY": url, "PACKAGES": str(packages)}
        yield Registry(routes, env, connections)


def publish(url: str, number: int, packages: int) -> dict[str, bytes]:
    """One package's replies, by path. Together they form a tree with package-0 at its root."""
    name, chance = f"package-{number}", random.Random(number)
    children = range(number * FAN_OUT + 1, min(packages, (number + 1) * FAN_OUT + 1))
    manifest = {
        "name": name,
        "version": "1.0.0",
        "dependencies": {f"package-{n}": "^1.0.0" for n in children},
    }
    files = {f"lib/part-{n}.js": f"// {chance.randbytes(FILE_BYTES // 2).hex()}\n" for n in range(FILES)}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, text in {"package.json": json.dumps(manifest), **files}.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    digest = base64.b64encode(hashlib.sha512(buffer.getvalue()).digest()).decode()
    version = {**manifest, "dist": {"tarball": f"{url}/{name}.tgz", "integrity": f"sha512-{digest}"}}
    index = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    return {
        f"/{name}": reply(json.dumps(index).encode(), headers={"content-type": "application/json"}),
        f"/{name}.tgz": reply(buffer.getvalue()),
    }
