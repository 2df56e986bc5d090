"""Serves a run's report, live and read-only.

A token keeps out other users of this machine, and the Host check stops DNS rebinding. The token is in the
path, because a cookie would be sent to every port.
"""

import re
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from ralph_sandbox.core.errors import RalphError, UsageError
from ralph_sandbox.store.runs import RunDir
from ralph_sandbox.views.following import Follower
from ralph_sandbox.views.report.data import build_report
from ralph_sandbox.views.report.page import content_policy, render_page

LOOPBACK = "127.0.0.1"
CLOCK_SECONDS = 10  # how stale the elapsed time may be, while no event arrives
# Any port: `ssh -L` and editors forward from one of their own.
_LOCAL_HOST = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::[0-9]{1,5})?", re.IGNORECASE)


class ReportServer(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, run: RunDir, port: int) -> None:
        self.path = f"/{secrets.token_urlsafe(24)}"
        self._follower = Follower(run)
        self._lock = threading.Lock()
        self._version, self._page = "", b""
        try:
            super().__init__((LOOPBACK, port), _Handler)
        except OSError as error:
            cause = f"Port {port} cannot be used: {error.strerror}."
            raise UsageError(cause, "Choose another with --port, or leave that out.") from error

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.server_address[1]}{self.path}"

    def page(self) -> tuple[str, bytes]:
        """The page's ETag and HTML. It is rendered once for each change, however many clients there are."""
        with self._lock:
            follower, now = self._follower, time.time()
            follower.catch_up()
            version = f'"{follower.events}-{int(now // CLOCK_SECONDS) if follower.live else 0}"'
            if version != self._version:
                report = build_report(follower.state, follower.live, now)
                self._version, self._page = version, render_page(report, follower.state, served=True).encode()
            return self._version, self._page


class _Handler(BaseHTTPRequestHandler):
    server: ReportServer
    timeout = 30

    def handle(self) -> None:
        with suppress(ConnectionError):  # the tab was closed
            super().handle()

    def do_GET(self) -> None:
        hosts = self.headers.get_all("Host", [])
        if len(hosts) != 1 or not _LOCAL_HOST.fullmatch(hosts[0]):
            self._reply(HTTPStatus.FORBIDDEN, b"Open this page as 127.0.0.1 or localhost.\n")
        elif not secrets.compare_digest(self.path.partition("?")[0].encode(), self.server.path.encode()):
            self._reply(HTTPStatus.FORBIDDEN, b"Open the whole address that `watch --web` printed.\n")
        else:
            self._reply_with_page()

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing: a request's path holds the token."""

    def _reply_with_page(self) -> None:
        try:
            version, page = self.server.page()
        except RalphError as error:
            self._reply(HTTPStatus.INTERNAL_SERVER_ERROR, f"{error}\n".encode(errors="replace"))
            return
        if self.headers.get("If-None-Match") == version:
            self._reply(HTTPStatus.NOT_MODIFIED, b"", version)
        else:
            self._reply(HTTPStatus.OK, page, version)

    def _reply(self, status: HTTPStatus, body: bytes, version: str | None = None) -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"text/{'html' if version else 'plain'}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", content_policy(served=True))
        self.send_header("Cache-Control", "no-store")
        self.send_header("Referrer-Policy", "no-referrer")
        self.send_header("X-Content-Type-Options", "nosniff")
        if version:
            self.send_header("ETag", version)
        self.end_headers()
        self.wfile.write(body)


def serve(run: RunDir, port: int, announce: Callable[[str], None]) -> None:
    """Serve until interrupted. Port 0 picks a free one. `announce` gets the URL, with its token."""
    with ReportServer(run, port) as server:
        announce(server.url)
        server.serve_forever()
