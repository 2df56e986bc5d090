"""A stand-in for GitHub on the loopback, over TLS: the few API calls that we make, and git's HTTP backend.

It is set up as an Enterprise host, which is how the real `gh` can be pointed anywhere.
"""

import base64
import http.client
import io
import json
import os
import re
import shutil
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import trustme

from tests.support.repos import git

FORGE_TOKEN = "forge-canary-5d1c9e77a2"


class Forge(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.host = folder, f"127.0.0.1:{self.server_port}"
        self.issues, self.comments, self.pulls, self.calls = {}, {}, [], []
        self.has_drafts = True
        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        folder.mkdir()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    @property
    def env(self):
        return {
            "GH_HOST": self.host,
            "GH_ENTERPRISE_TOKEN": FORGE_TOKEN,
            "GH_CONFIG_DIR": str(self.folder / "gh"),
            "GH_TELEMETRY": "false",
            "SSL_CERT_FILE": str(self.folder / "ca.pem"),
            "GIT_SSL_CAINFO": str(self.folder / "ca.pem"),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "no_proxy": "127.0.0.1",
        }

    def host_repo(self, repo, name="acme/shop", remote="origin"):
        """Gives the forge a copy of `repo` as it is now, and adds it as a remote. Returns the copy."""
        copy = self.folder / f"{name}.git"
        git(repo, "clone", "-q", "--bare", "--single-branch", ".", str(copy))
        git(copy, "config", "http.receivepack", "true")
        git(repo, "remote", "add", remote, f"https://{self.host}/{name}.git")
        return copy

    def add_issue(self, title, body, association="MEMBER", comments=()):
        """`comments` are (login, association, text). Returns the issue's URL."""
        number = len(self.issues) + 1
        self.issues[number] = {**_post("ada", association, body), "title": title, "comments": len(comments)}
        self.comments[number] = [_post(*comment) for comment in comments]
        return f"https://{self.host}/acme/shop/issues/{number}"

    def api(self, method, path, query, body):
        repo, rest = re.fullmatch(r"/api/v3/repos/([^/]+/[^/]+)(.*)", path).groups()
        match method, rest.split("/")[1:]:
            case "GET", [] if (self.folder / f"{repo}.git").exists():
                return 200, {"full_name": repo}
            case "GET", ["issues", number] if int(number) in self.issues:
                return 200, self.issues[int(number)]
            case "GET", ["issues", number, "comments"]:
                size, page = int(query["per_page"][0]), int(query["page"][0])
                return 200, self.comments[int(number)][size * (page - 1) : size * page]
            case "GET", ["pulls"]:
                return 200, [
                    pull for pull in self.pulls if (pull["repo"], pull["head"]) == (repo, query["head"][0])
                ]
            case "POST", ["pulls"]:
                return self._open(repo, body)
            case "PATCH", ["pulls", number]:
                self.pulls[int(number) - 1].update(body)
                return 200, self.pulls[int(number) - 1]
        return 404, {"message": "Not Found"}

    def _open(self, repo, pull):
        owner, _, branch = pull["head"].partition(":")
        if pull["draft"] and not self.has_drafts:
            message = "Draft pull requests are not supported in this repository."
            return 422, {"message": "Validation Failed", "errors": [{"code": "custom", "message": message}]}
        if not git(self.folder / owner / f"{repo.partition('/')[2]}.git", "branch", "--list", branch):
            return 422, {"message": "Validation Failed", "errors": [{"field": "head", "code": "invalid"}]}
        number = len(self.pulls) + 1
        self.pulls.append(
            {**pull, "repo": repo, "number": number, "html_url": f"https://{self.host}/{repo}/pull/{number}"}
        )
        return 201, self.pulls[-1]


def _post(login, association, body):
    return {"user": {"login": login}, "author_association": association, "body": body, "state": "open"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        body, login = self._body(), self.headers.get("Authorization", "").partition(" ")[2]
        self.server.calls.append((self.command, path))
        if path.startswith("/api/"):
            refused = 401, {"message": "Bad credentials"}
            given = self.command, path, parse_qs(query), json.loads(body or "null")
            status, answer = self.server.api(*given) if login == FORGE_TOKEN else refused
            self._answer(status, "application/json", json.dumps(answer).encode())
        elif base64.b64decode(login).decode().partition(":")[2] == FORGE_TOKEN:
            self._answer(200, *self._ask_git(path, query, body))
        else:
            self._answer(401, "text/plain", b"")

    do_POST = do_PATCH = do_GET  # noqa: N815

    def log_message(self, *_):
        pass

    def _body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while self.headers.get("Transfer-Encoding") and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:-2]
        return body

    def _ask_git(self, path, query, body):
        request = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        output = io.BytesIO(subprocess.check_output(["git", "http-backend"], input=body, env=request))
        return http.client.parse_headers(output)["Content-Type"], output.read()

    def _answer(self, status, kind, body):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("WWW-Authenticate", 'Basic realm="forge"')
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def running_forge(folder):
    assert shutil.which("gh"), "These tests need gh: install the packages in tests/apt-packages.txt."
    with Forge(folder) as forge:
        threading.Thread(target=forge.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield forge
        finally:
            forge.shutdown()
