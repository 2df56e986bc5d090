"""Notifies the user, through Apprise, that a run has ended or will wait a long time."""

import re
import threading
import time
from collections.abc import Callable, Sequence

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.state import State
from ralph_sandbox.core.text import one_line
from ralph_sandbox.core.units import format_duration
from ralph_sandbox.findings.showing import safe_text
from ralph_sandbox.host.python_packages import is_installed, pip_command
from ralph_sandbox.views.account import account_of
from ralph_sandbox.views.lanes import describe_any
from ralph_sandbox.views.overview import status_block

LONG_WAIT = 600.0
SEND_TIMEOUT = 30.0  # seconds that the end of a run waits for its notifications to be sent

# Chat services act on mentions and links in plain text, and mail clients on markup. Look-alikes do nothing.
_INERT = str.maketrans({"<": "\u2039", ">": "\u203a", "@": "\uff20", "`": "'"})
_LINK = re.compile(r"(?<=\])(?=[(\[])|(?<=:)(?=//)")


def check_targets(urls: Sequence[str]) -> None:
    """Validate the notification URLs before the run starts. They hold tokens, so no error repeats one."""
    if not urls:
        return
    if not is_installed("apprise"):
        raise UsageError("Notifications need Apprise.", f"Install it: {pip_command('apprise')}")
    import apprise  # an optional extra

    for number, url in enumerate(urls, 1):
        if not apprise.Apprise().add(url):
            raise UsageError(
                f"Apprise does not understand notification URL number {number}.",
                "Write it like slack://TOKEN_A/TOKEN_B/TOKEN_C, mailto://... or jsons://host/path.",
            )


class Notifier:
    """Sends in the background. A failure goes to `on_failure`, and never to the run."""

    def __init__(self, urls: Sequence[str], on_failure: Callable[[str], None]) -> None:
        self._urls = urls
        self._on_failure = on_failure
        self._sending: list[threading.Thread] = []
        self._notified_until = 0.0
        self._handing_over = False

    def show(self, event: ev.Event, state: State) -> None:
        if isinstance(event, ev.Requested) and event.request in ("cancel", "cancel_now"):
            self._handing_over = event.note == ev.HANDOVER
        elif isinstance(event, ev.Ended) and not (self._handing_over and event.outcome == "cancelled"):
            lines = status_block(state, account_of(state, False, event.at))
            self._start(state, event.outcome, [line.text for line in lines])
        elif isinstance(event, ev.Waiting) and event.until - max(event.at, self._notified_until) >= LONG_WAIT:
            self._notified_until = event.until
            self._start(state, "waiting", [line.text for line in describe_any(event, state)])

    def finish(self) -> None:
        deadline = time.monotonic() + SEND_TIMEOUT
        for thread in self._sending:
            thread.join(max(0.0, deadline - time.monotonic()))
        if any(thread.is_alive() for thread in self._sending):
            waited = format_duration(SEND_TIMEOUT)
            self._on_failure(f"Warning: a notification was still on its way after {waited}, and may be lost.")

    def _start(self, state: State, news: str, lines: list[str]) -> None:
        if not self._urls:
            return
        title = _inert(f"ralph-sandbox {news}: {one_line(state.terms.title, 60)}")
        body = "\n".join(_inert(line) for line in (*lines, f"Repo: {state.repo}"))
        thread = threading.Thread(target=self._send, args=(title, body), name="notify", daemon=True)
        self._sending.append(thread)
        thread.start()

    def _send(self, title: str, body: str) -> None:
        import apprise  # an optional extra

        for number, url in enumerate(self._urls, 1):
            try:
                sent = bool(apprise.Apprise(url).notify(body, title, body_format=apprise.NotifyFormat.TEXT))
            except Exception:
                sent = False
            if not sent:
                self._on_failure(f"Warning: the notification to URL number {number} could not be sent.")


def _inert(text: str) -> str:
    return _LINK.sub(" ", one_line(safe_text(text), 500).translate(_INERT))
