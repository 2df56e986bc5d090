"""Finds changes to what a run's checks execute. Such a change may be the reason that they pass."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ralph_sandbox.core.events import Finding
from ralph_sandbox.core.nested import table
from ralph_sandbox.findings import manifests
from ralph_sandbox.findings.files import FILE_LIMIT, ChangedFile, as_text, fold_path, glob_pattern
from ralph_sandbox.workspace.repo import Repo

MAX_SCRIPTS = 12  # each costs two git commands

_WORD = re.compile(r"[\w./:@+-]+")
_MODULE = re.compile(r"\s-m\s+([\w.]+)")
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
    "vitest": glob_pattern("vite.config.*"),
}


@dataclass(frozen=True)
class CheckInputs:
    """Every word of the check commands and of the scripts that they call. It may include too much."""

    words: frozenset[str]

    def runs_script(self, name: str) -> bool:
        folded = name.casefold()
        return not self.words.isdisjoint((folded, folded.removeprefix("pre"), folded.removeprefix("post")))

    def runs_file(self, file: ChangedFile) -> bool:
        # A command may `cd` first, so any suffix of the path counts.
        parts = file.folded.split("/")
        return any("/".join(parts[start:]) in self.words for start in range(len(parts))) or any(
            pattern.search(file.folded) for program, pattern in _IMPLIED.items() if program in self.words
        )


def find_check_inputs(repo: Repo, commit: str, commands: Sequence[str], folder: str = "") -> CheckInputs:
    """Follow the commands into the scripts that they call, looking in `folder` and then in the root."""

    def read(path: str) -> str:
        places = (f"{folder}/{path}", path) if folder else (path,)
        return as_text(next(filter(None, (repo.read(commit, place, FILE_LIMIT) for place in places)), b""))

    scripts = manifests.scripts(read("package.json")) if commands else {}
    words: set[str] = set()
    pending, reads_left = list(commands), MAX_SCRIPTS
    while pending:
        for word in sorted(_words(pending.pop()) - words):
            words.add(word)
            pending += [scripts.pop(name) for name in (word, f"pre{word}", f"post{word}") if name in scripts]
            inside = not word.startswith(("/", ":")) and ".." not in word
            if reads_left and inside and (word == "make" or word.endswith((".sh", ".bash"))):
                reads_left -= 1
                pending.append(_recipes(read("Makefile")) if word == "make" else read(word))
    return CheckInputs(frozenset(map(fold_path, words)))


def changed_checks(file: ChangedFile, inputs: CheckInputs) -> Iterator[Finding]:
    if inputs.runs_file(file):
        yield Finding("checks", file.path, f"{file.verb}; a check command uses it")
    elif _CONFIGURATION.search(file.folded):
        yield Finding("checks", file.path, f"{file.verb}; it configures tests or linters")
    else:
        old, new = _sections(file.name, file.old), _sections(file.name, file.new)
        if changed := [name for name in old | new if old.get(name) != new.get(name)]:
            yield Finding("checks", file.path, f"the settings of {', '.join(changed)} changed")


def _words(command: str) -> set[str]:
    quoted = ("".join(groups) for groups in _QUOTED.findall(command))
    # `python -m unittest` runs the project's own unittest.py, if there is one.
    modules = (name.replace(".", "/") for name in _MODULE.findall(command))
    files = (module + end for module in modules for end in (".py", "/__main__.py", "/__init__.py"))
    found = (*_WORD.findall(command), *quoted, *files)
    return {word.removeprefix("/workspace/").removeprefix("./") for word in found}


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
