"""Chooses which of a package's scripts are its checks."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ralph_sandbox.starter.ci import CiCommand

# For each kind of check, its usual names. The first that can run is taken.
_TYPES = ("typecheck", "type-check", "check-types", "check:types", "types:check", "test:types")
_LINT = ("lint:check", "lint")
_TESTS = ("test", "test:unit", "test-unit", "unit", "test:ci", "test:run", "test:node", "tests")
_CANNOT_RUN = re.compile(
    r"playwright (?:test|install)|cypress (?:run|open)"
    r"|\b(?:karma|wdio|testcafe|nightwatch|wtr|web-test-runner)\b"
    r"|\bdocker[ -](?:compose|run|build)|vitest\b[^&|;]* --browser(?![.\w]*=false)"
)
_MANAGERS = ("npm", "pnpm", "yarn", "bun", "nr")
_CALL = re.compile(r"\b(?:npm|pnpm|yarn|bun|nr|run-[sp]|npm-run-all2?|concurrently|node --run)\b([^&|;]*)")

CiJobs = Sequence[Sequence[CiCommand]]  # what each job runs in the package's folder


@dataclass(frozen=True)
class ScriptChoice:
    names: list[str]  # in the order to run them
    tests: bool  # whether one of them runs tests
    left_out: list[str]  # test scripts that cannot run in a sandbox


def choose_scripts(scripts: Mapping[str, str], jobs: CiJobs = (), monorepo: bool = False) -> ScriptChoice:
    """Picks the build, type check, lint and test scripts."""

    def blocked(name: str) -> bool:
        return any(_CANNOT_RUN.search(scripts[step]) for step in _scripts_run_by(scripts, name))

    def first(names: Sequence[str]) -> list[str]:
        # `npm init` writes a test script that only fails.
        real = (name for name in names if name in scripts and "no test specified" not in scripts[name])
        return [name for name in real if not blocked(name)][:1]

    in_ci = [[name for command in job for name in _script_called(scripts, command)] for job in jobs]
    tests_in_ci = [name for job in in_ci for name in job if re.fullmatch(r"test[\w:-]*", name, re.ASCII)]
    test = first([*_TESTS, *tests_in_ci])
    types = [*_TYPES, *["types"] * ("--noEmit" in scripts.get("types", ""))]  # else it may write them
    names = [*first(types), *first(_LINT), *test]
    already = _scripts_run_by(scripts, test[0]) - {test[0]} if test else set()
    candidates: list[Collection[str]] = [test, already & set(tests_in_ci), tests_in_ci if monorepo else []]
    if not names or _builds_first(in_ci, candidates, monorepo):
        names = [*first(("build",)), *names]
    left_out = [name for name in scripts if re.fullmatch(r"(?:test|e2e)[\w:-]*", name) and blocked(name)]
    return ScriptChoice([name for name in names if name not in already], bool(test), left_out)


def _builds_first(jobs: list[list[str]], candidates: list[Collection[str]], monorepo: bool) -> bool:
    """Whether CI always builds before the tests. If it runs none, only a monorepo is taken to build first."""
    for tests in candidates:
        if before := [job[: job.index(name)] for job in jobs for name in job if name in tests]:
            return all("build" in steps for steps in before)
    return monorepo


def _script_called(scripts: Mapping[str, str], command: CiCommand) -> list[str]:
    """The script that a CI command runs, as a list of one or none."""
    words = [word for word in command.words if word not in ("run", "run-script") and not word.startswith("-")]
    return [word for word in words[1:2] if word in scripts] if words and words[0] in _MANAGERS else []


def _scripts_run_by(scripts: Mapping[str, str], name: str) -> set[str]:
    """A script, and those of the same package that it runs."""
    found, queue = set(), [name]
    while queue:
        if (step := queue.pop()) in found or step not in scripts:
            continue
        found.add(step)
        queue += (f"pre{step}", f"post{step}")
        for call in _CALL.findall(scripts[step]):
            for word in (word.strip("\"'").removeprefix("npm:") for word in call.split()):
                # `test:*` for npm-run-all, and `/^test:.*/` for pnpm.
                prefix = re.fullmatch(r"(?:/\^?)?([\w:-]+)\.?\*+\$?/?", word)
                queue += [other for other in scripts if other.startswith(prefix[1])] if prefix else [word]
    return found
