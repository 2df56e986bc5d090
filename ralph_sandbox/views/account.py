"""The one account of a run: its outcome, whether it is verified, what needs attention, what to type next.

`status`, the API, the dashboard, notifications and every form of the report take these from here.
"""

import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ralph_sandbox.core.claims import unchecked_completion
from ralph_sandbox.core.errors import RalphError
from ralph_sandbox.core.events import Event
from ralph_sandbox.core.state import State
from ralph_sandbox.core.summary import Summary, summarise
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.views.marks import run_mark, situation
from ralph_sandbox.views.words import Words


@dataclass(frozen=True)
class Assessment:
    """A short answer to a reviewer's question, such as whether the run was verified, and its explanation."""

    words: Words
    detail: str


@dataclass(frozen=True)
class Account:
    summary: Summary
    outcome: Assessment
    verification: Assessment


def account_of(state: State, live: bool, now: float, waiting: Iterable[Event] = ()) -> Account:
    """`live` says whether the run has a controller, and `waiting` is what its inbox holds."""
    summary = summarise(state, live, now, waiting)
    # A run that has ended has its findings in the journal, so they outlast its commits.
    if state.seed and (state.end is None or state.seed.uncommitted is None):
        summary = _with_findings(state, summary)
    outcome = Assessment(run_mark(state, live), situation(state, live, now))
    return Account(summary, outcome, verification(state, summary))


def read_account(run: RunDir) -> tuple[State, Account]:
    waiting = run.waiting()  # first: a request leaves the inbox only once it is in the journal
    state, live = run.state_and_liveness()
    return state, account_of(state, live, time.time(), waiting)


def _with_findings(state: State, summary: Summary) -> Summary:
    # Imported here, to keep 25 ms out of `status` for a run that has ended.
    from ralph_sandbox.findings.attention import attention, with_later_kinds
    from ralph_sandbox.findings.changes import span
    from ralph_sandbox.workspace.repo import Repo

    repo = Repo(Path(state.repo))
    if state.end:
        return replace(summary, attention=with_later_kinds(repo, state, summary.attention))
    with suppress(RalphError):  # the findings say that the changes cannot be read
        work = span(state)
        summary = replace(summary, files_changed=len(repo.entries(work.start, work.end)))
    return replace(summary, attention=attention(repo, state))


def verification(state: State, summary: Summary) -> Assessment:
    """Whether the work was verified. Use fixed text only: the markdown report prints it unescaped."""
    if not state.terms.verify:
        completed = summary.outcome == "completed"
        detail = (
            unchecked_completion(state.terms) if completed else "No checks: no --verify command was given."
        )
        return Assessment(Words("No", "warning"), detail)
    if summary.verified:
        return _verified_with({finding.kind for finding in summary.attention})
    words = Words("No", "warning") if state.end else Words("Not yet", "quiet")
    check, claim = state.clean_verdict or state.check, state.evidence.claim
    if check is None:
        return Assessment(
            words, "The checks have not run" + (" since the rollback." if state.rollbacks else ".")
        )
    if not check.ok:
        return Assessment(words, f"The {'holdout' if check.stage == 'holdout' else 'latest'} check failed.")
    if claim and not claim.review.approved:
        return Assessment(words, "The checks pass, but the reviewer refused the last claim.")
    if state.checked_commit != state.commit:
        return Assessment(words, "The last checkpoint has not been checked.")
    return Assessment(words, "The latest check passed, but the work is not finished.")


def _verified_with(kinds: set[str]) -> Assessment:
    doubts = [
        *(["the run changed them"] if kinds & {"checks", "tests"} else []),
        *(["you allowed tests to be lost"] if "lost_tests" in kinds else []),
        *(["an earlier check was replaced"] if "replaced_check" in kinds else []),
    ]
    detail = ", and ".join(["The checks pass on a clean checkout", *doubts]) + "."
    return Assessment(Words("Yes, but", "warning") if doubts else Words("Yes", "good"), detail)
