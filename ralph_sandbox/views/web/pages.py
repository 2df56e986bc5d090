"""The pages that follow the store as it changes: one run's, and the list of all."""

import threading
import time
from collections import deque
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import RalphError
from ralph_sandbox.core.summary import summarise
from ralph_sandbox.core.text import counted
from ralph_sandbox.findings.showing import safe_line, safe_text
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.store.runs import Store
from ralph_sandbox.views.actions import offered, resume_settings
from ralph_sandbox.views.following import Follower
from ralph_sandbox.views.lanes import describe_any
from ralph_sandbox.views.marks import run_mark
from ralph_sandbox.views.report.data import build_report
from ralph_sandbox.views.report.page import FeedRow, Served, render_page
from ralph_sandbox.views.report.templating import template
from ralph_sandbox.views.spend import cost_cell
from ralph_sandbox.views.web.control import present_limits
from ralph_sandbox.views.words import Words

CLOCK_SECONDS = 10  # how stale the elapsed time may be, while no event arrives
FEED_ROWS_KEPT, FEED_ROWS_ON_PAGE = 20_000, 100
MAX_RUNS = 100


class RunPage:
    """Safe to share between threads."""

    def __init__(self, run: RunDir, port: int, control: bool) -> None:
        self._follower, self._port, self._control = Follower(run), port, control
        self._lock = threading.Lock()
        self._feed: deque[FeedRow] = deque(maxlen=FEED_ROWS_KEPT)
        self._version, self._page = "", ""
        self._transcript = ""  # the link to that of the latest job

    def page(self) -> tuple[str, str]:
        """The page's ETag and HTML. It is rendered once for each change, however many clients there are."""
        with self._lock:
            follower, now = self._follower, time.time()
            waiting = follower.run.waiting()
            self._catch_up()
            version = (
                f'"{follower.events}-{len(waiting)}-{int(now // CLOCK_SECONDS) if follower.live else 0}"'
            )
            if version != self._version:
                self._version, self._page = version, self._render(now, waiting)
            return self._version, self._page

    def feed(self, start: int, stop: int) -> str:
        """The HTML of the feed's rows from `start` up to `stop`."""
        with self._lock:
            self._catch_up()
            rows = [row for row in self._feed if start <= row.number < stop]
            if self._feed and start < min(self._feed[0].number, stop):
                older = f"For what came before: ralph-sandbox logs {self._follower.run.id}"
                rows.insert(0, FeedRow(0, self._feed[0].at, Words(older, "quiet")))
        return template("feed.html").render(feed=_safe(rows))

    def _catch_up(self) -> None:
        state = self._follower.state
        for event in self._follower.advance():
            described = (
                [Words(event.reason, "heading")]
                if isinstance(event, ev.Ended)
                else describe_any(event, state)
            )
            for words in described:
                number = self._feed[-1].number + 1 if self._feed else 0
                self._feed.append(FeedRow(number, event.at, words, self._link(event)))

    def _link(self, event: ev.Event) -> str:
        if isinstance(event, ev.IterationStarted | ev.CheckStarted | ev.ReviewStarted):
            self._transcript = event.transcript and f"transcripts/{event.transcript}"
            return "" if isinstance(event, ev.IterationStarted) else self._transcript
        if isinstance(event, ev.Activity) and event.kind == "tool" and event.entry and self._transcript:
            return f"{self._transcript}#step-{event.entry}"
        return ""

    def _render(self, now: float, waiting: list[ev.Event]) -> str:
        state, run = self._follower.state, self._follower.run
        report = build_report(state, self._follower.live, now, waiting)
        served = Served(self._port, _safe(list(islice(reversed(self._feed), FEED_ROWS_ON_PAGE))[::-1]))
        if self._control:
            actions = offered(state, report.summary)
            limits = present_limits(state) | (resume_settings(state) if "resume" in actions else {})
            served = replace(served, actions=actions, limits=limits)
        return render_page(run, report, state, served)


def _safe(rows: list[FeedRow]) -> list[FeedRow]:
    return [replace(row, words=Words(safe_text(row.words.text), row.words.tone)) for row in rows]


@dataclass(frozen=True)
class _RunRow:
    id: str
    mark: Words
    title: str = ""
    repo: str = ""
    figures: str = ""


def run_list(store: Store, port: int) -> str:
    """The HTML of the list of runs, newest first."""
    runs = store.runs()[::-1]
    rows = [_run_row(run, run.is_live(), run.journal.stat().st_size) for run in runs[:MAX_RUNS]]
    return template("runs.html").render(served=Served(port, []), runs=rows, more=len(runs) - len(rows))


@lru_cache(maxsize=2 * MAX_RUNS)
def _run_row(run: RunDir, live: bool, journal_size: int) -> _RunRow:
    """The size is part of the cache's key, so a journal is read again only when it has grown."""
    try:
        state = run.state()
    except RalphError as error:
        return _RunRow(run.id, Words("Unreadable", "bad"), safe_line(error.cause))
    iterations = counted(summarise(state, live, state.updated_at).iterations, "iteration")
    figures = f"{iterations} · {cost_cell(state, state.spend)}"
    return _RunRow(
        run.id, run_mark(state, live), safe_line(state.terms.title), safe_line(state.repo), figures
    )
