"""Renews a cloud's credential before it expires, and at once when the service rejects it."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from ralph_sandbox.config.credentials import Credential
from ralph_sandbox.config.services import ModelService
from ralph_sandbox.core.errors import InfrastructureError, LoginError
from ralph_sandbox.gateway import protocol as gw

AHEAD = 600.0  # seconds before the expiry, which leaves time to try again
MIN_INTERVAL = 2.0  # seconds between attempts, since an agent can provoke a rejection at will
AFTER_EXPIRY = 60.0  # seconds between attempts once it has expired, unless a call asks sooner
POLL = 10.0  # a timer stands still while a laptop sleeps, so the clock is read this often


def secret_of(api: gw.Api, credential: Credential) -> gw.Secret:
    return gw.Secret(api, credential.kind, credential.value, credential.key_id, credential.session_token)


def next_renewal(expires: float | None, now: float) -> float:
    """The time of the next attempt. An issuer may return the same token until its last minutes."""
    if expires is None:
        return math.inf
    left = expires - now
    return now + (max(left - AHEAD, left / 2) if left > 0 else AFTER_EXPIRY)


class Renewer:
    """Works in a thread of its own from when it is made, so a renewal does not wait for a turn to end."""

    def __init__(
        self, service: ModelService, tell: Callable[[gw.Command], object], warn: Callable[[str], None]
    ) -> None:
        self._service = service
        self._tell = tell
        self._warn = warn
        self._expires = service.credential.expires
        self._wanted = threading.Event()
        self._stopped = threading.Event()
        threading.Thread(target=self._work, name="renewal", daemon=True).start()

    def renew_now(self) -> None:
        self._wanted.set()

    def stop(self) -> None:
        self._stopped.set()
        self._wanted.set()

    def _work(self) -> None:
        # The run's first credential is old by now if it waited in a batch, or if this is a new gateway.
        expired = self._expires is not None and self._expires <= time.time()
        due = 0.0 if expired else next_renewal(self._expires, time.time())
        with suppress(InfrastructureError):  # the gateway has gone, which its own reader reports
            while not self._stopped.is_set():
                if time.time() < due and not self._wanted.is_set():
                    self._wanted.wait(min(POLL, due - time.time()))
                    continue
                self._renew()
                due = next_renewal(self._expires, time.time())
                self._stopped.wait(MIN_INTERVAL)

    def _renew(self) -> None:
        assert self._service.renew
        api = self._service.api
        answer: gw.Secret | gw.RenewalFailed
        try:
            credential = self._service.renew()
            self._expires, answer = credential.expires, secret_of(api, credential)
        except LoginError as error:
            answer = gw.RenewalFailed(api, f"{error.cause} {error.next_step}", error.lasting)
        self._wanted.clear()  # this answer serves every call that has asked so far
        if self._stopped.is_set():
            return
        if isinstance(answer, gw.RenewalFailed) and answer.lasting:
            self._warn(f"The credential was not renewed. {answer.message}")
        self._tell(answer)
