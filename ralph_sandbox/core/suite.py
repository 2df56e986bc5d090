"""Compares the tests in a stage's JUnit reports with the baseline, by their names."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

from ralph_sandbox.core.events import SuiteResult
from ralph_sandbox.core.text import first_names

Status = Literal[
    "passed",
    "failed",
    "skipped",
    "unloaded",  # no test, but a file of tests that could not be loaded, named as its tests' names begin
    "crashed",  # the same, from a runner whose tests' names do not say which file they are in
]
FAILED = ("failed", "unloaded", "crashed")


@dataclass(frozen=True)
class Suite:
    statuses: dict[str, Status] = field(default_factory=dict)  # by the test's name
    messages: dict[str, str] = field(default_factory=dict)  # of the first failures
    problem: str = ""  # as in `SuiteResult`


def compare(
    now: Suite, baseline: Mapping[str, Status], ever_passed: set[str], allowed: Sequence[str]
) -> SuiteResult:
    """`allowed` are the patterns of tests that may be lost."""

    def having(*statuses: str) -> list[str]:
        return [name for name, status in now.statuses.items() if status in statuses]

    lost = list(_lost(now.statuses, baseline))
    excused = dict.fromkeys(name for name in lost if any(_matches(name, each) for each in allowed))
    refused = [name for name in lost if name not in excused]
    # A test that has only now begun to fail is the likeliest clue, so it comes first.
    failing = sorted(having(*FAILED), key=lambda name: name not in ever_passed)
    return SuiteResult(
        passed=len(having("passed")),
        failed=len(failing),
        skipped=len(having("skipped")),
        added=sum(name not in baseline for name in having("passed", "failed", "skipped")),
        lost=len(lost),
        failing=first_names([": ".join(filter(None, (name, now.messages.get(name)))) for name in failing]),
        regressed=first_names([name for name in failing if name in ever_passed]),
        missing=first_names([name for name in refused if name not in now.statuses]),
        newly_skipped=first_names([name for name in refused if name in now.statuses]),
        allowed=first_names(list(excused)),
        problem=now.problem,
        incomplete=bool(now.problem or having("unloaded", "crashed")),
    )


def objection(tests: SuiteResult) -> str:
    """Why these reports refuse a claim, in a few words. Empty if they do not."""
    causes = {
        f"{tests.failed:,} of the tests failed": tests.failed,
        "tests are missing": tests.missing,
        "tests are newly skipped": tests.newly_skipped,
    }
    return tests.problem or ", and ".join(text for text, applies in causes.items() if applies)


def suite_lists(tests: SuiteResult) -> dict[str, tuple[str, ...]]:
    """The names behind an objection, by their title. With no report at all, naming each test says nothing."""
    lists = {
        "Failing tests": tests.failing,
        "Missing tests": tests.missing if tests.stored else (),
        "Newly skipped tests": tests.newly_skipped,
    }
    return {title: names for title, names in lists.items() if names}


def _lost(now: Mapping[str, Status], baseline: Mapping[str, Status]) -> Iterator[str]:
    for name, before in baseline.items():
        if name in now:
            if now[name] == "skipped" and before != "skipped":
                yield name
        elif before == "unloaded":
            if not any(other.startswith((f"{name}.", f"{name}::")) for other in now):
                yield name
        elif before != "crashed":
            yield name


def _matches(name: str, pattern: str) -> bool:
    # Only `*` and `?` are special. Brackets are part of many names, as in test_add[1-2].
    return fnmatchcase(name, pattern.replace("[", "[[]"))
