"""One command by two routes: in a sandbox behind the gateway, or in a container on the host's network."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from ssl import SSLContext

from ralph_sandbox.engines.protocol import ContainerSpec, Mount
from ralph_sandbox.gateway.protocol import Configure, Inspect
from ralph_sandbox.sandbox.gateway import Gateway
from ralph_sandbox.sandbox.inspection import InspectionSpec
from ralph_sandbox.sandbox.job import HOME, Job
from ralph_sandbox.sandbox.sandbox import SandboxSpec
from tests.benchmarks.bench import Bench
from tests.support.gateway_harness import KEY, PLACEHOLDER, PRICES, Host, Wire, authority
from tests.support.sandboxes import drain, run_job

NAME = "server.test"  # the host's loopback, by either route
HOST_CA = authority().cert_pem.bytes().decode()
_HOSTS = {NAME: "127.0.0.1"}


@dataclass(frozen=True)
class Routes:
    """The command times itself and prints the figures, so that starting a container is no part of them."""

    bench: Bench
    port: int
    ca: str = ""  # the gateway's, if the host is read-only

    def sandboxed(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> list[float]:
        bench = self.bench
        done = run_job(
            bench.engine,
            SandboxSpec(bench.id, bench.images.sandbox, authority=self.ca),
            Job(tuple(argv), env=env or {}),
        )
        assert done.ended.code == 0, done
        return list(map(float, done.stdout))

    def direct(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> list[float]:
        bench, home = self.bench, (Mount(None, HOME, writable=True),)
        container = bench.engine.start(
            ContainerSpec(
                bench.id,
                "direct",
                bench.images.sandbox,
                tuple(argv),
                home,
                env or {},
                network="host",
                hosts=_HOSTS,
            )
        )
        try:
            stdout, stderr, end = drain(container)
        finally:
            container.remove()
        assert end.code == 0, stderr.decode()
        return list(map(float, stdout.split()))


@contextmanager
def routes_to(
    bench: Bench, handler: Callable[[Wire], None], tls: SSLContext | None = None, read_only: bool = False
) -> Iterator[Routes]:
    """`handler` serves each connection, both as an allowed host and as the gateway's model service."""
    host = Host(handler, tls)
    rule, url = [f"{NAME}:{host.port}"], f"http://127.0.0.1:{host.port}"
    configure = Configure(
        url, "api_key", KEY, allow=rule, private=rule, prices=PRICES, extra_ca=HOST_CA if read_only else ""
    )
    inspection = InspectionSpec(Inspect(read_only=True), [NAME]) if read_only else None
    gateway = Gateway(
        bench.engine,
        bench.id,
        bench.images.gateway,
        configure,
        lambda report: None,
        _HOSTS,
        inspection=inspection,
    )
    try:
        gateway.start()
        gateway.open(PLACEHOLDER)
        yield Routes(bench, host.port, inspection.ca if inspection else "")
    finally:
        gateway.stop()
        host.stop()
