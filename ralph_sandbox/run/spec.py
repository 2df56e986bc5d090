"""`RunSpec`: all that a run is given. It is stored outside the sandbox, so the agent cannot change it."""

import hashlib
import platform
import posixpath
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ralph_sandbox.agents.protocol import Agent, OwnClaude
from ralph_sandbox.config.policy import Key
from ralph_sandbox.config.run_config import Config
from ralph_sandbox.config.services import ModelService
from ralph_sandbox.core.env_secrets import Spellings, spellings
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.nested import table
from ralph_sandbox.core.terms import Limits, Terms
from ralph_sandbox.core.text import one_line
from ralph_sandbox.run import container_specs
from ralph_sandbox.sandbox.job import WORKSPACE
from ralph_sandbox.tasks.drafts import PLAN_FILES, SPEC_FILES
from ralph_sandbox.tasks.model import Mode, TaskSpec
from ralph_sandbox.user_claude.settings.agent import chosen_model
from ralph_sandbox.workspace.branch import PREFIX
from ralph_sandbox.workspace.git import Author
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.rules import PathRules, glob_from

RESULTS: dict[Mode, tuple[str, ...]] = {"build": (), "plan": PLAN_FILES, "spec": SPEC_FILES}


@dataclass(frozen=True)
class Start:
    """The commit that `--from` names."""

    commit: str
    name: str  # for the user
    origin_base: str | None = None  # as in `Seeded`
    origin_head: str | None = None


