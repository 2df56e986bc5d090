"""Collects a stage's JUnit reports, and judges them against the run's earlier ones."""

import tarfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.env_secrets import mask
from ralph_sandbox.core.suite import Suite
from ralph_sandbox.core.text import one_line
from ralph_sandbox.core.units import format_size
from ralph_sandbox.engines.protocol import Mount
from ralph_sandbox.findings.secrets import redact
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.run.suite_history import SuiteHistory
from ralph_sandbox.run.tree_files import ALL_BYTES, FILE_BYTES, TreeFiles
from ralph_sandbox.workspace.rules import Globs

MAX_REPORTS = 20_000  # Maven and Gradle write one for each class


@dataclass(frozen=True)
class Reports:
    files: TreeFiles
    spec: RunSpec
    recorder: Recorder

    def remove_old(self, tree: Sequence[Mount]) -> None:
        """If this fails, an old report still does not count: only files newer than the commands are read."""
        self.files.remove(tree, self.spec.rules.reports, "<testsuite")  # other XML may be the user's own

    def judge(
        self, stage: ev.Stage, tree: Sequence[Mount], name: str, began: float, stopping: Callable[[], object]
    ) -> ev.SuiteResult:
        """Reads the reports written since the monotonic time `began`, and stores their tests under `name`."""
        state, suite = self.recorder.state, self._read(tree, began, stopping)
        is_baseline = stage == "baseline" or (
            stage == "iteration" and state.evidence.needs_baseline(state.terms)
        )
        return SuiteHistory(self.recorder).compare(suite, name, is_baseline)

    def _read(self, tree: Sequence[Mount], began: float, stopping: Callable[[], object]) -> Suite:
        from ralph_sandbox.run.junit import read_reports  # here, since most runs need no XML parser

        globs, problems = self.spec.rules.reports, []

        def reports() -> Iterator[tuple[str, bytes]]:
            unmatched = {glob: Globs([glob]) for glob in globs}
            for path, data in self.files.read(tree, globs, began, stopping, MAX_REPORTS):
                unmatched = {glob: paths for glob, paths in unmatched.items() if path not in paths}
                if data is None:
                    caps = f"{format_size(FILE_BYTES)} each, {format_size(ALL_BYTES)} together"
                    problems.append(f"{one_line(path)} is over the limit for reports ({caps})")
                else:
                    yield path, data
            problems.extend(f"no report was written at {glob.removeprefix('/')}" for glob in unmatched)

        try:
            suite = read_reports(reports())
        except tarfile.TarError:
            return Suite(problem="the reports could not be read")
        empty = "" if suite.statuses else "the reports hold no test"
        return Suite(
            {self._masked(name): status for name, status in suite.statuses.items()},
            {self._masked(name): self._masked(message) for name, message in suite.messages.items()},
            suite.problem or next(iter(problems), empty),
        )

    def _masked(self, text: str) -> str:
        return redact(mask(text, self.spec.secrets))
