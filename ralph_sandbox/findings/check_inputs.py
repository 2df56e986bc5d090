"""What a run's checks execute. A run that changes it has, in part, marked its own work."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ralph_sandbox.core.events import Finding
from ralph_sandbox.findings import manifests
from ralph_sandbox.findings.files import FILE_LIMIT, File, as_text, fold_path, names
from ralph_sandbox.workspace.repo import Repo

MOST_SCRIPTS = 12  # each costs two git commands

_WORD = re.compile(r"[\w./:@+-]+")
_MODULE = re.compile(r"\s-m\s+([\w.]+)")
_QUOTED = re.compile(r""""([^"\n]{1,200})"|'([^'\n]{1,200})'""")
_CONFIGURATION = names(
    "conftest.py pytest.ini .pytest.ini pytest.toml tox.ini tox.toml noxfile.py .coveragerc mypy.ini "
    "ruff.toml .ruff.toml .flake8 jest.config.* jest.setup.* vitest.config.* vitest.setup.* "
    "vitest.workspace.* .mocharc* playwright.config.* cypress.config.* karma.conf.* .nycrc* .c8rc* "
    "eslint.config.* .eslintrc* .eslintignore tsconfig*.json .rspec spec_helper.rb phpunit.xml* "
    "nextest.toml .golangci.*"
)
_PACKAGE_SECTIONS = ("jest", "mocha", "ava", "vitest", "c8", "nyc", "eslintConfig")
_PYPROJECT_SECTIONS = ("pytest", "coverage", "tox", "mypy", "pyright", "ruff")
# A program, and the files that it reads without being told to.
_IMPLIED = {
    "make": names("makefile gnumakefile *.mk"),
    "just": names("justfile .justfile"),
    "task": names("taskfile.y*ml"),
    "rake": names("rakefile"),
    "mvn": names("pom.xml"),
    "mvnw": names("pom.xml"),
    "gradle": names("*.gradle *.gradle.kts"),
    "gradlew": names("*.gradle *.gradle.kts"),
    "vitest": names("vite.config.*"),
}


@dataclass(frozen=True)
class Reach:
    """Every word of the check commands, and of the scripts that those call. It errs towards too many."""

    words: frozenset[str]

    def runs_script(self, name: str) -> bool:
        folded = name.casefold()
        return not self.words.isdisjoint((folded, folded.removeprefix("pre"), folded.removeprefix("post")))

    def runs_file(self, file: File) -> bool:
        # A command may `cd` first, so any tail of the path will do.
        parts = file.folded.split("/")
        return any("/".join(parts[start:]) in self.words for start in range(len(parts))) or any(
            pattern.search(file.folded) for program, pattern in _IMPLIED.items() if program in self.words
        )


def reach(repo: Repo, commit: str, commands: Sequence[str], folder: str = "") -> Reach:
    """`folder` is where the commands start. They may go to the top first, so both places are read."""

    def read(path: str) -> str:
        found = (
            repo.read(commit, place, FILE_LIMIT)
            for place in ([f"{folder}/{path}"] if folder else []) + [path]
        )
        return as_text(next(filter(None, found), b""))

    scripts = manifests.scripts(read("package.json")) if commands else {}
    words: set[str] = set()
    pending, reads_left = list(commands), MOST_SCRIPTS
    while pending:
        for word in sorted(_words(pending.pop()) - words):
            words.add(word)
            pending += [scripts.pop(name) for name in (word, f"pre{word}", f"post{word}") if name in scripts]
            inside = not word.startswith(("/", ":")) and ".." not in word
            if reads_left and inside and (word == "make" or word.endswith((".sh", ".bash"))):
                reads_left -= 1
                pending.append(_recipes(read("Makefile")) if word == "make" else read(word))
    return Reach(frozenset(map(fold_path, words)))


def changed_checks(file: File, reached: Reach) -> Iterator[Finding]:
    if reached.runs_file(file):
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
    """Prerequisites are left out: they are the source files that the run was asked to change."""
    return "\n".join(line for line in makefile.splitlines() if line.startswith("\t"))


def _sections(name: str, text: str) -> dict[str, object]:
    if name == "package.json":
        top = manifests.lenient(name, text)
        return {key: top.get(key) for key in _PACKAGE_SECTIONS}
    if name == "pyproject.toml":
        tools = manifests.table(manifests.lenient(name, text), "tool")
        return {key: tools.get(key) for key in _PYPROJECT_SECTIONS}
    if name == "setup.cfg":
        sections = (part.partition("]") for part in f"\n{text}".split("\n[")[1:])
        tools_of_checks = ("tool:pytest", "coverage", "flake8", "mypy")
        return {title: body.strip() for title, _, body in sections if title.startswith(tools_of_checks)}
    return {}
