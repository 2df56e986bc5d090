"""Writes notes on what a project has and `init` does not set up."""

import re
from collections.abc import Collection, Iterable, Iterator
from fnmatch import filter as matching

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.nested import lookup, string, table
from ralph_sandbox.core.text import join_first, one_line
from ralph_sandbox.starter.ci import Ci
from ralph_sandbox.starter.folder import Folder
from ralph_sandbox.starter.part import distinct

OTHER_TOOLCHAINS = {
    "*.csproj": ".NET", "*.fsproj": ".NET", "*.sln": ".NET", "mix.exs": "Elixir", "rebar.config": "Erlang",
    "pubspec.yaml": "Dart", "Package.swift": "Swift", "build.sbt": "sbt", "deps.edn": "Clojure",
    "project.clj": "Clojure", "stack.yaml": "Haskell", "*.cabal": "Haskell", "dune-project": "OCaml",
    "build.zig": "Zig", "deno.json": "Deno", "deno.jsonc": "Deno", "CMakeLists.txt": "CMake",
    "meson.build": "Meson", "MODULE.bazel": "Bazel", "environment.yml": "conda", "pixi.toml": "Pixi",
    "cpanfile": "Perl", "DESCRIPTION": "R", "Project.toml": "Julia", "*.tf": "Terraform",
}  # fmt: skip
COMPOSE_FILES = ("compose*.y*ml", "docker-compose*.y*ml")
_SERVICES = "A sandbox runs no containers. If the checks need one, add it under [services]."
_MAX_NAMED = 8


def listed(names: Iterable[str]) -> str:
    return join_first(distinct(one_line(name, 80) for name in names), _MAX_NAMED)


def _not_started(images: Iterable[str], started: Collection[str]) -> list[str]:
    return [image for image in images if image and image.partition(":")[0] not in started]


def in_folder(folder: Folder, started: Collection[str]) -> Iterator[str]:
    """Notes on the folder's other toolchains, containers and registries. `started` services are skipped."""
    names = sorted(folder.names)
    for pattern, toolchain in OTHER_TOOLCHAINS.items():
        for name in matching(names, pattern)[:1]:
            yield (
                f"{one_line(folder.from_root(name))} needs {toolchain}, which init does not set up. "
                "If the checks need it, add it with `[image] apt` or `[image] base`."
            )
    for name in (name for pattern in COMPOSE_FILES for name in matching(names, pattern)):
        try:
            services = table(folder.yaml(name), "services").values()
        except UsageError as error:
            yield f"{error.cause} Its services are not known."
            continue
        # One that is built here is the project itself.
        if images := _not_started(
            (string(one, "image") for one in services if lookup(one, "build") is None), started
        ):
            yield f"{one_line(folder.from_root(name))} starts {listed(images)}. {_SERVICES}"
    if folder.has(".env"):
        path = folder.from_root(".env")
        yield f"Unless git tracks it, {path} stays out. Put what the checks need under [env]."
    for name in (".npmrc", ".yarnrc.yml"):
        if re.search(r"(?m)^ *(?:@[\w-]+:registry *=|npmScopes:)", folder.text(name)):
            yield f"{folder.from_root(name)} names a registry. If it is not yours, add its host to `allow`."


def in_ci(ci: Ci, started: Collection[str]) -> Iterator[str]:
    if images := _not_started((service.image for job in ci.jobs for service in job.services), started):
        yield f"CI starts {listed(images)}. {_SERVICES}"
    commands = [command.words for job in ci.jobs for command in job.commands]
    installs = [words for words in commands if {"apt", "apt-get"} & set(words) and "install" in words]
    packages = [word for words in installs for word in words[words.index("install") + 1 :]]
    if packages := [word for word in packages if re.fullmatch(r"[a-z0-9][a-z0-9+.-]+", word)]:
        yield f"CI installs {listed(packages)}. If the checks need them, add them to `[image] apt`."
