"""A package mirror on the loopback that records what it is asked."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Mirror:
    port: int = 0
    pages: dict = field(default_factory=dict)  # path: bytes to serve, a URL to redirect to, or a status
    requests: list = field(default_factory=list)  # (path, Authorization header)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"


@contextmanager
def serve_mirror():
    mirror = Mirror()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def do_HEAD(self):
            mirror.requests.append((self.path, self.headers["Authorization"]))
            page = mirror.pages.get(self.path, 404)
            # As real mirrors do, it builds its links from the name that it was asked by.
            body = page.replace(b"@HOST@", self.headers["Host"].encode()) if isinstance(page, bytes) else b""
            self.send_response({bytes: 200, str: 302}.get(type(page), page))
            if isinstance(page, str):
                self.send_header("Location", page)
            self.send_header("Content-Type", "text/html" if self.path.endswith("/") else "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        mirror.port = server.server_port
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield mirror
        finally:
            server.shutdown()
