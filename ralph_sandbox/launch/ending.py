"""Records how a run ended, and what happens to one that has no controller."""

import time
from contextlib import closing
from dataclasses import replace

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.decide import Stop
from ralph_sandbox.core.errors import RalphError
from ralph_sandbox.core.state import State
from ralph_sandbox.core.text import one_line
from ralph_sandbox.run.log import Log
from ralph_sandbox.store.journal import Writer
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.workspace.repo import Repo

NAMED_FILES = 50


def ended(stop: Stop, repo: Repo, state: State) -> ev.Ended:
    """The run's last event, with its changed files and its findings."""
    from ralph_sandbox.findings.attention import attention  # here, to keep 25 ms out of the start

    if state.seed is None:
        return ev.Ended(stop.outcome, stop.reason)
    try:
        changed = repo.entries(state.seed.base, state.commit)
    except RalphError:  # the repo is gone, but the ending must still be recorded
        changed = []
    names = tuple(one_line(entry.path) for entry in changed[:NAMED_FILES])
    return ev.Ended(stop.outcome, stop.reason, len(changed), names, tuple(attention(repo, state)))


def store_report(run: RunDir) -> str | None:
    """Writes the run's page afresh. Returns a warning if that fails."""
    from ralph_sandbox.views.report.write import write_report  # here, to keep 60 ms out of the start

    try:
        write_report(run)
    except (RalphError, OSError) as error:
        return f"Warning: the report could not be written: {error}"
    return None


def append_events(run: RunDir, *events: ev.Event) -> None:
    """Adds to the journal of a stopped run. The caller holds its lock."""
    with closing(Writer(run.journal)) as writer, closing(Log(run)) as log:
        for event in (replace(each, at=time.time()) for each in events):
            writer.append(event)
            log.event(event)
