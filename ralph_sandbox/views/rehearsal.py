"""What `check` and `shell` print about their set-up and checks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, TextIO

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.state import State
from ralph_sandbox.core.summary import summarise
from ralph_sandbox.core.text import one_line
from ralph_sandbox.views.check_results import excerpt, likely_causes, passed, suite_words
from ralph_sandbox.views.console import Console
from ralph_sandbox.views.overview import start_block
from ralph_sandbox.views.wording import describe
from ralph_sandbox.views.words import Words

_ROWS = ("Start", "Folder", "Policy", "Set-up", "Checks", "Reports", "Holdout")
_NAMES: dict[ev.Stage, str] = {"setup": "Set-up", "baseline": "Check", "holdout": "Holdout check"}
_NO_CHECK = "No check is set, so a run would take the agent's word. Add one as `verify`."
_UNEXPLAINED = "No likely cause was recognised. If it passes on your machine, look for what differs here."
_HOLDOUT_FAILED = "That is expected if it tests work that is not yet done."


class RehearsalConsole(Console):
    def __init__(self, stream: TextIO, title: str) -> None:
        super().__init__(stream)
        self._title = title
        self._failure: ev.Checked | None = None
        self._held: list[Words] | None = None

    def show(self, event: ev.Event, state: State) -> None:
        match self.without_repeats(event):
            case ev.Started():
                rows = [row for row in start_block(state) if row.text.startswith(_ROWS)]
                self.print([Words(f"{self._title} {state.repo}", "heading"), *rows])
            case ev.CheckStarted(stage=stage, command=command):
                self.print([Words(f"{_NAMES[stage]}: {one_line(command)}", "heading")], event.at)
            case ev.Checked(ok=True) as verdict:
                tests = suite_words(verdict.tests) if verdict.tests else []
                self.print([*tests, passed(_NAMES[verdict.stage], verdict)], event.at)
            case ev.Checked() as failure:
                self._failure = failure
            case _ if self._held is not None:
                self._held += describe(event, state)
            case _:
                self.print(describe(event, state), event.at)

    @contextmanager
    def held_back(self) -> Iterator[None]:
        """Delay the printing of events until this block ends."""
        held = self._held = []
        try:
            yield
        finally:
            self._held = None
            self.print(held)

    def announce_success(self, verified: bool) -> None:
        passed_all = [Words("All passed. Next: ralph-sandbox run", "good")]
        unverified = [Words("The set-up passed.", "good"), Words(_NO_CHECK, "warning")]
        self.print_block(passed_all if verified else unverified, gap=True)

    def explain_failure(self, *next_steps: str) -> None:
        """Print the failure and its likely causes. Call this last, so that they stay on the screen."""
        failure = self._failure
        assert failure
        title = Words(f"{_NAMES[failure.stage]} failed ({failure.cause}): {one_line(failure.command)}", "bad")
        causes = likely_causes(failure) or [
            Words(_HOLDOUT_FAILED if failure.stage == "holdout" else _UNEXPLAINED)
        ]
        tests = suite_words(failure.tests) if failure.tests else []
        self.print_block([title, *excerpt(failure), *tests, *causes, *map(Words, next_steps)], gap=True)


def as_json(state: State) -> dict[str, Any]:
    summary = summarise(state, False, state.updated_at).to_json()
    checks = {"setup": state.checks.get("setup"), "verify": state.checks.get("baseline")}
    checks |= {"holdout": state.checks.get("holdout")} if state.terms.holdout else {}
    result: dict[str, Any] = {"ok": all(check.ok for check in checks.values() if check)}
    for name, check in checks.items():
        result[name] = check and {key: v for key, v in asdict(check).items() if key not in ("at", "stage")}
    return result | {"denied": summary["denied"], "warnings": summary["warnings"]}
