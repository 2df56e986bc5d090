"""Reads a project's CI configuration, which is the best evidence of how it is installed and tested.

GitHub Actions and GitLab CI are understood. A file that cannot be read is skipped.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.nested import items, lookup, string, strings, table
from ralph_sandbox.starter.folder import Folder, Table
from ralph_sandbox.starter.versions import NUMBER

_TESTS = re.compile(r"(?:\S*/)?(?:tests?(?:[:.-]\S+)?|pytest|unittest|tox|nox|vitest|jest|mocha)")
_NOT_TESTS = ("test", "[", "if", "echo", "cd", "ls", "cp", "mv", "rm", "mkdir", "git", "docker", "cat")
_MAX_STEPS = 200  # YAML's aliases can repeat a list without bound
_MAX_SCRIPT = 10_000

ShellWords = tuple[str, ...]


@dataclass(frozen=True)
class CiCommand:
    folder: str  # from the top of the repository, which is "."
    words: ShellWords
    conditional: bool  # whether CI may skip it

    @property
    def runs_tests(self) -> bool:
        installs = {"install", "sync", "add"}.intersection(self.words)
        return not installs and self.words[0] not in _NOT_TESTS and any(map(_TESTS.fullmatch, self.words))


@dataclass(frozen=True)
class CiContainer:
    image: str
    port: str = ""  # the port on localhost at which the job reaches this service, if any
    env: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class CiJob:
    commands: tuple[CiCommand, ...]
    versions: tuple[tuple[str, str], ...]  # a tool and one of its versions
    services: tuple[CiContainer, ...]
    env: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Ci:
    jobs: tuple[CiJob, ...]  # those that run tests, if any does

    def commands(self, folder: Folder) -> list[list[CiCommand]]:
        """For each job, what it runs in `folder`."""
        place = folder.from_root(".")
        return [[command for command in job.commands if command.folder == place] for job in self.jobs]

    def words(self, folder: Folder) -> list[ShellWords]:
        return [command.words for job in self.commands(folder) for command in job]

    def versions(self, tool: str) -> list[str]:
        return [version for job in self.jobs for name, version in job.versions if name == tool]


def read_ci(top: Folder) -> Ci:
    jobs: list[CiJob] = []
    for name in top.glob(".github/workflows/*.yml", ".github/workflows/*.yaml", ".gitlab-ci.yml"):
        with suppress(UsageError):
            document = top.yaml(name)
            jobs += _gitlab(document) if name == ".gitlab-ci.yml" else _github(top, document)
    testing = [job for job in jobs if any(command.runs_tests for command in job.commands)]
    return Ci(tuple(testing or jobs))


def values_after(words: ShellWords, *flags: str) -> list[str]:
    """What follows each of `flags`, as the next word or after `=`."""
    pairs = [*pairwise(words), *(word.split("=", 1) for word in words if "=" in word)]
    return [value for flag, value in pairs if flag in flags]


def image_version(image: str) -> list[tuple[str, str]]:
    """The tool and version of a container image such as `python:3.12-slim`, as a list of one or none."""
    found = re.search(rf"(?:^|/)(node|python|ruby):({NUMBER})", image)
    return [(found[1], found[2])] if found else []


def _github(top: Folder, workflow: Table) -> Iterator[CiJob]:
    for job in list(table(workflow, "jobs").values())[:_MAX_STEPS]:
        if re.match("windows|macos", string(job, "runs-on"), re.IGNORECASE):
            continue
        default = ("defaults", "run", "working-directory")
        start = string(job, *default) or string(workflow, *default)
        commands: list[CiCommand] = []
        versions = image_version(string(job, "container") or string(job, "container", "image"))
        for step in _steps(top, job):
            folder = string(step, "working-directory") or start
            commands += _commands(string(step, "run"), folder, conditional=lookup(step, "if") is not None)
            for key, value in table(step, "with").items():
                tool = "pnpm" if key == "version" and string(step, "uses").startswith("pnpm/") else key
                for text in _input_values(value, job, workflow):
                    if found := re.match(rf"v?({NUMBER})(?![0-9.]*t)", text):
                        versions.append((tool.removesuffix("-version"), found[1]))
        services = tuple(map(_container, table(job, "services").values()))
        if lookup(job, "container"):  # its services are on other hosts
            services = tuple(CiContainer(service.image) for service in services)
        yield CiJob(tuple(commands), tuple(versions), services, _variables(workflow, job, *_steps(top, job)))


def _container(service: object) -> CiContainer:
    port = re.match(r"([0-9]{4,5}):", "".join(strings(service, "ports")[:1]))
    return CiContainer(string(service, "image"), port[1] if port else "", _variables(service))


def _variables(*scopes: object) -> dict[str, str]:
    """The `env` entries of these scopes that have a literal value. An expression may stand for a secret."""
    return {
        name: value
        for scope in scopes
        for name, value in table(scope, "env").items()
        if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and re.fullmatch(r"[ -#%-~]+", string(value))
    }


def _steps(top: Folder, job: object) -> Iterator[object]:
    """A job's steps, with those of the repository's own actions."""
    for step in items(job, "steps")[:_MAX_STEPS]:
        yield step
        if re.fullmatch(r"\./[\w./-]+", action := string(step, "uses")) and ".." not in action:
            for name in (f"{action[2:]}/action.yml", f"{action[2:]}/action.yaml"):
                yield from items(top.yaml(name), "runs", "steps")[:_MAX_STEPS]


def _input_values(value: object, job: object, workflow: Table) -> list[str]:
    """The words of a step's input, or every value that its `matrix` or `env` expression can take."""
    if not isinstance(value, str):
        return []
    found = re.search(r"\$\{\{ *(matrix|env)\.([\w-]+)", value)
    if not found:
        return value.split()
    if found[1] == "env":
        return strings(job, "env", found[2]) or strings(workflow, "env", found[2])
    matrix = table(job, "strategy", "matrix")
    return [text for row in (matrix, *items(matrix, "include")) for text in strings(row, found[2])]


def _gitlab(pipeline: Table) -> Iterator[CiJob]:
    for job in list(pipeline.values())[:_MAX_STEPS]:
        merged = {**pipeline, **table(pipeline, "default"), **table(job)}
        if script := strings(job, "script"):
            commands = _commands("\n".join([*strings(merged, "before_script"), *script][:_MAX_STEPS]), "")
            image = string(merged, "image") or string(merged, "image", "name")
            services = (CiContainer(string(one) or string(one, "name")) for one in items(merged, "services"))
            yield CiJob(tuple(commands), tuple(image_version(image)), tuple(services))


def _commands(script: str, folder: str, conditional: bool = False) -> Iterator[CiCommand]:
    """Splits a script into simple commands. Of the shell's state, only the effect of `cd` is tracked."""
    script = re.sub(r"\$\{\{.{0,200}?\}\}", "$VALUE", script[:_MAX_SCRIPT].replace("\\\n", " "))
    for text in re.split(r"\n|&&|;", script):
        try:
            words = tuple(shlex.split(text, comments=True))
        except ValueError:
            continue
        if words[:1] == ("cd",):
            folder = posixpath.join(folder, *words[1:2])
        elif words:
            conditional = conditional or words[0] in ("if", "for", "case")
            yield CiCommand(posixpath.normpath(folder), words, conditional)
