"""The report as a page: one self-contained file, or what `watch --web` serves."""

import time
from dataclasses import asdict, dataclass, field

from ralph_sandbox.config.settings import Settings
from ralph_sandbox.config.values import show_value
from ralph_sandbox.core.errors import RalphError
from ralph_sandbox.core.state import State
from ralph_sandbox.core.terms import Terms
from ralph_sandbox.findings.attention import MAX_PER_KIND, grouped
from ralph_sandbox.findings.changes import Span, span
from ralph_sandbox.findings.patches import Patch, read_patch
from ralph_sandbox.findings.showing import safe_text
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.views.actions import Action
from ralph_sandbox.views.gauges import gauges
from ralph_sandbox.views.lanes import describe_any
from ralph_sandbox.views.report.charts import charts, timeline
from ralph_sandbox.views.report.data import Report, run_patch
from ralph_sandbox.views.report.excerpts import Excerpts
from ralph_sandbox.views.report.templating import template
from ralph_sandbox.views.spend import enforced, spent
from ralph_sandbox.views.words import Words

# The page stays a few megabytes however long the run: older iterations keep their figures and a summary.
DETAILED_ITERATIONS = 50
ITERATION_DIFF_LINES = 800
ALL_ITERATIONS_DIFF_LINES = 8000
ACTIVITY_SHOWN = 12


@dataclass(frozen=True)
class FeedRow:
    number: int
    at: float
    words: Words
    link: str = ""  # to its place in a transcript


@dataclass(frozen=True)
class Served:
    """What only a served page has. It links to whole transcripts, where a stored one holds excerpts."""

    port: int
    feed: list[FeedRow]
    actions: set[Action] | None = None  # None if the page is read-only
    limits: dict[str, str] = field(default_factory=dict)  # the values that their fields start with


def render_page(run: RunDir, report: Report, state: State, served: Served | None = None) -> str:
    attention = grouped(report.summary.attention)
    patch = run_patch(state, report.summary) if report.changes else None
    return template("report.html").render(
        served=served,
        written_at=time.time(),
        report=report,
        summary=report.summary,
        terms=report.terms,
        cost=spent(state),
        gauges=gauges(state, report.summary),
        limits=_limits,
        attention=attention,
        capped=any(len(findings) > MAX_PER_KIND for findings in attention.values()),
        feed=served.feed if served else _latest_activity(state),
        charts=charts(report),
        timeline=timeline(report),
        patch=patch,
        shown_paths={file.change.path for file in patch.files} if patch else (),
        patches=_iteration_patches(state, report) if patch else {},
        excerpts=None if served else _excerpts(run, report),
        run_folder=safe_text(str(run.path)),
        first_detailed=len(report.iterations) - DETAILED_ITERATIONS + 1,
    )


def _latest_activity(state: State) -> list[FeedRow]:
    recent = () if state.end else list(state.activity)[-ACTIVITY_SHOWN:]
    described = ((event.at, words) for event in recent for words in describe_any(event, state))
    return [
        FeedRow(n, at, Words(safe_text(words.text), words.tone)) for n, (at, words) in enumerate(described)
    ]


def _excerpts(run: RunDir, report: Report) -> Excerpts:
    excerpts = Excerpts(run.transcripts)
    for check in report.checks:
        excerpts.add_checks(check)
    for row in reversed(report.iterations[-DETAILED_ITERATIONS:]):
        for name in reversed(row.transcripts):
            excerpts.add_conversation(name)
        for review in row.reviews:
            excerpts.add_conversation(review.transcript)
        for check in row.checks:
            excerpts.add_checks(check)
    for name in (name for lane in report.lanes for name in lane.transcripts):
        excerpts.add_conversation(name)
    return excerpts


def _iteration_patches(state: State, report: Report) -> dict[int, Patch]:
    patches, lines_left = {}, ALL_ITERATIONS_DIFF_LINES
    repo = span(state).repo
    for iteration in reversed(state.iterations[-DETAILED_ITERATIONS:]):
        if lines_left <= 0 or not iteration.commit or iteration.commit == iteration.start_commit:
            continue
        flagged = tuple(
            found.path for found in report.summary.attention if iteration.number in found.iterations
        )
        try:
            patch = read_patch(
                Span(repo, iteration.start_commit, iteration.commit), ITERATION_DIFF_LINES, flagged
            )
        except RalphError:
            continue  # the branch was rewritten; the page names the command that says so
        patches[iteration.number] = patch
        lines_left -= patch.size
    return patches


def _limits(terms: Terms) -> str:
    """Each under its setting's name."""
    given = {name: value for name, value in asdict(enforced(terms)).items() if value}
    return ", ".join(f"{name} {show_value(Settings, name, value)}" for name, value in given.items())
