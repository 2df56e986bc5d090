"""The HTTP server: who may ask, and which path leads where.

A token keeps out other users of this machine, and the Host check stops DNS rebinding. The token is in the
path, because a cookie would be sent to every port. A change also needs a POST from the page's own origin.
"""

import hmac
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from urllib.parse import unquote

from ralph_sandbox.core.errors import RalphError, UsageError
from ralph_sandbox.findings.showing import safe_text
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.store.runs import Store
from ralph_sandbox.store.transcripts import NAME, read_transcript
from ralph_sandbox.views.actions import Resume
from ralph_sandbox.views.report.templating import content_policy, template
from ralph_sandbox.views.steps import steps
from ralph_sandbox.views.web.address import Address, last_address, remember
from ralph_sandbox.views.web.control import perform
from ralph_sandbox.views.web.pages import RunPage, run_list

LOOPBACK = "127.0.0.1"
MAX_FORM_BYTES = 1 << 16
RUNS_FOLLOWED = 8
HTML, TEXT = "text/html; charset=utf-8", "text/plain; charset=utf-8"
# Any port: `ssh -L` and editors forward from one of their own. A forwarding service that has a host name of
# its own does not work.
_LOCAL_HOST = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::[0-9]{1,5})?", re.IGNORECASE)
_FEED_RANGE = re.compile(r"from=([0-9]{1,12})&to=([0-9]{1,12})")
# Any other artifact is a download. Shown as a page, or as SVG, it could run a script and read the token.
_PICTURES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
}