@dataclass(frozen=True)
class RunSpec:
    repo: Repo
    config: Config
    task: TaskSpec
    services: tuple[ModelService, ...] = ()  # of the agents in use; empty until the spec is validated
    warnings: tuple[str, ...] = ()
    start: Start | None = None
    inputs: Mapping[str, str] = field(default_factory=dict)  # the hash of each file that it was made from
    # A tar archive of the holdout's files. It is stored beside order.json.
    holdout: bytes = field(default=b"", repr=False)
    review_prompt: str = ""  # the user's own instructions for the reviewer
    parent_base: str = ""  # for a lane, or a check of the queue: the commit that its parent began with

    def for_child(self, start: Start, parent_base: str) -> "RunSpec":
        """The spec of a lane, or of a check of the queue."""
        child = replace(self, start=start, parent_base=parent_base, warnings=(), holdout=b"")
        vars(child).update(own_claude=self.own_claude, secrets=self.secrets, author=self.author)  # read once
        return child

    @property
    def parallel(self) -> int:
        """How many lanes it may have."""
        has_list = self.task.mode == "build" and self.task.tasks_path
        return int(self.config.machine.cap("parallel", self.config.settings.parallel) or 1) if has_list else 1

    @cached_property
    def agent(self) -> Agent:
        return container_specs.agent(self.config)

    @cached_property
    def reviewer(self) -> Agent:
        return container_specs.agent(self.config, self.config.settings.review_agent)

    def service_of(self, agent: Agent) -> ModelService:
        """The service that the agent calls. It has no credential if the agent brings its own."""
        return next((service for service in self.services if service.api in agent.apis), ModelService())

    @property
    def subscription(self) -> bool:
        """Whether every call is paid for by a plan, so that the run needs no cost cap by default."""
        return bool(self.services) and all(service.credential.subscription for service in self.services)

    @cached_property
    def own_claude(self) -> OwnClaude:
        """The user's Claude Code files. They are read once, so that an edit cannot change a run under way."""
        return container_specs.claude_copies(self.config, self.repo.root)

    @cached_property
    def secrets(self) -> Spellings:
        """Each secret value that the run knows of, for masking. Most never enter a sandbox."""
        of_servers = {
            name: value.removeprefix("Bearer ")
            for server in self.own_claude.mcp_servers.values()
            for name, value in (table(server, "env") | table(server, "headers")).items()
            if isinstance(value, str)
        }
        values = dict(of_servers)
        for credential in (service.credential for service in self.services):
            values |= {**credential.headers, credential.variable: credential.value}
        logins = {text: login.variable or "LOGIN" for login in self.config.logins for text in login.spellings}
        return logins | spellings(values | container_specs.from_host(self.config.passed_variables))

    @cached_property
    def author(self) -> Author | None:
        """The author of the run's commits, if the user chose one."""
        chosen = self.config.settings.author
        if chosen == "me" and not (chosen := self.repo.identity()):
            raise UsageError(
                "--author is `me`, but git does not know who you are.",
                "Set user.name and user.email with `git config`, or write it as 'Name <email>'.",
            )
        name, _, email = (chosen or "").partition(" <")
        return (name.strip(), email.removesuffix(">")) if chosen else None

    def branch(self, run_id: str) -> str:
        """The name of the branch that the run begins with."""
        chosen = None if self.parent_base else self.config.settings.branch
        return (chosen or f"{PREFIX}/{{id}}").replace("{id}", run_id)

    @cached_property
    def limits(self) -> Limits:
        task = self.task
        return self.config.limits(self.subscription, task.open_tasks, task.max_iterations)

    @property
    def all_warnings(self) -> list[str]:
        return [one_line(warning, 1000) for warning in (*self.config.warnings, *self.warnings)]

    @property
    def verify(self) -> tuple[str, ...]:
        if self.task.mode != "build":
            return ()
        given = self.config.settings.verify
        return given if "verify" in self.config.explicit else self.task.verify or given

    @property
    def junit(self) -> tuple[str, ...]:
        """The globs of the test reports, from the repo's root. The user's start at the project's folder."""
        paths = self.config.settings.junit if self.task.mode == "build" else ()
        return tuple(dict.fromkeys(_report_glob(self.config.folder, path) for path in paths))

    @property
    def results(self) -> tuple[str, ...]:
        """Globs of the files that `plan` or `spec` is to write."""
        return tuple(glob_from(self.config.folder, glob) for glob in RESULTS[self.task.mode])

    @property
    def rules(self) -> PathRules:
        settings, task, root = self.config.settings, self.task, self.repo.root
        files = {Path(file) for entry in self.config.chosen.entries for file in entry.files}
        return PathRules(
            hidden=self.config.policy.withheld(settings.include),
            include=settings.include,
            always=tuple(path for path in (task.tasks_path, task.drafts) if path),
            protect=settings.protect,
            only=self.results,
            scope=self._scope if task.mode == "build" else (),
            policy_files=tuple(
                sorted(path.relative_to(root).as_posix() for path in files if root in path.parents)
            ),
            notes=task.notes,
            artifacts=settings.artifacts,
            reports=tuple(f"/{glob}" for glob in self.junit),
            pass_env=self.config.policy.values(Key.PASS_ENV),
            in_place=settings.in_place and task.mode == "build",
        )

    @property
    def _scope(self) -> tuple[str, ...]:
        """The globs from the repo's root. Those of a flag are relative to the project's folder."""
        scope, folder = self.config.settings.scope, self.config.folder
        from_top = ("", folder.partition("/")[0])  # first parts that show a glob to start at the root
        if "scope" not in self.config.explicit:
            return scope
        return tuple(
            glob if glob.removeprefix("!").partition("/")[0] in from_top else glob_from(folder, glob)
            for glob in scope
        )

    def with_warnings(self, *warnings: str) -> "RunSpec":
        return replace(self, warnings=(*self.warnings, *warnings))

    def terms(self, images: dict[str, str], versions: dict[str, str]) -> Terms:
        """The part of the spec that the journal records, for the loop's decisions and for the views."""
        settings, task = self.config.settings, self.task
        service = self.service_of(self.agent)
        model, model_source = chosen_model(self.config, service.credential.subscription)
        reviewed = settings.review and task.mode == "build"
        return Terms(
            title=task.title,
            source=task.source,
            promise=task.promise,
            limits=self.limits,
            mode=task.mode,
            verify=self.verify,
            setup=settings.setup if task.mode == "build" else None,
            protect=self.rules.protect,
            tasks_path=task.tasks_path,
            agent=self.agent.name,
            model=model,
            model_source=model_source,
            in_place=self.rules.in_place,
            keep_context=settings.keep_context,
            subscription=self.subscription,
            metered=self.agent.brokered,
            policy_headline=self.config.policy.headline,
            policy=self.config.policy.describe(),
            folder=self.config.folder,
            scope=self.rules.scope,
            promise_source=task.promise_source,
            start=self.start.name if self.start else "",
            model_host=service.host if self.agent.brokered else "",
            ceilings=dict(self.config.machine.ceilings),
            issue=task.issue,
            branch=settings.branch or "",
            junit=self.junit,
            allow_lost_tests=settings.allow_lost_tests,
            allow_red_build=settings.allow_red_build,
            holdout=_short_hash(self.holdout),
            holdout_verify=settings.holdout_verify if self.holdout else (),
            review_rounds=settings.review_rounds if reviewed else 0,
            review_prompt=_short_hash(self.review_prompt.encode()) if reviewed else "",
            review_model=settings.review_model if reviewed else None,
            review_agent=self.reviewer.name if reviewed and self.reviewer != self.agent else None,
            services={each.api: each.description for each in self.services if each.api != "anthropic"},
            parallel=self.parallel,
            only_tasks=task.only,
            images=images,
            versions={
                **versions,
                "ralph-sandbox": version("ralph-sandbox"),
                "python": platform.python_version(),
            },
        )

    def dump(self) -> dict[str, Any]:
        """The content of order.json, which `resume` reads. It holds no secret."""
        return {
            "brief": asdict(self.task),
            "config": self.config.dump(),
            "start": self.start and asdict(self.start),
            "inputs": dict(self.inputs),
            "review_prompt": self.review_prompt,
        }


def _short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12] if data else ""


def _report_glob(folder: str, written: str) -> str:
    """A path that does not end in .xml is a folder of reports, so that no other kind of file is removed."""
    path = posixpath.normpath(posixpath.join(WORKSPACE, folder, written.strip()))
    if not f"{path}/".startswith(f"{WORKSPACE}/"):
        raise UsageError(
            f"--junit {one_line(written)} is outside the repository, and nothing else outlasts a check.",
            "Have the checks write it in the project's folder, as in --junit junit.xml.",
        )
    ending = "" if path.lower().endswith(".xml") else ".xml" if path.endswith("*") else "/**/*.xml"
    return f"{path}{ending}".replace("/**.xml", "/**/*.xml").removeprefix(f"{WORKSPACE}/")
