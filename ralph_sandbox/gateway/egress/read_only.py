"""Decides from a request's head whether it only reads. No I/O.

A URL and its headers still reach the host, and can carry data out. The limits here only make that slow.
"""

import re
from urllib.parse import parse_qsl, unquote

import h11

from ..wire import header
from .paths import segments

MAX_URL = 4096  # a signed download link takes up to about 2,000 characters
MAX_HEADERS = 8192  # bytes, names included

_FETCH_TYPE = "application/x-git-upload-pack-request"
# With these, some servers take another method, path or host than the one that was checked.
_OVERRIDE = re.compile(
    rb"forwarded|x.(?:(?:http.)?(?:method|host)(?:.override)?|(?:original|rewrite|forwarded).(?!for$).*)"
)


def _is_fetch(request: h11.Request, url: str) -> bool:
    """Whether the request claims to be a git fetch. Its body must then pass `git_fetch.checked_fetch`."""
    return (
        request.method == b"POST"
        and url.endswith("/git-upload-pack")
        # A server might end the path early, as at a `?`, `#` or `;`, and take the POST for another.
        and segments(url) is not None
        and ";" not in unquote(url)
        and header(request, b"content-type") == _FETCH_TYPE
    )


def objection(request: h11.Request, url: str) -> str | None:
    """Returns why the request is more than a read, or None. `url` is its path and query."""
    if len(url) > MAX_URL:
        return f"its URL is longer than {MAX_URL} characters"
    if sum(len(name) + len(value) for name, value in request.headers) > MAX_HEADERS:
        return f"its headers are larger than {MAX_HEADERS >> 10} KiB"
    for name, _ in request.headers:
        if _OVERRIDE.fullmatch(name):
            return f"it has the header {name.decode()}"
    if _is_fetch(request, url):
        return None
    if request.method not in (b"GET", b"HEAD"):
        return "it is not a GET, a HEAD or a git fetch"
    if header(request, b"transfer-encoding") or int(header(request, b"content-length") or 0):
        return "it has a body"
    query = parse_qsl(url.partition("?")[2].replace(";", "&"))
    if ("service", "git-receive-pack") in query:
        return "it begins a git push"
    if any(name.lower() == "_method" for name, _ in query):
        return "its query names another method"
    return None
