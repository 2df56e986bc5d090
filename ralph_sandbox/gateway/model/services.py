"""The model services of a run. A turn can call only the one in use, such as the reviewer's."""

from collections.abc import Callable

from ..dialer import Dialer
from ..names import Target
from ..protocol import (
    Api,
    Configure,
    CustomHeaders,
    RenewalFailed,
    Secret,
    Service,
    ServiceCommand,
    UseService,
)
from ..reports import Emit
from .providers import choose_provider
from .upstream import Upstream


class Services:
    def __init__(
        self, configure: Configure, dialer: Dialer, emit: Emit, close_to_proxy: Callable[[Target], None]
    ) -> None:
        self._policy = configure
        self._dialer = dialer
        self._emit = emit
        self._close_to_proxy = close_to_proxy
        self._upstreams: dict[Api, Upstream] = {}
        self.obey(Service("anthropic", configure.upstream, configure.prices))
        self.obey(Secret("anthropic", configure.credential_kind, configure.credential))
        self.in_use = self._upstreams["anthropic"]

    def obey(self, command: ServiceCommand) -> None:
        match command:
            case Service():
                upstream = Upstream(command, choose_provider(command, self._policy), self._dialer, self._emit)
                self._upstreams[command.api] = upstream
                self._close_to_proxy(upstream.endpoint.target)
            case Secret():
                self._upstreams[command.api].credential.replace(command)
            case RenewalFailed():
                self._upstreams[command.api].credential.note_failure(command)
            case UseService():
                self.in_use = self._upstreams[command.api]
            case CustomHeaders():
                self.in_use.add_headers(command.headers)
