"""Tells a gateway of the run's model services, and keeps their credentials current."""

from collections.abc import Callable, Iterable

from ralph_sandbox.config.prices import price_table
from ralph_sandbox.config.run_config import Config
from ralph_sandbox.config.services import SERVICE_NAMES, ModelService
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.events import REFRESH_HINT
from ralph_sandbox.gateway import protocol as gw
from ralph_sandbox.run.renewal import Renewer, secret_of

Tell = Callable[[gw.Command], bool]


class ServiceLink:
    """Serves one gateway container. Its `on_report` must be given that gateway's reports."""

    _tell: Tell  # set by `start`

    def __init__(self, config: Config, services: Iterable[ModelService], warn: Callable[[str], None]) -> None:
        self._prices = config.settings.prices
        self._services = tuple(services)
        self._warn = warn
        self._renewers: dict[gw.Api, Renewer] = {}

    def start(self, tell: Tell) -> None:
        self._tell = tell
        for service in self._services:
            if service.api != "anthropic":  # `Configure` holds that one, for older gateways' sake
                self._add(service)
            self.use(service.api)
            if service.credential.headers and not tell(gw.CustomHeaders(dict(service.credential.headers))):
                self._warn(
                    "ANTHROPIC_CUSTOM_HEADERS is ignored, since this run's gateway is too old to send them. "
                    "`ralph-sandbox resume --refresh` gives it a new one."
                )

    def use(self, api: gw.Api) -> None:
        """Chooses the service for the next turns. A gateway that is too old to know has only one."""
        self._tell(gw.UseService(api))

    def on_report(self, report: gw.Report) -> None:
        if isinstance(report, gw.RenewalWanted):
            self._renewers[report.api].renew_now()

    def stop(self) -> None:
        for renewer in self._renewers.values():
            renewer.stop()

    def _add(self, service: ModelService) -> None:
        api, prices = service.api, price_table(self._prices, service.api)
        pinned = service.region, service.project, dict(service.named_models)
        if not self._tell(gw.Service(api, service.upstream, prices, *pinned, renewable=bool(service.renew))):
            raise UsageError(f"This run's gateway is too old to call {SERVICE_NAMES[api]}.", REFRESH_HINT)
        self._tell(secret_of(api, service.credential))
        if service.renew:
            self._renewers[api] = Renewer(service, self._tell, self._warn)
