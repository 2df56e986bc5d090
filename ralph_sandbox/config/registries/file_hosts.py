"""Asks a pip index where it keeps its files. This is the only request that configuration ever makes."""

import html
import re
import ssl
from collections.abc import Sequence
from contextlib import suppress
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urljoin, urlsplit
from urllib.request import BaseHandler, HTTPRedirectHandler, HTTPSHandler, ProxyHandler, Request, build_opener

from ralph_sandbox.config.logins import Login
from ralph_sandbox.config.registries.urls import by_alias, on_loopback, target_of, without_login
from ralph_sandbox.config.settings import Settings
from ralph_sandbox.gateway.egress.addresses import AddressKind, classify
from ralph_sandbox.gateway.names import as_address, bypasses

PROJECT = "pip"  # every mirror of the public index has it
TIMEOUT_SECONDS = 10
MAX_PAGE_BYTES = 1 << 20
_LINK = re.compile(r"""<a\s[^>]*?href\s*=\s*["']([^"']+)""", re.IGNORECASE)


class _Redirects(HTTPRedirectHandler):
    def __init__(self, index: str) -> None:
        self._index = index
        self.seen: list[str] = []

    def redirect_request(self, req: Request, *args: Any, **named: Any) -> Request | None:
        following = super().redirect_request(req, *args, **named)
        if following is None or not _may_lead_to(self._index, following.full_url):
            return None
        following.method = req.get_method()
        self.seen.append(following.full_url)
        return following


class _Logins(BaseHandler):
    """Adds a login to the requests for its own host. A redirect does not inherit it."""

    def __init__(self, logins: Sequence[Login]) -> None:
        self._logins = [login for login in logins if not login.problem]

    def http_request(self, request: Request) -> Request:
        return self.https_request(request) if on_loopback(request.full_url) else request

    def https_request(self, request: Request) -> Request:
        own = [login for login in self._logins if login.target == target_of(by_alias(request.full_url))]
        nearest = (login for login in own if request.selector.startswith(login.path))
        if login := max(nearest, key=lambda login: len(login.path), default=own[0] if own else None):
            request.add_unredirected_header("Authorization", login.authorization)
        return request


def ask_index(index: str, settings: Settings, logins: Sequence[Login] = ()) -> list[str]:
    """The origins that a download passes through. Raises OSError, with the reason, if there is no answer."""
    trusted = ssl.create_default_context()
    if settings.extra_ca:
        trusted.load_verify_locations(settings.extra_ca)
    redirects = _Redirects(index)
    proxies = ProxyHandler(_proxies(index, settings))
    opener = build_opener(proxies, HTTPSHandler(context=trusted), redirects, _Logins(logins))
    page = Request(f"{index.rstrip('/')}/{PROJECT}/", headers={"Accept": "text/html"})
    try:
        with opener.open(page, timeout=TIMEOUT_SECONDS) as reply:
            links = _LINK.findall(reply.read(MAX_PAGE_BYTES).decode(errors="replace"))
            files = [urljoin(reply.url, html.unescape(link)) for link in links]
    except HTTPError as error:
        error.close()
        if error.code != 404:  # an index of a company's own packages has no such page
            raise OSError(f"it answered {error.code}") from None
        files = []
    except (HTTPException, ValueError):
        raise OSError("its answer was not a web page") from None
    # One file only: a page must not be able to open a long list of hosts.
    files = [
        url
        for url in files
        if re.search(r"\.(whl|tar\.gz)$", urlsplit(url).path) and _may_lead_to(index, url)
    ][-1:]
    for url in files:
        with suppress(OSError, HTTPException, ValueError):
            opener.open(Request(without_login(url), method="HEAD"), timeout=TIMEOUT_SECONDS).close()
    passed = (urlsplit(without_login(url)) for url in (*files, *redirects.seen))
    return list(dict.fromkeys(f"{parts.scheme}://{parts.netloc}" for parts in passed))


def _may_lead_to(index: str, url: str) -> bool:
    """Whether to follow a link. A remote index must not open this machine's ports, or a forbidden address."""
    target = target_of(url)
    if target is None or (on_loopback(url) and not on_loopback(index)):
        return False
    address = as_address(target.host)
    return address is None or classify(address) is not AddressKind.NEVER


def _proxies(index: str, settings: Settings) -> dict[str, str]:
    target = target_of(index)
    if not settings.proxy or not target or bypasses(settings.no_proxy, target) or on_loopback(index):
        return {}
    return dict.fromkeys(("http", "https"), settings.proxy)
