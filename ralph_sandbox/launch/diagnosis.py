"""The checks of `doctor`. After one fails the rest still run, except those that depend on it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ralph_sandbox.config import sources
from ralph_sandbox.config.load import load_config
from ralph_sandbox.config.locations import project_folder
from ralph_sandbox.config.machine import Machine
from ralph_sandbox.config.policy import Policy
from ralph_sandbox.config.run_config import Config
from ralph_sandbox.config.services import ModelService
from ralph_sandbox.config.settings import Settings
from ralph_sandbox.core.errors import InfrastructureError, RalphError
from ralph_sandbox.core.interaction import Confirm, Progress
from ralph_sandbox.engines.connect import open_engine
from ralph_sandbox.engines.protocol import ContainerSpec, Engine
from ralph_sandbox.engines.query import query
from ralph_sandbox.images.ensure import ensure_images, find_images
from ralph_sandbox.images.recipe import Images
from ralph_sandbox.launch import live_call
from ralph_sandbox.launch.build_spec import build_spec, with_folder_notice
from ralph_sandbox.launch.live_result import Diagnosis, diagnose_call
from ralph_sandbox.launch.model_access import find_access
from ralph_sandbox.launch.pinned_versions import unmet_pins
from ralph_sandbox.launch.temporary import temporary_id
from ralph_sandbox.run import container_specs
from ralph_sandbox.tasks.layouts import NoTaskError
from ralph_sandbox.user_claude.settings.access import Access
from ralph_sandbox.user_claude.settings.agent import chosen_model
from ralph_sandbox.workspace import preflight
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.rules import PathRules


@dataclass(frozen=True)
class LiveCheck:
    """Makes `doctor` build the images and call the model once."""

    progress: Progress
    ask: Confirm


def diagnose(
    path: Path, flags: Mapping[str, object] | None = None, live: LiveCheck | None = None
) -> Iterator[Diagnosis]:
    checkup = _Checkup(path, flags or {}, live)
    checks: dict[str, Callable[[], str | Diagnosis | None]] = {
        "repo": checkup.check_repo,
        "settings": checkup.check_settings,
        "task": checkup.check_task,
        "credential": checkup.check_credential,
        "engine": checkup.check_engine,
        "images": checkup.check_images,
        "sandbox": checkup.check_sandbox,
        "project": checkup.check_project,
        "model": checkup.check_model,
        "reviewer": checkup.check_reviewer,
    }
    for name, check in checks.items():
        try:
            found = check()
        except RalphError as error:
            found = Diagnosis(name, "failed", error.cause, error.next_step)
        if found:
            yield Diagnosis(name, "ok", found) if isinstance(found, str) else found


@dataclass
class _Checkup:
    """The checks, in order. Each keeps what it found for the later ones."""

    path: Path
    flags: Mapping[str, object]
    live: LiveCheck | None
    access: Access | None = None
    repo: Repo | None = None
    config: Config | None = None
    engine: Engine | None = None
    images: Images | None = None

    def check_repo(self) -> str:
        repo = Repo.open(self.path)
        preflight.check(repo, PathRules())
        self.repo, head = repo, repo.head()
        return f"{repo.root}, at {head[:10]}" if head else f"{repo.root}, with no commit yet"

    def check_settings(self) -> str | Diagnosis:
        config = load_config(project_folder(self.path), self.flags, offline=True)
        detail = f"agent {container_specs.agent(config).name}, policy {', '.join(config.settings.policy)}"
        self.config = config
        return _ok_unless_warned("settings", detail, config.warnings)

    def check_task(self) -> str | Diagnosis | None:
        """Builds the spec as `run` would, so that its errors and warnings show here."""
        if not (self.repo and self.config):
            return None
        try:
            spec = build_spec(self.repo, self.config, None, self.path, service=ModelService())
        except NoTaskError as error:
            build_spec(self.repo, self.config, "Any task.", self.path, service=ModelService())
            return Diagnosis("task", "note", error.cause, error.next_step)
        warnings = with_folder_notice(spec, self.path).warnings
        detail = spec.task.source + (f", {spec.task.open_tasks} open" if spec.task.open_tasks else "")
        return _ok_unless_warned("task", detail, warnings)

    def check_credential(self) -> str | Diagnosis:
        config = self.config or Config(Settings(), Policy(), Machine())
        self.access = found = find_access(config, project_folder(self.path))
        if not found.services:
            return "none needed: the agent brings its own"
        subscription = any(service.credential.subscription for service in found.services)
        detail = "; ".join(f"{each.credential.variable} is set, for {each.host}" for each in found.services)
        if self.config and (model := chosen_model(found.config, subscription))[0]:
            detail += f", model {model[0]}" + (f" ({model[1]})" if model[1] else "")
        detail += "" if self.live else "; `doctor --live` tries it"
        return _ok_unless_warned("credential", detail, found.warnings)

    def check_engine(self) -> str:
        cluster = self.config.settings.cluster if self.config else None
        if not self.config:  # the settings have a mistake, but they may still say which engine is meant
            with suppress(RalphError):
                cluster = sources.users_own(self.flags).cluster
        try:
            engine = open_engine(cluster)
        except InfrastructureError as error:
            if cluster:
                raise
            step = f"{error.next_step} On Debian and Ubuntu, `ralph-sandbox build` can install and start one."
            raise InfrastructureError(error.cause, step) from error
        description = engine.describe()  # raises if no run can work on it
        self.engine = engine
        return description

    def check_images(self) -> str | Diagnosis | None:
        if not (self.config and self.engine):
            return None
        recipe, live = container_specs.recipe(self.config), self.live
        if live:
            self.images = ensure_images(self.engine, recipe, live.progress, live.ask)
        else:
            self.images = find_images(self.engine, recipe)
        if self.images is None:
            return Diagnosis(
                "images", "note", "not built yet", "A run builds them; so does `ralph-sandbox build`."
            )
        return f"{self.images.sandbox_tag}, {self.images.gateway_tag}"

    def check_sandbox(self) -> str | None:
        """Starts a sandbox. That fails if the engine ignored any of its lockdown or limits."""
        if not (self.config and self.engine and self.images):
            return None
        policy = self.config.policy
        with temporary_id(self.engine) as owner:
            spec = ContainerSpec(
                owner,
                "probe",
                self.images.sandbox,
                ("claude", "--version"),
                resources=policy.resources,
                runtime=policy.runtime,
            )
            reply = query(self.engine, spec)
        answer = (reply.stdout + reply.stderr).strip()[-500:]
        if reply.code != 0:
            ending = "did not answer" if reply.code is None else f"exited with {reply.code}"
            raise InfrastructureError(
                f"In a sandbox, `claude --version` {ending}. {answer}".strip(),
                "Check the policy's resources and runtime, and the project's image.",
            )
        return f"starts locked down, and runs {answer}"

    def check_project(self) -> Diagnosis | None:
        if not self.config:
            return None
        if not (self.config.settings.setup or self.config.settings.verify):
            return Diagnosis(
                "project", "note", "no set-up or check is set", "`ralph-sandbox init` finds them."
            )
        unmet = []
        if self.repo and self.engine and self.images:
            place, tools = (self.repo.root, Path(self.config.folder)), self.config.settings.image.tools
            with temporary_id(self.engine) as owner:
                unmet = unmet_pins(self.engine, owner, self.images.sandbox, *place, tools)
        detail = "\n".join(["its set-up and checks were not tried", *unmet])
        return Diagnosis("project", "note", detail, "`ralph-sandbox check` rehearses them, with no key.")

    def check_model(self) -> Diagnosis | None:
        if not self.live:
            return None
        if self.config and not container_specs.agent(self.config).brokered:
            return Diagnosis("model", "note", "not called: the agent does not use the gateway")
        return self._call("model")

    def check_reviewer(self) -> Diagnosis | None:
        """Makes a second call if the reviewer has a service of its own."""
        if not (self.live and self.config):
            return None
        builder, *others = container_specs.agents_in_use(self.config)
        if not others or not others[0].brokered or (builder.brokered and builder.apis[0] in others[0].apis):
            return None
        return self._call("reviewer", others[0].name)

    def _call(self, name: str, agent: str | None = None) -> Diagnosis:
        if not (self.config and self.access and self.engine and self.images):
            return Diagnosis(name, "failed", "not called, because of what failed above")
        config, apis = self.access.config, container_specs.agent(self.config, agent).apis
        service = next(each for each in self.access.services if each.api in apis)
        with temporary_id(self.engine) as owner:
            call = live_call.make_call(self.engine, self.images, config, service, owner)
        return diagnose_call(name, call, service, config.settings)


def _ok_unless_warned(name: str, detail: str, warnings: tuple[str, ...]) -> Diagnosis:
    return Diagnosis(name, "note" if warnings else "ok", "\n".join([detail, *warnings]))
