"""Stores the result of each test in a stage of checks, and compares it with the run's earlier ones."""

import gzip
import json
from dataclasses import dataclass, replace

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import RalphError
from ralph_sandbox.core.suite import Status, Suite, compare
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.store.runs import write_file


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

    def compare_again(self, tests: ev.SuiteResult) -> ev.SuiteResult:
        """Judges a result from the merge queue, which ran before the work ahead of it had landed."""
        suite = Suite(self._load(tests.stored).statuses, problem=tests.problem)
        state = self.recorder.state
        judged = self.compare(suite, tests.stored, state.evidence.needs_baseline(state.terms))
        return replace(judged, failing=tests.failing)  # only the first reading has their messages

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
