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
    Configure,
    Open,
    Opened,
    Ready,
    decode,
    encode,
)
from tests.support.gateway_rig import DEADLINE, KEY, PRICES, STREAM_HEAD, STREAM_START, Host, Wire, chunk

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


def test_the_end_of_input_stops_the_gateway_in_the_middle_of_a_call(process, folder, request):
    upstream = Host(lambda wire: wire.read() and wire.send(STREAM_HEAD + chunk(STREAM_START)).rest())
    request.addfinalizer(upstream.stop)
    client = Wire(socket.socket(socket.AF_UNIX))
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(folder / MODEL_SOCKET))
    process.stdin.write(encode(replace(CONFIGURE, upstream=f"http://localhost:{upstream.port}")))
    process.stdin.write(encode(Open("p")))
    assert [decode(process.stdout.readline()) for _ in range(2)] == [Ready(COMMANDS), Opened()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o666}
    client.sock.connect(str(folder / MODEL_SOCKET))
    client.send(
        'POST /v1/messages HTTP/1.1\r\nHost: x\r\nx-api-key: p\r\nContent-Length: 13\r\n\r\n{"model":"m"}'
    )
    assert (client.head().status, client.chunk()) == (200, STREAM_START)
    process.stdin.close()
    assert process.wait(DEADLINE) == 0
    assert client.rest() == b""
    client.close()


def test_bad_settings_stop_it_with_one_line_and_no_secret(process):
    process.stdin.write(encode(replace(CONFIGURE, allow=["*.com"])))
    assert process.wait(DEADLINE) == 1
    (line,) = process.stderr.read().decode().splitlines()
    assert "'*.com' is not a host rule" in line
    assert KEY not in line + repr(CONFIGURE)
