"""A tunnel's throughput, from inside a sandbox.

The download has two hops, the sandbox's relay and the gateway, and both are in Python. That limits the
figure. The baseline has one hop, a `socat` on the host.
"""

import socket
import subprocess
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ralph_sandbox.core.units import MIB
from ralph_sandbox.sandbox.job import PROXY_PORT
from tests.benchmarks.figures import FLAT, Figure, Target, interleave
from tests.benchmarks.routes import NAME, routes_to

CLIENT = ("python3", "-c", Path(__file__).with_name("client.py").read_text())
SOCAT_BUFFER, LARGE_BUFFER = 8 * 1024, 256 * 1024  # its default, and that of the sandbox's relay


def tunnel(bench):
    size = bench.size(1024, 50)

    def send(wire):
        block = bytes(MIB)
        for _ in range(int(wire.file.readline())):
            wire.send(block)

    def ours(mebibytes=size):
        return routes.sandboxed(
            (*CLIENT, "download", str(mebibytes), str(PROXY_PORT), f"{NAME}:{routes.port}")
        )

    def socat(buffer):
        with relay(routes.port, buffer) as relay_port:
            return routes.direct((*CLIENT, "download", str(size), str(relay_port)))

    with routes_to(bench, send) as routes:
        ours(size // 10)
        before = bench.footprint(bench.id, "gateway").peak
        speeds = interleave(
            bench.size(5, 1), ours, partial(socat, SOCAT_BUFFER), partial(socat, LARGE_BUFFER)
        )
        after = bench.footprint(bench.id, "gateway").peak
    half = Target("at least 0.5x", lambda ours, baseline: ours >= baseline / 2)
    yield Figure(f"{size:,} MiB through a tunnel", speeds[0], "`socat`", speeds[1], "MiB/s", half)
    yield Figure("The same", speeds[0], f"`socat -b {LARGE_BUFFER}`", speeds[2], "MiB/s")
    yield Figure("The gateway's peak memory", after, f"After {size // 10} MiB", before, "MiB", FLAT)


@contextmanager
def relay(port, buffer):
    """Gives the port on which `socat` awaits one connection."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        free = spare.getsockname()[1]
    argv = ["socat", "-d", "-d", f"-b{buffer}", f"TCP-LISTEN:{free},bind=127.0.0.1", f"TCP:127.0.0.1:{port}"]
    with subprocess.Popen(argv, stderr=subprocess.PIPE) as process:
        try:
            assert any(b"listening" in line for line in process.stderr)
            yield free
        finally:
            process.kill()
