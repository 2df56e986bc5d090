"""Carries connections from a loopback port to one of the gateway's unix sockets, byte for byte.

The relay applies no policy. It connects anew for each client, so the gateway may start late or be replaced.
"""

import socket
import threading
import time
from contextlib import suppress

BUFFER_BYTES = 256 * 1024
# Each costs two threads of the sandbox's process limit. Further connections wait their turn.
MAX_CONNECTIONS = 128
GATEWAY_DOWN = (
    b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Type: text/plain\r\n\r\n"
    b"The sandbox's gateway is not running, so there is no network.\n"
)


def serve(port: int, path: str) -> socket.socket:
    """Listens before it returns, and serves in the background."""
    listener = socket.create_server(("127.0.0.1", port), backlog=1024)
    threading.Thread(target=accept, args=(listener, path), daemon=True).start()
    return listener


def accept(listener: socket.socket, path: str) -> None:
    slots = threading.Semaphore(MAX_CONNECTIONS)
    while listener.fileno() >= 0:
        slots.acquire()
        try:
            client, _ = listener.accept()
            threading.Thread(target=relay_connection, args=(client, path, slots), daemon=True).start()
        except (OSError, RuntimeError):  # out of descriptors or threads, for now
            slots.release()
            time.sleep(0.05)


def relay_connection(client: socket.socket, path: str, slots: threading.Semaphore) -> None:
    with suppress(OSError, RuntimeError), client, socket.socket(socket.AF_UNIX) as gateway:
        # Otherwise a streamed token can wait 40 ms for the acknowledgement of the one before.
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if gateway.connect_ex(path):
            client.recv(BUFFER_BYTES)  # closing on an unread request would send a reset and lose the answer
            client.sendall(GATEWAY_DOWN)
        else:
            upload = threading.Thread(target=copy, args=(client, gateway), daemon=True)
            upload.start()
            copy(gateway, client)
            upload.join()
    slots.release()


def copy(source: socket.socket, sink: socket.socket) -> None:
    buffer = memoryview(bytearray(BUFFER_BYTES))
    with suppress(OSError):
        while size := source.recv_into(buffer):
            sink.sendall(buffer[:size])
    # Only this direction ends: the answer to a finished or refused request may still be on its way.
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
