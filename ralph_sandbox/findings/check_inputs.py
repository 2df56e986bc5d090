"""Finds changes to what a run's checks execute. Such a change may be the reason that they pass."""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ralph_sandbox.core.events import Finding
from ralph_sandbox.core.nested import table
from ralph_sandbox.findings import manifests
from ralph_sandbox.findings.files import FILE_LIMIT, ChangedFile, as_text, fold_path, glob_pattern
from ralph_sandbox.findings.shell_words import files_run_by, from_root
from ralph_sandbox.workspace.repo import Repo

MAX_SCRIPTS = 12  # each costs two git commands

_WORD = re.compile(r"[\w./:@+-]+")
_MAYBE_SHELL = re.compile(r".*\.(?:ba|z)?sh|(?:.*/)?[^./]+")
_TEST_SUPPORT = re.compile(
    r"(?:^|[/._ -])(?:tests?|specs?|checks?|verify|lint|ci|scripts?|tools?|expected|golden|fixtures?"
    r"|snapshots?|conf|config|cfg|ini)(?:[/._ -]|$)"
)
_RUNNER_MODULES = {*sys.stdlib_module_names, "pytest", "_pytest", "pluggy", "sitecustomize", "usercustomize"}
_QUOTED = re.compile(r""""([^"\n]{1,200})"|'([^'\n]{1,200})'""")
_CONFIGURATION = glob_pattern(
    "conftest.py pytest.ini .pytest.ini pytest.toml tox.ini tox.toml noxfile.py .coveragerc mypy.ini "
    "ruff.toml .ruff.toml .flake8 jest.config.* jest.setup.* vitest.config.* vitest.setup.* "
    "vitest.workspace.* .mocharc* playwright.config.* cypress.config.* karma.conf.* .nycrc* .c8rc* "
    "eslint.config.* .eslintrc* .eslintignore tsconfig*.json .rspec spec_helper.rb phpunit.xml* "
    "nextest.toml .golangci.*"
)
_PACKAGE_SECTIONS = ("jest", "mocha", "ava", "vitest", "c8", "nyc", "eslintConfig")
_PYPROJECT_SECTIONS = ("pytest", "coverage", "tox", "mypy", "pyright", "ruff")
# A program, and the files that it reads by default.
_IMPLIED = {
    "make": glob_pattern("makefile gnumakefile *.mk"),
    "just": glob_pattern("justfile .justfile"),
    "task": glob_pattern("taskfile.y*ml"),
    "rake": glob_pattern("rakefile"),
    "mvn": glob_pattern("pom.xml"),
    "mvnw": glob_pattern("pom.xml"),
    "gradle": glob_pattern("*.gradle *.gradle.kts"),
    "gradlew": glob_pattern("*.gradle *.gradle.kts"),
    **dict.fromkeys(("npm", "npx", "pnpm", "yarn"), glob_pattern(".npmrc .yarnrc .yarnrc.yml .pnpmfile.cjs")),
    "vitest": glob_pattern("vite.config.*"),
}


@dataclass(frozen=True)
class CheckInputs:
    """What the check commands, and the scripts that they call, name. It may include too much."""

    words: frozenset[str]
    executed: frozenset[str]  # the files that run as a command of their own, so that their exit code counts
    folder: str = ""  # the project's, with its slash

    def runs_script(self, name: str) -> bool:
        folded = name.casefold()
        return not self.words.isdisjoint((folded, folded.removeprefix("pre"), folded.removeprefix("post")))

    def runs_file(self, file: ChangedFile) -> bool:
        """A file that is only an argument, or whose output is examined, is likely the work under test."""
        # A command may `cd` first, so any suffix of the path counts.
        parts = file.folded.split("/")
        names = {"/".join(parts[start:]) for start in range(len(parts))}
        if names & self.executed or (names & self.words and _TEST_SUPPORT.search(file.folded)):
            return True
        return any(
            pattern.search(file.folded) for program, pattern in _IMPLIED.items() if program in self.words
        )

    def is_shadowed_by(self, file: ChangedFile) -> bool:
        """Whether a new module takes the place of one that Python's test runners import."""
        module = re.fullmatch(r"(?:src/)?(\w+)(?:\.py|/__init__\.py)", file.folded.removeprefix(self.folder))
        runs_python = any(re.fullmatch(r"python[\d.]*|pytest", word) for word in self.words)
        return bool(runs_python and file.verb == "added" and module and module[1] in _RUNNER_MODULES)


