"""The layers that stand behind "Verified", and what each of them cannot see.

Use fixed text and numbers only: the markdown report prints these unescaped.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ralph_sandbox.core.state import State


@dataclass(frozen=True)
class VerificationLayer:
    name: Literal["checks", "tests", "holdout", "review"]
    shows: str  # once the run is verified
    cannot_see: str


def layers(state: State) -> Iterator[VerificationLayer]:
    """Those that the run's present terms have."""
    terms = state.terms
    if terms.verify:
        yield VerificationLayer(
            "checks",
            "The checks exit with 0 on a clean checkout.",
            "They run the agent's code, which can exit with 0 without running a test.",
        )
    if terms.junit:
        yield _tests(state)
    if terms.holdout_verify:
        yield VerificationLayer(
            "holdout",
            "The holdout checks pass.",
            "They see only what they test, and the agent's code runs beside them and can fake a pass.",
        )
    if terms.review_rounds:
        yield VerificationLayer(
            "review",
            "An independent reviewer approves.",
            "It is a model: it can miss things, and the code that it reads or runs can mislead it. It is not "
            "shown changes to instruction files.",
        )


def _tests(state: State) -> VerificationLayer:
    baseline, clean = state.evidence.baseline, state.checks.get("clean")
    tests = clean and clean.tests
    shows = "The JUnit reports show no failure" + (f" ({tests.passed:,} passed)" if tests else "")
    blind = (
        "The agent's code runs in the same process as the tests, so it can forge a report or empty a test."
    )
    if baseline and not baseline.tests.stored:
        return VerificationLayer(
            "tests", f"{shows}.", f"{blind} With no report at the start, lost tests go unseen."
        )
    if baseline and baseline.after_iteration:
        blind += f" Tests that were lost by iteration {baseline.after_iteration} go unseen."
    if baseline and baseline.tests.incomplete:
        blind += " Some tests did not load at the start, so their loss goes unseen."
    lost = f"{tests.lost:,} lost, which you allowed" if tests and tests.lost else "no lost test"
    return VerificationLayer("tests", f"{shows}, and {lost}.", blind)
