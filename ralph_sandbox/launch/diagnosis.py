"""The checks of `doctor`. One that fails does not hide the others; one that depends on it is left out."""

import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from ralph_sandbox.config import wiring
from ralph_sandbox.config.inherited import inherit
from ralph_sandbox.config.load import Config, load_config
from ralph_sandbox.config.locations import project_folder
from ralph_sandbox.config.machine import Machine
from ralph_sandbox.config.policy import Policy
from ralph_sandbox.config.settings import Settings
from ralph_sandbox.core.errors import InfrastructureError, RalphError
from ralph_sandbox.engines.docker.engine import DockerEngine
from ralph_sandbox.engines.images import find_images
from ralph_sandbox.engines.protocol import ContainerSpec
from ralph_sandbox.engines.query import query
from ralph_sandbox.engines.recipe import Images
from ralph_sandbox.launch.orders import NO_CREDENTIAL, build_order, with_folder_notice
from ralph_sandbox.launch.pinned_versions import unmet_pins
from ralph_sandbox.tasks.layouts import NoTaskError
from ralph_sandbox.workspace import preflight
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.rules import Rules


@dataclass(frozen=True)
class Result:
    name: str
    status: Literal["ok", "note", "failed"]
    detail: str
    next_step: str = ""


def diagnose(path: Path) -> Iterator[Result]:
    patient = _Patient(path)
    checks: dict[str, Callable[[], str | Result | None]] = {
        "repo": patient.check_repo,
        "settings": patient.check_settings,
        "task": patient.check_task,
        "credential": patient.check_credential,
        "engine": patient.check_engine,
        "images": patient.check_images,
        "sandbox": patient.check_sandbox,
        "project": patient.check_project,
    }
    for name, check in checks.items():
        try:
            found = check()
        except RalphError as error:
            found = Result(name, "failed", error.cause, error.next_step)
        if found:
            yield Result(name, "ok", found) if isinstance(found, str) else found


@dataclass
class _Patient:
    """Holds what each check found for the later ones."""

    path: Path
    repo: Repo | None = None
    config: Config | None = None
    engine: DockerEngine | None = None
    images: Images | None = None

    def check_repo(self) -> str:
        repo = Repo.open(self.path)
        preflight.check(repo, Rules())
        self.repo, head = repo, repo.head()
        return f"{repo.root}, at {head[:10]}" if head else f"{repo.root}, with no commit yet"

    def check_settings(self) -> str | Result:
        config = load_config(project_folder(self.path), {}, offline=True)
        detail = f"agent {wiring.agent(config).name}, policy {', '.join(config.settings.policy)}"
        self.config = config
        return (
            Result("settings", "note", "\n".join([detail, *config.warnings])) if config.warnings else detail
        )

    def check_task(self) -> str | Result | None:
        """Makes the very order that `run` would, so whatever that refuses or warns of shows here."""
        if not (self.repo and self.config):
            return None
        try:
            order = build_order(self.repo, self.config, None, self.path, access=(NO_CREDENTIAL, ""))
        except NoTaskError as error:
            build_order(self.repo, self.config, "Any task.", self.path, access=(NO_CREDENTIAL, ""))
            return Result("task", "note", error.cause, error.next_step)
        warnings = with_folder_notice(order, self.path).warnings
        detail = order.brief.source + (f", {order.brief.open_tasks} open" if order.brief.open_tasks else "")
        return Result("task", "note", "\n".join([detail, *warnings])) if warnings else detail

    def check_credential(self) -> str | Result:
        if self.config and not wiring.agent(self.config).brokered:
            return "none needed: the agent brings its own"
        config = self.config or Config(Settings(), Policy(), Machine())
        found = inherit(config, project_folder(self.path))
        detail = f"{found.credential.variable} is set, for {urlsplit(found.upstream).netloc} (not tried)"
        return (
            Result("credential", "note", "\n".join([detail, *found.warnings])) if found.warnings else detail
        )

    def check_engine(self) -> str:
        try:
            self.engine = DockerEngine()
        except InfrastructureError as error:
            step = f"{error.next_step} On Debian and Ubuntu, `ralph-sandbox build` can install and start one."
            raise InfrastructureError(error.cause, step) from error
        return self.engine.describe()

    def check_images(self) -> str | Result | None:
        if not (self.config and self.engine):
            return None
        self.images = find_images(wiring.recipe(self.config))
        if self.images is None:
            return Result(
                "images", "note", "not built yet", "A run builds them; so does `ralph-sandbox build`."
            )
        return f"{self.images.sandbox_tag}, {self.images.gateway_tag}"

    def check_sandbox(self) -> str | None:
        """The engine refuses to start a container whose lockdown or limits it ignored."""
        if not (self.config and self.engine and self.images):
            return None
        policy = self.config.policy
        spec = ContainerSpec(
            _probe_id(),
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

    def check_project(self) -> Result | None:
        if not self.config:
            return None
        if not (self.config.settings.setup or self.config.settings.verify):
            return Result("project", "note", "no set-up or check is set", "`ralph-sandbox init` finds them.")
        unmet = []
        if self.repo and self.engine and self.images:
            place, tools = (self.repo.root, Path(self.config.folder)), self.config.settings.image.tools
            unmet = unmet_pins(self.engine, _probe_id(), self.images.sandbox, *place, tools)
        detail = "\n".join(["its set-up and checks were not tried", *unmet])
        return Result("project", "note", detail, "`ralph-sandbox check` rehearses them, with no key.")


def _probe_id() -> str:
    return f"doctor-{secrets.token_hex(4)}"
