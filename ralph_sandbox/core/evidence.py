"""What the checks and the reviewer have shown about the work so far.

It is a value, so that a rollback can return to an earlier one.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.terms import Terms
from ralph_sandbox.core.text import join_names, one_line


@dataclass(frozen=True)
class Baseline:
    """The tests that a claim must still have."""

    tests: ev.SuiteResult
    after_iteration: int  # 0, unless the reports were switched on later
    rules: tuple[object, ...]  # what it was taken with: see `check_rules`


@dataclass(frozen=True)
class ClaimVerdict:
    commit: str
    review: ev.ReviewEnded


@dataclass(frozen=True)
class Evidence:
    baseline: Baseline | None = None
    latest_tests: str = ""  # the stored results that know which tests have ever passed
    passed_commands: frozenset[str] = frozenset()  # at any time in the run
    marked: tuple[str, ...] = ()  # the tasks that the agent has marked done, and that are not yet accepted
    rejected: frozenset[str] = frozenset()  # those whose marks are to be taken off, by the reviewer's verdict
    reasons: Mapping[str, str] = field(default_factory=dict)  # why each task was last reopened
    approved_commit: str = ""  # the latest at which the reviewer approved tasks
    claim: ClaimVerdict | None = None  # the reviewer's latest on the final claim

    def needs_baseline(self, terms: Terms) -> bool:
        """Whether the next tests are the baseline. One with no tests is taken again under other commands."""
        baseline = self.baseline
        return baseline is None or (not baseline.tests.stored and baseline.rules != check_rules(terms))

    def breakage(self, check: ev.Checked) -> str:
        """Says what `check` shows to be broken that worked earlier in the run. Empty if nothing is."""
        tests = check.tests or ev.SuiteResult()
        commands = [
            f"`{one_line(result.command)}`"
            for result in check.commands
            if not result.ok and result.command in self.passed_commands
        ]
        causes = {
            "These tests passed before, and now fail": tests.regressed,
            "These tests are missing": tests.missing,
            "These tests are newly skipped": tests.newly_skipped,
            "This check passed before, and now fails": commands,
        }
        return " ".join(f"{lead}: {join_names(names, 20)}." for lead, names in causes.items() if names)

    def with_check(self, check: ev.Checked, terms: Terms, iteration: int) -> "Evidence":
        """Takes in a verdict from the workspace."""
        passed = [*terms.verify * check.ok, *(result.command for result in check.commands if result.ok)]
        found = replace(self, passed_commands=self.passed_commands.union(passed))
        if check.tests and check.tests.is_baseline:
            found = replace(found, baseline=Baseline(check.tests, iteration, check_rules(terms)))
        return replace(found, latest_tests=(check.tests and check.tests.stored) or self.latest_tests)

    def with_list(self, before: ev.Listed, now: ev.Listed, by_agent: bool) -> "Evidence":
        was_done = {task.id for task in before.tasks or () if task.done}
        done = [task.id for task in now.tasks or () if task.done]
        waiting = {*self.marked, *(set(done) - was_done if by_agent else ())}
        marked = tuple(task for task in done if task in waiting)
        return replace(self, marked=marked, rejected=self.rejected.intersection(done))

    def accepting(self, tasks: Collection[str]) -> "Evidence":
        accepted = set(tasks)
        reasons = {task: reason for task, reason in self.reasons.items() if task not in accepted}
        return replace(self, marked=tuple(t for t in self.marked if t not in accepted), reasons=reasons)

    def with_review(self, start: ev.ReviewStarted, end: ev.ReviewEnded) -> "Evidence":
        """Takes in a review that has a verdict."""
        reasons = reasons_by_task(start, end)
        found = self.accepting(set(start.task_ids) - reasons.keys())
        found = replace(found, rejected=self.rejected.union(reasons), reasons={**found.reasons, **reasons})
        if not start.task_ids:
            return replace(found, claim=ClaimVerdict(start.commit, end))
        return replace(found, approved_commit=start.commit) if end.approved else found


def check_rules(terms: Terms) -> tuple[object, ...]:
    """The terms that decide which tests run."""
    return terms.junit, terms.verify, terms.setup


def reasons_by_task(start: ev.ReviewStarted, end: ev.ReviewEnded) -> dict[str, str]:
    """The findings against each task. One that names no task counts against all that were under review."""
    texts: dict[str, list[str]] = {}
    for finding in end.findings:
        for task in (finding.task,) if finding.task else start.task_ids:
            texts.setdefault(task, []).append(finding.text)
    return {task: findings_text(found) for task, found in texts.items()}


def findings_text(texts: Collection[str]) -> str:
    return "The reviewer found:" + "".join(f"\n- {text}" for text in texts)
