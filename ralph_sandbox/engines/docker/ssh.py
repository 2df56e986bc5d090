"""Reaches an `ssh://` engine as the `docker` command does: through `ssh HOST docker system dial-stdio`.

The SDK's own transport is unsuitable: it logs in again for every call, and its stand-in for a socket has no
timeouts and cannot stream. Here each ssh process sits behind a real socket, and serves many calls.

If a link dies silently, the containers' input stays open until the remote sshd notices, which needs its
`ClientAliveInterval`. The gateway holds the budget meanwhile.
"""

import shutil
import socket
import subprocess
import threading
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, urlsplit

from docker.transport.basehttpadapter import BaseHTTPAdapter
from urllib3 import HTTPConnectionPool
from urllib3.connection import HTTPConnection

IDLE_CONNECTIONS = 4
# Nobody is there to type a password, and a dead link must be noticed.
OPTIONS = ("-T", "-oBatchMode=yes", "-oConnectTimeout=30", "-oServerAliveInterval=10")


class SshAdapter(BaseHTTPAdapter):
    def __init__(self, url: str) -> None:
        super().__init__()
        self._command = ssh_command(url)
        if shutil.which("ssh") is None:
            raise ValueError("ssh is not installed")
        self._pool = _Pool(self._connect)
        self._stderr = b""
        self._exited = threading.Event()

    def last_error(self) -> str:
        """The last line of stderr from the ssh process that exited most recently."""
        self._exited.wait(1)
        return self._stderr.decode(errors="replace").strip().rpartition("\n")[2]

    def get_connection(self, url: Any, proxies: Any = None) -> HTTPConnectionPool:
        return self._pool

    def request_url(self, request: Any, proxies: Any) -> str:
        return str(request.path_url)

    def close(self) -> None:
        pool, self._pool = self._pool, _Pool(self._connect)
        pool.close()

    def _connect(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            # In a session of its own: after Ctrl-C the run still has work to save and containers to remove.
            ssh = subprocess.Popen(
                self._command,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        threading.Thread(target=self._reap, args=(ssh,), name="ssh", daemon=True).start()
        return ours

    def _reap(self, ssh: subprocess.Popen[bytes]) -> None:
        self._stderr = ssh.communicate()[1]
        self._exited.set()


def ssh_command(url: str) -> list[str]:
    address = urlsplit(url)
    if not address.hostname or address.password or address.path.strip("/"):
        raise ValueError("ssh addresses look like ssh://[USER@]HOST[:PORT]")
    user = ["-l", unquote(address.username)] if address.username else []
    port = ["-p", str(address.port)] if address.port else []
    return ["ssh", *OPTIONS, *user, *port, "--", address.hostname, "docker system dial-stdio"]


class _Pool(HTTPConnectionPool):
    def __init__(self, connect: Callable[[], socket.socket]) -> None:
        super().__init__("localhost", maxsize=IDLE_CONNECTIONS)
        self._connect = connect

    def _new_conn(self) -> HTTPConnection:
        return _Connection(self._connect)


class _Connection(HTTPConnection):
    def __init__(self, connect: Callable[[], socket.socket]) -> None:
        super().__init__("localhost")
        self._connect = connect

    def connect(self) -> None:
        self.sock = self._connect()
