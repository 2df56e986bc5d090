"""Runs in a container: `download MIB PORT [TARGET]` or `listen PLACEHOLDER PORT|SOCKET PATH`."""

import base64
import http.client
import re
import socket
import sys
import time

MIB = 1 << 20


def download(mebibytes, port, target=None):
    """MiB a second. With a target, the port is a proxy's."""
    connection = http.client.HTTPConnection("127.0.0.1", int(port))
    if target:
        connection.set_tunnel(target)
    buffer, left, began = bytearray(MIB), int(mebibytes) * MIB, time.monotonic()
    connection.connect()
    connection.sock.sendall(f"{mebibytes}\n".encode())
    while size := connection.sock.recv_into(buffer):
        left -= size
    assert left == 0
    print(int(mebibytes) / (time.monotonic() - began))


def listen(placeholder, address, path):
    """Each token is the time that it was sent at, by a clock that containers share with their host."""
    connection = http.client.HTTPConnection("127.0.0.1", int(address) if address.isdecimal() else None)
    if not address.isdecimal():
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(address)
    body = '{"model":"m","store":false}' if "responses" in path else '{"model":"m"}'
    connection.request("POST", path, body, {"authorization": f"Bearer {placeholder}"})
    reply = connection.getresponse()
    assert reply.status == 200, reply.read()
    pieces = [(time.monotonic(), piece) for piece in iter(reply.read1, b"")]
    for arrived, piece in pieces:
        framed = re.findall(rb'"bytes": "(.*?)"', piece)  # as Bedrock sends its events
        for sent in re.findall(rb"\|([\d.]+)\|", b"".join(map(base64.b64decode, framed)) or piece):
            print(arrived - float(sent))


if __name__ == "__main__":
    {"download": download, "listen": listen}[sys.argv[1]](*sys.argv[2:])
