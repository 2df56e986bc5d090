"""The parts of a run's past that only its views need: each set of terms, and each wait."""

import hashlib
from dataclasses import dataclass, field

from ralph_sandbox.core.tallies import NetworkTally
from ralph_sandbox.core.terms import Terms

PAUSE = "paused by you"
SAME_WAIT = 60.0  # seconds; a wait that follows another this soon, for the same reason, extends it


@dataclass
class Period:
    """A stretch of the run under one set of terms. A resume or a raised limit can begin another."""

    terms: Terms
    started_at: float
    first_iteration: int | None = None
    last_iteration: int | None = None
    network: NetworkTally = field(default_factory=NetworkTally)
    calls: int = 0  # to the model


@dataclass
class WaitRecord:
    started_at: float
    reason: str
    ended_at: float | None = None


@dataclass
class History:
    periods: list[Period]
    waits: list[WaitRecord] = field(default_factory=list)

    def note_terms(self, terms: Terms, at: float, under_way: int | None) -> None:
        """Begins a period if the terms have changed. `under_way` is an iteration that goes on under them."""
        if terms != self.periods[-1].terms:
            self.periods.append(Period(terms, at, under_way, under_way))

    def note_iteration(self, number: int) -> None:
        period = self.periods[-1]
        period.first_iteration, period.last_iteration = period.first_iteration or number, number

    def note_wait(self, reason: str | None, at: float) -> None:
        """Notes why the run is waiting at the time `at`. None means that it is not."""
        last = self.waits[-1] if self.waits else None
        if last and last.ended_at is None and last.reason != reason:
            last.ended_at = at
        if reason is None:
            return
        if last and last.reason == reason and at - (last.ended_at or at) < SAME_WAIT:
            last.ended_at = None
        else:
            self.waits.append(WaitRecord(at, reason))

    @property
    def replaced_checks(self) -> dict[str, Period]:
        """Each check that the run had once and has no longer, with the first period without it."""
        pairs = zip(self.periods, self.periods[1:], strict=False)
        now = checks_of(self.periods[-1].terms)
        return {
            check: after for before, after in pairs for check in checks_of(before.terms) if check not in now
        }


def checks_of(terms: Terms) -> list[str]:
    """Each command and layer that a claim must pass. A report can be published, so it names no hidden one."""
    hidden = hashlib.sha256(ascii(terms.holdout_verify).encode()).hexdigest()[:7]
    prompt = f" (prompt {terms.review_prompt})" if terms.review_prompt else ""
    return [
        *terms.verify,
        *(f"--junit {glob}" for glob in terms.junit),
        *([f"--holdout (files {terms.holdout}, commands {hidden})"] if terms.holdout_verify else []),
        *([f"--review{prompt}"] if terms.review_rounds else []),
    ]
