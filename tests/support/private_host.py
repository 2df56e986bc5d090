"""An HTTPS host on loopback that can demand a login. It serves an npm package, a wheel and a git repository.

It takes every write, so a test learns from `requests` whether one arrived.
"""

import base64
import hashlib
import http.client
import io
import json
import os
import subprocess
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ralph_sandbox.config import locations
from tests.benchmarks.npm_install import publish
from tests.support.gateway_harness import Host, Message, Wire, authority, reply, server_tls
from tests.support.repos import make_repo, write_files

WHEEL = "inhouse-1-py3-none-any.whl"


@dataclass
class PrivateHost:
    name: str
    repositories: Path
    login: str | None  # the Authorization header that it demands
    port: int = 0
    pages: dict[str, bytes] = field(default_factory=dict)  # path: the whole reply
    requests: list[Message] = field(default_factory=list)

    @property
    def authority(self) -> str:
        return f"{self.name}:{self.port}"

    @property
    def url(self) -> str:
        return f"https://{self.authority}"

    @property
    def lines(self) -> list[str]:
        """The method and path of each request that has arrived."""
        return [request.line.rpartition(" ")[0] for request in self.requests]

    def serve(self, wire: Wire) -> None:
        while request := wire.read():
            self.requests.append(request)
            answer = self._answer(request)
            wire.send(b"".join(answer.partition(b"\r\n\r\n")[:2]) if request.line[:4] == "HEAD" else answer)

    def _answer(self, request: Message) -> bytes:
        method, path, _ = request.line.split()
        if self.login and request.headers.get_all("authorization") != [self.login]:
            return reply(status=401, headers={"www-authenticate": 'Basic realm="private"'})
        if ".git/" in path:
            return self._ask_git(method, path, request)
        if path == "/whoami":
            return reply(f"You sent {request.headers['authorization']}\n".encode())
        return self.pages.get(path, reply(status=404 if method in ("GET", "HEAD") else 200))

    def _ask_git(self, method: str, url: str, request: Message) -> bytes:
        path, _, query = url.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(self.repositories),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
            "REMOTE_USER": "anyone",  # with this, git's backend takes a push
            "REQUEST_METHOD": method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        }
        command = ["git", "http-backend"]
        output = io.BytesIO(subprocess.check_output(command, input=request.body, env=os.environ | variables))
        content_type = http.client.parse_headers(output)["content-type"]
        return reply(output.read(), headers={"content-type": content_type})


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


@contextmanager
def serve_private_host(name: str, folder: Path, login: str | None = None) -> Iterator[PrivateHost]:
    """The repositories are /team/app.git and /rival/app.git."""
    private = PrivateHost(name, folder / name, login)
    for owner in ("team", "rival"):
        make_repo(private.repositories / owner / "app.git", {"README.md": f"Of the {owner}.\n"})
    host = Host(private.serve, server_tls(name))
    private.port = host.port
    private.pages = publish(private.url, 0, 1) | _pip_pages()
    try:
        yield private
    finally:
        host.stop()


def inhouse_wheel() -> bytes:
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as contents:
        contents.writestr("inhouse.py", "print('in-house')")
        contents.writestr(
            "inhouse-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: inhouse\nVersion: 1\n"
        )
        contents.writestr("inhouse-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        contents.writestr("inhouse-1.dist-info/RECORD", "")
    return wheel.getvalue()


def _pip_pages() -> dict[str, bytes]:
    wheel = inhouse_wheel()
    link = json.dumps(f"/files/{WHEEL}#sha256={hashlib.sha256(wheel).hexdigest()}")
    return {
        "/simple/inhouse/": reply(
            f"<a href={link}>{WHEEL}</a>".encode(), headers={"content-type": "text/html"}
        ),
        f"/files/{WHEEL}": reply(wheel, headers={"accept-ranges": "bytes"}),
    }


def use_private_hosts(hosts, more_settings=""):
    """Writes the user's settings that reach these hosts, and a policy `company` that allows them."""
    names = json.dumps([host.authority for host in hosts])
    addresses = ", ".join(f'"{host.name}" = "127.0.0.1"' for host in hosts)
    files = {
        "config.toml": f'extra_ca = "ca.pem"\nadd_hosts = {{ {addresses} }}\n{more_settings}',
        "ca.pem": authority().cert_pem.bytes().decode(),
        "policies/company.toml": f"[network]\nallow = {names}\nprivate = {names}\n",
    }
    write_files(locations.user_dir(), files)
