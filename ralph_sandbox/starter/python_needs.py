"""Finds what a Python project's tests need beyond the project itself.

Projects say it by convention (an extra called `test`), in tox's or Hatch's settings, or only in CI.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement

from ralph_sandbox.core.nested import items, string, strings, table
from ralph_sandbox.starter.ci import Ci, values_after
from ralph_sandbox.starter.folder import Folder, Table, is_plain_path
from ralph_sandbox.starter.part import distinct

_FOR_TESTS = ("test", "tests", "testing")
_FOR_DEVELOPMENT = ("dev", "develop", "development", "local")
_NAME = re.compile(r"\w[\w.-]{0,60}", re.ASCII)
_REQUIREMENTS = ("*requirements*.txt", "requirements/*.txt", "test*/requirements*.txt")


@dataclass(frozen=True)
class TestDependencies:
    files: list[str]
    extras: list[str]
    groups: list[str]
    packages: list[str]
    offers_extras: bool
    installs_pytest: bool  # whether these extras and groups bring it


def read_test_dependencies(folder: Folder, ci: Ci) -> TestDependencies:
    project = folder.toml("pyproject.toml")
    runners = _runners(folder, project)
    packages = _lines(runners, "deps", "dependencies", "extra-dependencies")
    installs = [words for words in ci.words(folder) if {"install", "sync", "run"} & set(words)]
    in_ci = [word for words in installs for word in words]

    def asked(*flags: str) -> list[str]:
        return _split(value for words in installs for value in values_after(words, *flags))

    offered = _declared_extras(folder, project)
    bracketed = (re.fullmatch(r"(?:-e ?)?\.\[(.*)\]", word) for word in (*in_ci, *packages))
    extras = [
        *_split(_lines(runners, "extras", "features")),
        *_split(found[1] for found in bracketed if found),
        *asked("--extra", "--extras", "-E", "-G"),
    ]
    groups = {**table(project, "tool", "poetry", "group"), **table(project, "dependency-groups")}
    named_groups = _split(_lines(runners, "dependency_groups", "dependency-groups"))
    extras = _wanted_for_tests(offered, extras)
    wanted_groups = _wanted_for_tests(groups, [*named_groups, *asked("--group", "--with")])

    named = [*asked("-r", "--requirement"), *(line[2:].strip() for line in packages if line.startswith("-r"))]
    default_groups = ("dev", *strings(project, "tool", "uv", "default-groups"))
    installed = [
        *(offered[name] for name in extras),
        *(_group(groups, name) for name in (*wanted_groups, *default_groups)),
        *strings(project, "tool", "uv", "dev-dependencies"),
        *strings(project, "project", "dependencies"),
    ]
    plugins = [word for words in installs if "pip" in words for word in words if word.startswith("pytest-")]
    return TestDependencies(
        _files(folder, named),
        extras,
        wanted_groups,
        distinct(filter(_is_requirement, (*packages, *plugins))),
        bool(offered),
        "pytest" in str(installed),
    )


def _runners(folder: Folder, project: Table) -> list[Table]:
    """The settings of tox's and Hatch's test environments."""
    hatch = table(project, "tool", "hatch", "envs")
    return [
        table(folder.ini("tox.ini"), "testenv") or table(folder.ini("setup.cfg"), "testenv"),
        table(folder.toml("tox.toml"), "env_run_base") or table(project, "tool", "tox", "env_run_base"),
        next((table(hatch, name) for name in ("hatch-test", *_FOR_TESTS, "default") if name in hatch), {}),
    ]


def _lines(runners: list[Table], *keys: str) -> list[str]:
    """The lines of these settings in each runner. tox's conditional lines (`py39: six`) are left out."""
    texts = (text for runner in runners for key in keys for text in strings(runner, key))
    lines = (line for text in texts for line in text.split("\n"))
    plain = (re.sub(r"\{tox_?(?:inidir|root)\}/|\s+#.*", "", line).strip() for line in lines)
    return [line for line in plain if line and not re.match(r"[\w!{},.-]+ ?:", line)]


def _split(texts: Iterable[str]) -> list[str]:
    return [name for text in texts for name in re.split(r"[,\s]+", text.strip())]


def _declared_extras(folder: Folder, project: Table) -> Table:
    # setup.py is a program, so its extras are a guess. pip only warns about one that does not exist.
    script = folder.text("setup.py")
    guessed = re.findall(r"""["']([\w-]+)["']\s*(?::|\]\s*=)""", script) if "extras_require" in script else []
    return {
        **dict.fromkeys(guessed, ""),
        **table(folder.ini("setup.cfg"), "options.extras_require"),
        **table(project, "tool", "setuptools", "dynamic", "optional-dependencies"),
        **table(project, "tool", "poetry", "extras"),
        **table(project, "project", "optional-dependencies"),
    }


def _wanted_for_tests(offered: Table, asked: Iterable[str]) -> list[str]:
    wanted = {*asked, *_FOR_TESTS, *_FOR_DEVELOPMENT}
    return [name for name in offered if name in wanted and _NAME.fullmatch(name)]


def _group(groups: Table, name: str) -> list[object]:
    """A dependency group, with those that it includes."""
    entries = items(groups, name)
    return [entries, *(groups.get(string(entry, "include-group")) for entry in entries)]


def _files(folder: Folder, named: Iterable[str]) -> list[str]:
    """The requirements files to install: the main one, those that CI or tox names, and those for tests."""
    found = [name for name in folder.glob(*_REQUIREMENTS) if is_plain_path(name)]

    def called(*names: str) -> list[str]:
        words = {name: set(re.split(r"[/_.-]", name)) - {"requirements", "txt"} for name in found}
        return [name for name in found if words[name] <= set(names) and bool(words[name]) == bool(names)]

    main = called()[:1] or called("base", "common")[:1]
    paths = (name.removeprefix("./") for name in named)
    given = [path for path in paths if is_plain_path(path) and folder.has(path)]
    return distinct([*main, *(given or called(*_FOR_DEVELOPMENT)), *called(*_FOR_TESTS)])


def _is_requirement(text: str) -> bool:
    try:
        return text.isascii() and text.isprintable() and Requirement(text).url is None
    except InvalidRequirement:
        return False
