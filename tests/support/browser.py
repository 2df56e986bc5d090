"""Debian's Chromium, headless. It can reach files and the loopback, and resolves no other name."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from playwright.sync_api import Browser, Page, sync_playwright

from ralph_sandbox.store.runs import Store
from ralph_sandbox.views.web.server import WebServer

DESKTOP, PHONE = (1200, 800), (390, 844)
_FLAGS = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@contextmanager
def chromium() -> Iterator[Browser]:
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert program, "These tests need Chromium: install the packages in tests/apt-packages.txt."
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=_FLAGS) as it,
    ):
        yield it


@dataclass
class Tab:
    page: Page
    requests: list[str] = field(default_factory=list)
    complaints: list[str] = field(default_factory=list)  # errors, refusals by the content policy, dialogs


@contextmanager
def tab(browser: Browser, url: str, size: tuple[int, int] = DESKTOP, **options) -> Iterator[Tab]:
    with browser.new_context(viewport={"width": size[0], "height": size[1]}, **options) as context:
        opened = Tab(context.new_page())
        page = opened.page
        page.on("request", lambda request: opened.requests.append(request.url))
        page.on("console", lambda message: opened.complaints.append(message.text))
        page.on("pageerror", lambda error: opened.complaints.append(str(error)))
        page.on("dialog", lambda dialog: (opened.complaints.append(dialog.message), dialog.dismiss()))
        page.goto(url)
        yield opened


@contextmanager
def serving(resume=None, **options) -> Iterator[WebServer]:
    with WebServer(Store(), resume=resume, **options) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
