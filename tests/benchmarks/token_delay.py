"""The delay that the gateway adds to a streamed token, on each provider, from inside a sandbox.

It is timed from the server's write to the client's read, with tokens 5 ms apart in each provider's own
format. The figure is that of one hop through the gateway's broker, which meters each event. Bedrock's, whose
events are in binary frames, is the highest.
"""

import time
from contextlib import ExitStack
from functools import partial

from ralph_sandbox.config.services import SERVICE_NAMES
from ralph_sandbox.gateway.protocol import Configure, Secret, Service, UseService
from ralph_sandbox.sandbox.gateway import Gateway
from ralph_sandbox.sandbox.job import MODEL_SOCKET_PATH
from tests.benchmarks.figures import Figure, Target, interleave
from tests.benchmarks.gateway_speed import CLIENT
from tests.benchmarks.routes import Routes
from tests.support.clouds import as_frames
from tests.support.gateway_harness import (
    KEY,
    PLACEHOLDER,
    PRICES,
    STREAM_END,
    STREAM_HEAD,
    STREAM_START,
    Host,
    chunk,
    event,
)

TOKEN_GAP = 0.005
PATHS = {
    "bedrock": "/model/m/invoke-with-response-stream",
    "vertex": "/v1/projects/p/locations/r/publishers/anthropic/models/m:streamRawPredict",
    "openai": "/v1/responses",
}
TARGET = Target("adds under 2 ms", lambda ours, baseline: ours - baseline < 0.002)


def token(bench):
    for api, name in SERVICE_NAMES.items():
        ours, direct = _measure(bench, api, bench.size(200, 20))
        yield Figure(f"Delay of a streamed token, {name}", ours, "Direct", direct, "s", TARGET)


def _stream(api, tokens, wire):
    head, start, end, wrap = STREAM_HEAD, STREAM_START, STREAM_END, bytes
    if api == "bedrock":
        head, wrap = head.replace(b"text/event-stream", b"application/vnd.amazon.eventstream"), as_frames
    elif api == "openai":
        start = event("response.created", response={})
        end = event("response.completed", response={"usage": {"input_tokens": 1, "output_tokens": 1}})
    wire.read()
    wire.send(head + chunk(wrap(start)))
    for _ in range(tokens):
        time.sleep(TOKEN_GAP)
        now = f"|{time.monotonic()}|"
        kind, delta = (
            ("response.output_text.delta", now) if api == "openai" else ("content_block_delta", {"text": now})
        )
        wire.send(chunk(wrap(event(kind, delta=delta))))
    wire.send(chunk(wrap(end)) + chunk(b""))


def _measure(bench, api, tokens):
    def delays(route, address):
        taken = route((*CLIENT, "listen", PLACEHOLDER, str(address), PATHS.get(api, "/v1/messages")))
        assert len(taken) == tokens
        return taken

    with ExitStack() as stack:
        host = Host(partial(_stream, api, tokens))
        stack.callback(host.stop)
        url, routes = f"http://127.0.0.1:{host.port}", Routes(bench, host.port)
        configure = Configure(url, "api_key", KEY, prices=PRICES)
        gateway = Gateway(bench.engine, bench.id, bench.images.gateway, configure, lambda report: None)
        stack.callback(gateway.stop)
        gateway.start()
        for command in (
            Service(api, url, PRICES, "r", "p", {"m": "m"}),
            Secret(api, "auth_token", KEY),
            UseService(api),
        ):
            gateway.tell(command)
        gateway.open(PLACEHOLDER)
        sandboxed = partial(delays, routes.sandboxed, MODEL_SOCKET_PATH)
        return interleave(bench.size(3, 1), sandboxed, partial(delays, routes.direct, host.port))
