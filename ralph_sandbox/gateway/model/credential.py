"""A service's current credential. The controller renews it, so the gateway needs no SDK and no login file."""

import asyncio

from ..protocol import RenewalFailed, RenewalWanted, Secret, Service
from ..reports import Emit
from .redaction import Redactor

RENEWAL_TIMEOUT = 150  # seconds; the controller gives up sooner


class ServiceCredential:
    def __init__(self, service: Service, redactor: Redactor, emit: Emit) -> None:
        self.renewable = service.renewable
        self.secret = Secret(service.api, "api_key", "")
        self._redactor = redactor
        self._emit = emit
        self._failure: RenewalFailed | None = None
        self._answered = asyncio.Event()
        self._answered.set()

    def replace(self, secret: Secret) -> None:
        self._redactor.add_credential(secret.value, secret.key_id, secret.session_token)
        self.secret, self._failure = secret, None
        self._answered.set()

    def note_failure(self, failure: RenewalFailed) -> None:
        self._failure = failure
        self._answered.set()

    async def renew(self, rejected: Secret) -> RenewalFailed | None:
        """Waits until a newer secret than `rejected` has come, or returns why none did."""
        if self.secret is not rejected:
            return None
        if self._answered.is_set():  # otherwise another call has already asked
            self._answered.clear()
            self._emit(RenewalWanted(rejected.api))
        try:
            await asyncio.wait_for(self._answered.wait(), RENEWAL_TIMEOUT)
        except TimeoutError:
            self.note_failure(RenewalFailed(rejected.api, "The credential was not renewed in time.", False))
        return self._failure