def find_check_inputs(repo: Repo, commit: str, commands: Sequence[str], folder: str = "") -> CheckInputs:
    """Follow the commands into the scripts that they call, looking in `folder` and then in the root."""

    def read(path: str) -> str:
        places = (f"{folder}/{path}", path) if folder else (path,)
        return as_text(next(filter(None, (repo.read(commit, place, FILE_LIMIT) for place in places)), b""))

    def nearest(path: str) -> tuple[bool, int]:
        return not path.startswith(f"{folder}/"), len(path)

    scripts = manifests.scripts(read("package.json")) if commands else {}
    tracked = [path for path in repo.files(commit) if _MAYBE_SHELL.fullmatch(path)] if commands else []
    words: set[str] = set()
    run: set[str] = set()
    pending, followed = list(commands), set[str]()
    while pending:
        text = pending.pop()
        named, executed = _words(text), files_run_by(text)
        words, run = words | named, run | executed
        for word in sorted(named):
            pending += [scripts.pop(name) for name in (word, f"pre{word}", f"post{word}") if name in scripts]
            is_script = _MAYBE_SHELL.fullmatch(word) and (word in executed or _TEST_SUPPORT.search(word))
            # A script may name another from its own folder, or after a `cd`.
            paths = (path for path in tracked if f"/{path}".endswith(f"/{word}")) if is_script else ()
            path = "Makefile" if word == "make" else min(paths, key=nearest, default=None)
            if path and path not in followed and len(followed) < MAX_SCRIPTS:
                followed.add(path)
                pending.append(_recipes(read(path)) if word == "make" else _shell_only(read(path)))
    return CheckInputs(
        frozenset(map(fold_path, words)),
        frozenset(map(fold_path, run)),
        fold_path(f"{folder}/") if folder else "",
    )


def changed_checks(file: ChangedFile, inputs: CheckInputs) -> Iterator[Finding]:
    if inputs.runs_file(file):
        yield Finding("checks", file.path, f"{file.verb}; a check command uses it")
    elif inputs.is_shadowed_by(file):
        yield Finding(
            "checks", file.path, "added; it takes the place of a module that the test runner imports"
        )
    elif _CONFIGURATION.search(file.folded):
        yield Finding("checks", file.path, f"{file.verb}; it configures tests or linters")
    else:
        old, new = _sections(file.name, file.old), _sections(file.name, file.new)
        if changed := [name for name in old | new if old.get(name) != new.get(name)]:
            yield Finding("checks", file.path, f"the settings of {', '.join(changed)} changed")


def _words(command: str) -> set[str]:
    quoted = ("".join(groups) for groups in _QUOTED.findall(command))
    return {from_root(word) for word in (*_WORD.findall(command), *quoted)} | files_run_by(command)


def _shell_only(script: str) -> str:
    """The script, unless its first line names another language."""
    return "" if re.match(r"#!(?!.*sh\b)", script) else script


def _recipes(makefile: str) -> str:
    """A Makefile's commands. Prerequisites are left out: they are the files that the run should change."""
    return "\n".join(line for line in makefile.splitlines() if line.startswith("\t"))


def _sections(name: str, text: str) -> dict[str, object]:
    if name == "package.json":
        top = manifests.lenient(name, text)
        return {key: top.get(key) for key in _PACKAGE_SECTIONS}
    if name == "pyproject.toml":
        tools = table(manifests.lenient(name, text), "tool")
        return {key: tools.get(key) for key in _PYPROJECT_SECTIONS}
    if name == "setup.cfg":
        sections = (part.partition("]") for part in f"\n{text}".split("\n[")[1:])
        tools_of_checks = ("tool:pytest", "coverage", "flake8", "mypy")
        return {title: body.strip() for title, _, body in sections if title.startswith(tools_of_checks)}
    return {}
