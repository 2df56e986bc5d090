"""The gateway as a process of its own, so that its memory can be read."""

import socket
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from ralph_sandbox.gateway.protocol import PROXY_SOCKET, Configure, Open, encode
from tests.support.gateway_harness import KEY, PRICES, Host, Wire

MIB = 1 << 20


def test_a_tunnel_holds_back_its_host_rather_than_buffer_for_a_stalled_client(request):
    host = Host(send_mebibytes)
    request.addfinalizer(host.stop)
    with gateway(host.port) as (process, folder):
        download(tunnel(folder, host.port), 10)
        before = peak_mebibytes(process)
        stalled = tunnel(folder, host.port).send("300\n")
        download(tunnel(folder, host.port), 300)
        assert peak_mebibytes(process) - before < 20
        stalled.close()


@contextmanager
def gateway(allowed_port):
    """Yields the process and the folder of its sockets."""
    rule = [f"127.0.0.1:{allowed_port}"]
    configure = Configure("http://model.invalid", "api_key", KEY, allow=rule, private=rule, prices=PRICES)
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "ralph_sandbox.gateway", folder]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
            for message in (configure, Open("p")):
                process.stdin.write(encode(message))
                process.stdout.readline()
            yield process, Path(folder)
            process.stdin.close()
            process.wait()


def tunnel(folder, port):
    sock = socket.socket(socket.AF_UNIX)
    sock.connect(str(folder / PROXY_SOCKET))
    wire = Wire(sock).send(f"CONNECT 127.0.0.1:{port} HTTP/1.1\r\nHost: x\r\n\r\n")
    assert wire.read().status == 200
    return wire


def send_mebibytes(wire):
    block = bytes(MIB)
    for _ in range(int(wire.file.readline())):
        wire.send(block)


def download(wire, mebibytes):
    buffer, left = bytearray(MIB), mebibytes * MIB
    with closing(wire.send(f"{mebibytes}\n")):
        while size := wire.sock.recv_into(buffer):
            left -= size
    assert left == 0


def peak_mebibytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024