class WebServer(ThreadingTCPServer):
    """Read-only unless it is given `resume`. With no `port` it takes the last one, or else a free one."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(
        self, store: Store, port: int | None = None, resume: Resume | None = None, renew: bool = False
    ) -> None:
        self.store, self.resume, control = store, resume, resume is not None
        last = last_address(store, control, renew)
        for choice in (last.port, 0) if port is None else (port,):
            try:
                super().__init__((LOOPBACK, choice), _Handler)
                break
            except OSError as error:
                cause = f"Port {choice} cannot be used: {error.strerror}."
        else:
            raise UsageError(cause, "Choose another with --port, or leave that out.")
        self.token, self.port = last.token, self.server_address[1]
        remember(store, control, Address(self.token, self.port))
        self.run_page = lru_cache(RUNS_FOLLOWED)(lambda run: RunPage(run, self.port, control))

    def url(self, run: RunDir) -> str:
        return f"http://{LOOPBACK}:{self.port}/{self.token}/{run.id}/"


class _RefusedError(Exception):
    def __init__(self, status: HTTPStatus, text: str) -> None:
        self.status, self.text = status, text


class _Handler(BaseHTTPRequestHandler):
    server: WebServer
    timeout = 30

    def handle(self) -> None:
        with suppress(ConnectionError):  # the tab was closed
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing: a request's path holds the token."""

    def do_GET(self) -> None:
        try:
            self._route()
        except _RefusedError as refusal:
            self._reply(refusal.text, TEXT, refusal.status)
        except RalphError as error:
            status = (
                HTTPStatus.BAD_REQUEST if isinstance(error, UsageError) else HTTPStatus.INTERNAL_SERVER_ERROR
            )
            self._reply(safe_text(str(error)), TEXT, status)

    do_POST = do_GET  # noqa: N815 - the base class chooses the name

    def _route(self) -> None:
        hosts, server = self.headers.get_all("Host", []), self.server
        if len(hosts) != 1 or not _LOCAL_HOST.fullmatch(hosts[0]):
            raise _RefusedError(HTTPStatus.FORBIDDEN, "Open this page as 127.0.0.1 or localhost.")
        path, _, query = self.path.partition("?")
        if (self.command, path) == ("GET", "/proof"):  # see `request` in live.js
            return self._reply(
                hmac.new(server.token.encode(), f"{server.port} {query}".encode(), "sha256").hexdigest(), TEXT
            )
        token, _, rest = path[1:].partition("/")
        if not hmac.compare_digest(token.encode(), server.token.encode()):
            raise _RefusedError(HTTPStatus.FORBIDDEN, "Open the whole address that `watch --web` printed.")
        parts = [unquote(part) for part in rest.split("/")]
        if self.command == "POST":
            return self._post(parts, hosts[0])
        if len(parts) == 1 and not path.endswith("/"):  # the pages' links need the last slash
            return self._reply("", TEXT, HTTPStatus.FOUND, Location=f"{path}/")
        return self._get(parts, query)

    def _get(self, parts: list[str], query: str) -> None:
        match parts:
            case [""]:
                self._reply(run_list(self.server.store, self.server.port))
            case [run_id, ""]:
                version, page = self.server.run_page(self._run(run_id)).page()
                same = self.headers.get("If-None-Match") == version
                self._reply(
                    "" if same else page,
                    HTML,
                    HTTPStatus.NOT_MODIFIED if same else HTTPStatus.OK,
                    ETag=version,
                )
            case [run_id, "feed"] if wanted := _FEED_RANGE.fullmatch(query):
                self._reply(self.server.run_page(self._run(run_id)).feed(int(wanted[1]), int(wanted[2])))
            case [run_id, "transcripts", name] if NAME.fullmatch(name):
                found = steps(read_transcript(self._run(run_id).transcripts, name))
                self._reply(
                    template("transcript.html").generate(served=True, run_id=run_id, name=name, steps=found)
                )
            case [run_id, "artifacts", name, *file] if NAME.fullmatch(name) and file:
                self._artifact(self._run(run_id), name, "/".join(file))
            case _:
                raise _RefusedError(HTTPStatus.NOT_FOUND, "There is no such page.")

    def _post(self, parts: list[str], host: str) -> None:
        if self.server.resume is None:
            raise _RefusedError(
                HTTPStatus.FORBIDDEN, "This page is read-only. Start `watch --web --control`."
            )
        if self.headers.get_all("Origin") != [f"http://{host}"]:
            raise _RefusedError(HTTPStatus.FORBIDDEN, "Only the page itself may change a run.")
        if parts[1:] != ["control"]:
            raise _RefusedError(HTTPStatus.NOT_FOUND, "There is no such page.")
        self._reply(perform(self._run(parts[0]), self._form(), self.server.resume), TEXT)

    def _form(self) -> dict[str, str]:
        with suppress(ValueError, RecursionError):
            length = int(self.headers.get("Content-Length", ""))
            form = json.loads(self.rfile.read(length)) if 0 < length <= MAX_FORM_BYTES else None
            if isinstance(form, dict) and all(isinstance(value, str) for value in form.values()):
                return form
        raise _RefusedError(
            HTTPStatus.BAD_REQUEST, f"A form is a JSON object of texts, {MAX_FORM_BYTES >> 10} kB at most."
        )

    def _run(self, run_id: str) -> RunDir:
        if not (re.fullmatch(r"[\w-]{1,100}", run_id) and self.server.store.run(run_id).path.is_dir()):
            raise _RefusedError(HTTPStatus.NOT_FOUND, "There is no such run.")
        return self.server.store.run(run_id)

    def _artifact(self, run: RunDir, name: str, wanted: str) -> None:
        folder = run.artifacts / name
        files: dict[str, Path] = {
            p.relative_to(folder).as_posix(): p for p in sorted(folder.rglob("*")) if p.is_file()
        }
        if not wanted:
            sizes = [(path, file.stat().st_size) for path, file in files.items()]
            self._reply(template("artifacts.html").render(served=True, run_id=run.id, name=name, files=sizes))
        elif wanted not in files:
            raise _RefusedError(HTTPStatus.NOT_FOUND, "There is no such artifact.")
        elif kind := _PICTURES.get(files[wanted].suffix.lower()):
            self._reply(files[wanted].read_bytes(), kind)
        else:
            self._reply(
                files[wanted].read_bytes(), "application/octet-stream", Content_Disposition="attachment"
            )

    def _reply(
        self,
        body: str | bytes | Iterable[str],
        kind: str = HTML,
        status: HTTPStatus = HTTPStatus.OK,
        **headers: str,
    ) -> None:
        """Sends the reply, piece by piece if it comes that way. Closing the connection marks its end."""
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Security-Policy", content_policy(served=True))
        self.send_header("Cache-Control", "no-store")
        self.send_header("Referrer-Policy", "no-referrer")
        self.send_header("X-Content-Type-Options", "nosniff")
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        for piece in [body] if isinstance(body, str | bytes) else body:
            self.wfile.write(piece if isinstance(piece, bytes) else piece.encode(errors="replace"))
