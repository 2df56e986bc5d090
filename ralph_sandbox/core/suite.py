"""Compares the tests in a stage's JUnit reports with the baseline, by their names.

So a renamed test counts as lost, and so does a moved one if its name holds its file.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice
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
_Families = dict[str, dict[str, Status]]

_REPEAT = re.compile(r" #[0-9]+$")  # tells tests with one name apart
_COUNTER = re.compile(r"(?<=[A-Za-z_])[0-9]+(?=[-\]])")  # pytest's, as in test_add[numbers2-5]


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

    before = _families(baseline)
    lost = list(_lost(now.statuses, before))
    excused = dict.fromkeys(name for name in lost if any(_matches(name, each) for each in allowed))
    refused = [name for name in lost if name not in excused]
    # A test that has only now begun to fail is the likeliest clue, so it comes first.
    failing = sorted(having(*FAILED), key=lambda name: name not in ever_passed)
    real = {name: now.statuses[name] for name in having("passed", "failed", "skipped")}
    return SuiteResult(
        passed=len(having("passed")),
        failed=len(failing),
        skipped=len(having("skipped")),
        added=sum(
            max(len(tests) - len(before.get(family, ())), 0) for family, tests in _families(real).items()
        ),
        lost=len(lost),
        failing=first_names([": ".join(filter(None, (name, now.messages.get(name)))) for name in failing]),
        regressed=first_names([name for name in failing if name in ever_passed]),
        missing=first_names([name for name in refused if name not in now.statuses]),
        newly_skipped=first_names([name for name in refused if name in now.statuses]),
        allowed=first_names(list(excused)),
        problem=now.problem,
        incomplete=bool(now.problem or having("unloaded", "crashed")),
    )


def broken_by_merge(
    now: Mapping[str, Status], base: set[str], tip: set[str], lane: set[str], allowed: Sequence[str]
) -> list[str]:
    """The tests that passed on the branch's `tip` or in the `lane`, and that do not pass in their merge.

    One that passed at their common `base` is not expected if either side has renamed or removed it.
    """
    expected, families = (tip | lane) - (base - tip) - (base - lane), _families(now)

    def is_gone(name: str) -> bool:
        # A case whose number has shifted is still there.
        there = now[name] != "skipped" if name in now else next(iter(_families({name: "passed"}))) in families
        return not there and not any(_matches(name, each) for each in allowed)

    return sorted(name for name in expected if now.get(name) in FAILED or is_gone(name))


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


def _lost(now: Mapping[str, Status], baseline: _Families) -> Iterator[str]:
    """The baseline's tests that are missing or newly skipped: as many of each family as it falls short by."""
    families, parents = _families(now), {part for name in now for part in _parents(name)}
    for family, before in baseline.items():
        after = families.get(family, {})
        shortfall = max(len(before) - len(after), _count_run(before) - _count_run(after), 0)
        gone = (
            name
            for name, was in before.items()
            if name not in after or (after[name] == "skipped" and was != "skipped")
        )
        for name in islice(gone, shortfall):
            # A whole file that was skipped or did not load is one entry, until its own tests take its place.
            replaced = before[name] in ("unloaded", "skipped") and name in parents
            if name in now or not (replaced or before[name] == "crashed"):
                yield name


def _families(statuses: Mapping[str, Status]) -> _Families:
    """Groups the tests whose names differ only in a counter, which shifts when a case is added above."""
    families: _Families = {}
    for name, status in statuses.items():
        test, bracket, cases = _REPEAT.sub("", name).partition("[")
        families.setdefault(test + bracket + _COUNTER.sub("", cases), {})[name] = status
    return families


def _count_run(statuses: Mapping[str, Status]) -> int:
    return sum(status != "skipped" for status in statuses.values())


def _parents(name: str) -> Iterator[str]:
    """The files that a test can be in, by its name: tests.a for tests.a.Class::test_b."""
    group = name.partition("::")[0]
    yield from (group[: dot.start()] for dot in re.finditer(r"\.|$", group) if group != name)


def _matches(name: str, pattern: str) -> bool:
    # Only `*` and `?` are special. Brackets are part of many names, as in test_add[1-2].
    return fnmatchcase(name, pattern.replace("[", "[[]"))
