import fcntl
import select
import signal
import socket
import stat
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from ralph_sandbox.gateway.protocol import (
    COMMANDS,
    MODEL_SOCKET,
    SILENT,
    Configure,
    Heartbeat,
    Open,
    Opened,
    Ready,
    Recorded,
    Usage,
    decode,
    encode,
)
from tests.support.gateway_harness import (
    DEADLINE,
    KEY,
    PRICES,
    STREAM_HEAD,
    STREAM_START,
    Host,
    Wire,
    chunk,
    message,
    reply,
)

CONFIGURE = Configure("http://127.0.0.1:1", "api_key", KEY, prices=PRICES)


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory() as name:  # pytest's own paths can be too long for a socket
        yield Path(name)


@pytest.fixture
def process(folder):
    command = [sys.executable, "-m", "ralph_sandbox.gateway", folder]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0) as process:
        yield process
        process.kill()


def call(folder, request):
    client = Wire(socket.socket(socket.AF_UNIX))
    request.addfinalizer(client.close)
    client.sock.connect(str(folder / MODEL_SOCKET))
    return client.send(
        'POST /v1/messages HTTP/1.1\r\nHost: x\r\nx-api-key: p\r\nContent-Length: 13\r\n\r\n{"model":"m"}'
    )


def test_the_end_of_input_stops_the_gateway_in_the_middle_of_a_call(process, folder, request):
    upstream = Host(lambda wire: wire.read() and wire.send(STREAM_HEAD + chunk(STREAM_START)).rest())
    request.addfinalizer(upstream.stop)
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(folder / MODEL_SOCKET))
    process.stdin.write(encode(replace(CONFIGURE, upstream=f"http://localhost:{upstream.port}")))
    process.stdin.write(encode(Open("p")))
    assert [decode(process.stdout.readline()) for _ in range(2)] == [Ready(COMMANDS), Opened()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o666}
    client = call(folder, request)
    assert (client.head().status, client.chunk()) == (200, STREAM_START)
    process.stdin.close()
    assert process.wait(DEADLINE) == 0
    assert client.rest() == b""


def test_bad_settings_stop_it_with_one_line_and_no_secret(process):
    process.stdin.write(encode(replace(CONFIGURE, allow=["*.com"])))
    assert process.wait(DEADLINE) == 1
    (line,) = process.stderr.read().decode().splitlines()
    assert "'*.com' is not a host rule" in line
    assert KEY not in line + repr(CONFIGURE)


def reports_of(process):
    return (decode(line) for line in process.stdout)


def test_silence_ends_the_gateway_and_the_call_that_it_cuts_is_still_reported(process, folder, request):
    upstream = Host(lambda wire: wire.read() and wire.send(STREAM_HEAD + chunk(STREAM_START)).rest())
    request.addfinalizer(upstream.stop)
    process.stdin.write(encode(replace(CONFIGURE, upstream=f"http://localhost:{upstream.port}")))
    process.stdin.write(encode(Open("p")))
    assert Opened() in reports_of(process)
    client = call(folder, request)
    assert (client.head().status, client.chunk()) == (200, STREAM_START)

    process.stdin.write(encode(Heartbeat(0.1)))

    assert process.wait(DEADLINE) == SILENT
    assert [report.cut for report in reports_of(process) if isinstance(report, Usage)] == [True]


def test_silence_ends_a_gateway_whose_reports_nobody_reads(process):
    fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, 4096)
    process.stdin.write(encode(CONFIGURE) + encode(Heartbeat(0.5)) * 1000)
    assert process.wait(DEADLINE) == -signal.SIGALRM


def test_no_call_is_admitted_until_the_last_one_is_recorded(process, folder, request):
    sent = []

    def answer(wire):
        while request := wire.read():
            sent.append(request)
            wire.send(reply(message()))

    upstream = Host(answer)
    request.addfinalizer(upstream.stop)
    process.stdin.write(encode(replace(CONFIGURE, upstream=f"http://localhost:{upstream.port}")))
    process.stdin.write(encode(Recorded(0)) + encode(Open("p")))
    assert Opened() in reports_of(process)
    assert call(folder, request).read().status == 200

    held = call(folder, request)

    assert (select.select([held.sock], [], [], 1)[0], len(sent)) == ([], 1)
    process.stdin.write(encode(Recorded(1)))
    assert (held.read().status, len(sent)) == (200, 2)
