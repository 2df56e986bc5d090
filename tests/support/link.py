"""A link to the engine that a test can silence without closing it, as a sleeping laptop's network does."""

import socket
import tempfile
import threading
from contextlib import ExitStack, closing, suppress

from ralph_sandbox.engines.docker.client import connect


class Link(ExitStack):
    def __enter__(self):
        with closing(connect()) as client:
            self._engine = client.api.adapters["http+docker://"].socket_path
        path = f"{self.enter_context(tempfile.TemporaryDirectory())}/link.sock"
        self.env = {"DOCKER_HOST": f"unix://{path}"}
        self._up = threading.Event()
        self._up.set()
        self._listener = self._socket()
        self._listener.bind(path)
        self._listener.listen(128)
        threading.Thread(target=self._accept, daemon=True).start()
        self.callback(self.restore)
        return self

    def silence(self):
        self._up.clear()

    def restore(self):
        self._up.set()

    def _socket(self, made=None):
        made = self.enter_context(made or socket.socket(socket.AF_UNIX))
        self.callback(self._shut, made, socket.SHUT_RDWR)
        return made

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._socket(self._listener.accept()[0]), self._socket()
                far.connect(self._engine)
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(65536)) and self._up.wait():
                sink.sendall(data)
        self._up.wait()
        self._shut(sink, socket.SHUT_WR)

    @staticmethod
    def _shut(end, how):
        with suppress(OSError):
            end.shutdown(how)
