"""Stores the result of each test in a stage of checks, and compares it with the run's earlier ones."""

import gzip
import json
from dataclasses import dataclass, replace

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import RalphError
from ralph_sandbox.core.lanes import Lane
from ralph_sandbox.core.suite import Status, Suite, broken_by_merge, compare
from ralph_sandbox.core.text import first_names
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.store.files import write_file


@dataclass(frozen=True)
class _Stored:
    statuses: dict[str, Status]
    ever_passed: set[str]


@dataclass(frozen=True)
class SuiteHistory:
    recorder: Recorder

    def compare(self, suite: Suite, name: str, is_baseline: bool) -> ev.SuiteResult:
        """Judges the tests by the run's evidence, and stores them under `name`."""
        state = self.recorder.state
        evidence = state.evidence
        if is_baseline or evidence.baseline is None:
            baseline, ever_passed = suite.statuses, set()
        else:
            baseline = self._load(evidence.baseline.tests.stored).statuses
            ever_passed = self._load(evidence.latest_tests).ever_passed
        result = compare(suite, baseline, ever_passed, state.terms.allow_lost_tests)
        if suite.statuses:
            self._store(name, suite.statuses, ever_passed)
        return replace(result, stored=name if suite.statuses else "", is_baseline=is_baseline)

    def compare_merge(self, tests: ev.SuiteResult, lane: Lane) -> ev.SuiteResult:
        """Judges a result from the merge queue, which ran before the work ahead of it had landed."""
        state, suite = self.recorder.state, Suite(self._load(tests.stored).statuses, problem=tests.problem)
        judged = self.compare(suite, tests.stored, state.evidence.needs_baseline(state.terms))
        base, tip, own = map(self._passed_in, (lane.began_with, state.check, lane.own_check))
        broken = broken_by_merge(suite.statuses, base, tip, own, state.terms.allow_lost_tests)
        # Only the first reading has the failures' messages.
        return replace(judged, failing=tests.failing, regressed=first_names(broken) or judged.regressed)

    def _passed_in(self, check: ev.Checked | None) -> set[str]:
        statuses = self._load(check.tests.stored).statuses if check and check.tests else {}
        return {name for name, status in statuses.items() if status == "passed"}

    def _store(self, name: str, statuses: dict[str, Status], ever_passed: set[str]) -> None:
        formerly = sorted(test for test in ever_passed if statuses.get(test) != "passed")
        data = json.dumps({"tests": statuses, "passed_earlier": formerly}).encode()
        write_file(self.recorder.run.tests_file(name), gzip.compress(data, 3))

    def _load(self, name: str) -> _Stored:
        if not name:
            return _Stored({}, set())
        path = self.recorder.run.tests_file(name)
        try:
            stored = json.loads(gzip.decompress(path.read_bytes()))
        except (OSError, EOFError, ValueError) as error:
            raise RalphError(
                f"The run's earlier test results cannot be read from {path}.",
                "Put that file back, or start a new run with --from.",
            ) from error
        passed = {test for test, status in stored["tests"].items() if status == "passed"}
        return _Stored(stored["tests"], passed.union(stored["passed_earlier"]))
