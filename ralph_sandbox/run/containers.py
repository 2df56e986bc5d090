"""A run's containers: its gateway, its workspace's keeper, and its sandboxes.

Starting a container takes longer than anything else between two iterations, so the next sandbox is started
while the current one waits. Until it is given a job it runs nothing of the agent's, and has no placeholder.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace

from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.core.events import REFRESH_HINT
from ralph_sandbox.engines.protocol import SANDBOX_USER, Engine, Mount
from ralph_sandbox.gateway.protocol import Api, Caps, Report, SharedLimits
from ralph_sandbox.run import container_specs
from ralph_sandbox.run.artifacts import Artifacts
from ralph_sandbox.run.dependencies import DependencyCache
from ralph_sandbox.run.gateway_monitor import GatewayMonitor
from ralph_sandbox.run.network_notes import NetworkNotes
from ralph_sandbox.run.pool import ALONE, Pool
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.run.reports import Reports
from ralph_sandbox.run.service_link import ServiceLink
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.run.tree_files import TreeFiles
from ralph_sandbox.run.watchdog import Watchdog
from ralph_sandbox.sandbox.gateway import SOCKETS, Gateway
from ralph_sandbox.sandbox.job import SESSION_DIR
from ralph_sandbox.sandbox.sandbox import JobEnded, Sandbox
from ralph_sandbox.sandbox.terminal import Terminal
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.workspace.branch import is_only_copy
from ralph_sandbox.workspace.workspace import VOLUMES, Workspace

IDLE_SECONDS = 0.15  # longer than an agent takes to start its shell, and shorter than a model takes to answer
OLDER_IMAGES = (
    "This run's images lack newer guards: their containers go on while the controller is suspended or out of "
    "reach, and the gateway neither waits for its spending to be recorded nor holds a call through an "
    f"outage. {REFRESH_HINT}"
)


class RunContainers(AbstractContextManager["RunContainers"]):
    """After a fault, all of them are removed and a new instance starts others. Only the volumes are kept."""

    _gateway: Gateway  # set, like the next two, once `_starting` is done
    _link: ServiceLink
    _caps: Caps  # the budget that the gateway holds

    def __init__(
        self, engine: Engine, run: RunDir, spec: RunSpec, recorder: Recorder, pool: Pool = ALONE
    ) -> None:
        self._pool = pool
        self._engine = engine
        self._run = run
        self._spec = spec
        self._recorder = recorder
        self._state = state = recorder.state
        self._workers = ThreadPoolExecutor(thread_name_prefix="containers")
        self._spare: Future[Sandbox] | None = None
        self._starting: Future[None] | None = None
        self._image = state.terms.images["sandbox"]
        self.monitor = GatewayMonitor(
            recorder, NetworkNotes(spec.config.policy, spec.config.machine, spec.secrets)
        )
        scratch, runtime = run.path / "scratch", spec.config.policy.runtime
        settings = spec.config.settings
        self.workspace = Workspace(
            engine,
            spec.repo,
            run.id,
            self._image,
            spec.rules,
            scratch,
            runtime,
            heartbeat_timeout=settings.heartbeat_timeout,
            branch=spec.branch(run.id),
            author=spec.author,
            attributes_commit=spec.parent_base,
        )
        places = (run.path, spec.repo.root)
        self.watchdog = Watchdog(
            self.workspace.usage, places, settings.max_workspace_size, settings.min_free_space
        )

    def __exit__(self, *_: object) -> None:
        self.watchdog.stop()
        if self._spare:
            self._workers.submit(lambda spare: spare.result().remove(), self._spare)
        if self._starting:
            self._workers.submit(self._stop_gateway, self._starting)
        self._workers.submit(self.workspace.close)
        self._workers.shutdown()
        # With the engine gone, the containers have gone too, or will at the end of their input.
        with suppress(InfrastructureError):
            self._engine.remove_containers(self._run.id)

    def start(self) -> None:
        """Makes the volumes, and starts the gateway and the first sandbox in the background."""
        engine, run_id = self._engine, self._run.id
        engine.remove_containers(run_id)
        stale = self._state.dirty_from_check or self._state.stale_workspace
        if stale and not (is_only_copy(self._state) or self._state.terms.in_place):
            # It holds the files of an interrupted check, undone work, or the work before the lanes'. Recreate
            # it, so that they are not committed. Ignored files go too, and the set-up runs again.
            for purpose in VOLUMES:
                engine.remove_volume(run_id, purpose)
        user = self.workspace.user
        session = {"session": user} if self._state.terms.keep_context else {}
        volumes = self.workspace.prepare({SOCKETS: SANDBOX_USER, "cache": user, **session})
        self._sandbox_spec = container_specs.sandbox_spec(
            self._spec.config, run_id, self._image, user, self._spec.author
        )
        self._inspection = container_specs.inspection(self._spec.config)
        if self._inspection:
            self._sandbox_spec = replace(self._sandbox_spec, authority=self._inspection.ca)
        self._cache = volumes["cache"]
        self.dependencies = DependencyCache(engine, self._spec, self._sandbox_spec, self._recorder)
        self.files = TreeFiles(engine, self._sandbox_spec)
        self.artifacts = Artifacts(self.files, self._spec, self._recorder)
        self.reports = Reports(self.files, self._spec, self._recorder)
        self._mounts = self.workspace.mounts
        if session:
            self._mounts += (Mount(volumes["session"], SESSION_DIR, writable=True),)
        self._starting = self._workers.submit(self._start_gateway)
        if user != SANDBOX_USER:
            self._starting.result()  # Podman gives the sockets' volume to the first user to mount it
        self._start_next()

    def start_spare(self) -> None:
        """Starts the next sandbox in the background. Lanes are short and share the cores, so they do not."""
        if not self._state.terms.in_lane:
            self._start_next()

    def start_spare_if_idle(self, silent_seconds: float) -> None:
        """Starts it once the agent is waiting for the model or a command, so as not to take its cores.

        A pod is slow to start and is given cores of its own, so it starts at once.
        """
        if silent_seconds >= IDLE_SECONDS or self._engine.cluster():
            self.start_spare()

    def _start_next(self) -> None:
        if self._spare is None:
            self._spare = self._workers.submit(self._new_sandbox, self._mounts, self._cache)

    @contextmanager
    def sandbox(
        self, placeholder: str | None, clean: Sequence[Mount] | None = None, api: Api = "anthropic"
    ) -> Iterator[Sandbox]:
        """Yields a fresh sandbox that can reach the gateway. Without a placeholder it cannot call the model.

        It has the workspace, or the mounts of a `clean` checkout. Afterwards none of its processes is
        running, and all its traffic is in the journal.
        """
        assert self._starting
        self._starting.result()
        if not self.update_caps():
            self._link.stop()
            self._gateway.stop()
            self._start_gateway()
        sandbox = self._take_spare() if clean is None else self._new_sandbox(clean, self.cache_volume(clean))
        ended = False
        try:
            self.monitor.begin_turn()
            self._link.use(api)
            self._gateway.open(placeholder, self._state.terms.limits.max_context)
            yield sandbox
            self._gateway.close()
            end = sandbox.read(0)
            # The clean checkout's volumes are removed next, which a lingering container would prevent.
            ended = clean is None and isinstance(end, JobEnded)
            if end == JobEnded(0) and "heartbeat" not in sandbox.abilities:
                self._recorder.warn(OLDER_IMAGES)
        finally:
            if ended:
                self._workers.submit(sandbox.remove)
            else:
                sandbox.remove()

    def offline_sandbox(self, clean: Sequence[Mount] | None) -> Sandbox:
        """A fresh sandbox that has not even the gateway's sockets."""
        spec = replace(self._sandbox_spec, has_gateway=False)
        return Sandbox(
            self._engine, spec, "sandbox", clean or self.workspace.mounts, self.cache_volume(clean)
        )

    @contextmanager
    def clean_checkout(self) -> Iterator[Sequence[Mount]]:
        """Yields mounts for `sandbox` that hold only the last checkpoint. Its caches start empty."""
        self._engine.remove_volume(self._run.id, "clean-cache")
        with self.workspace.clean_checkout() as mounts:
            yield mounts
        with suppress(InfrastructureError):  # the holdout checks may have left something there
            self._engine.remove_volume(self._run.id, "clean-cache")

    def cache_volume(self, clean: Sequence[Mount] | None) -> str:
        """The volume with the package caches of the run, or those of a clean checkout."""
        if clean is None:
            return self._cache
        return self._engine.ensure_volume(self._run.id, "clean-cache", self.workspace.user)

    @contextmanager
    def terminal(self, image: str) -> Iterator[Terminal]:
        """Like `sandbox` with no placeholder, for a job that is connected to the user."""
        assert self._starting
        self._starting.result()
        terminal = Terminal(self._engine, replace(self._sandbox_spec, image=image), self._mounts, self._cache)
        try:
            self._gateway.open(None)
            yield terminal
            self._gateway.close()
        finally:
            terminal.remove()

    def require_gateway(self) -> None:
        if not self._gateway.alive:
            self._gateway.close()  # raises, with the cause

    def update_caps(self) -> bool:
        """Tells the gateway of a changed budget. False if it is too old for that, and needs a restart."""
        limits = self._state.terms.limits
        if limits.max_calls_per_hour and (new := self._pool.calls_elsewhere() - self._calls_elsewhere):
            self._calls_elsewhere += new
            self._gateway.tell(SharedLimits(new))
        caps = self._pool.caps(limits)
        if caps != self._caps and self._gateway.tell(caps):
            self._caps = caps
        return caps == self._caps

    def _take_spare(self) -> Sandbox:
        self._start_next()
        assert self._spare
        spare, self._spare = self._spare, None
        sandbox = spare.result()
        if sandbox.read(0) is not None:
            sandbox.remove()
            raise InfrastructureError(
                "A sandbox died before it was given its job.", "Check the engine's log."
            )
        return sandbox

    def _new_sandbox(self, mounts: Sequence[Mount], cache: str) -> Sandbox:
        return Sandbox(self._engine, self._sandbox_spec, "sandbox", mounts, cache)

    def _start_gateway(self) -> None:
        spec, state, now = self._spec, self._state, self._recorder.now()
        limits = state.terms.limits
        self._caps, self._calls_elsewhere = self._pool.caps(limits), self._pool.calls_elsewhere()
        limits = replace(limits, max_cost=self._caps.max_cost_usd, max_tokens=self._caps.max_tokens)
        calls = [now - at for at in self._pool.recent_calls(state)]
        spent = state.spend.cost_usd, state.spend.tokens
        configure = container_specs.gateway_config(spec.config, spec.services, limits, *spent, calls)
        image, hosts = state.terms.images["gateway"], container_specs.hosts(spec.config)
        timeout = spec.config.settings.heartbeat_timeout
        self._link = ServiceLink(spec.config, spec.services, self._recorder.warn)
        self._gateway = Gateway(
            self._engine, self._run.id, image, configure, self._on_report, hosts, timeout, self._inspection
        )
        self._gateway.start()
        self._link.start(self._gateway.tell)
        if self._pool is not ALONE:
            self._gateway.tell(SharedLimits())
        if not self._gateway.follows_controller:
            self._recorder.warn(OLDER_IMAGES)

    def _on_report(self, report: Report) -> None:
        self._link.on_report(report)
        self.monitor.on_report(report)

    def _stop_gateway(self, starting: Future[None]) -> None:
        starting.result()
        self._link.stop()
        self._gateway.stop()
