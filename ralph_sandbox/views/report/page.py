"""The report as one self-contained HTML file."""

import base64
import hashlib
import time
from dataclasses import asdict
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ralph_sandbox.config.settings import Settings
from ralph_sandbox.config.values import show_value
from ralph_sandbox.core import units
from ralph_sandbox.core.errors import RalphError
from ralph_sandbox.core.events import Limits
from ralph_sandbox.core.state import State
from ralph_sandbox.core.text import one_line, tail
from ralph_sandbox.findings.attention import MAX_PER_KIND, grouped, heading
from ralph_sandbox.findings.changes import Span, span
from ralph_sandbox.findings.patches import Patch, read_patch
from ralph_sandbox.findings.showing import safe_text
from ralph_sandbox.views import wording
from ralph_sandbox.views.report.charts import charts, timeline
from ralph_sandbox.views.report.data import Report, run_patch

TEMPLATES = Path(__file__).parent / "templates"
# The page stays a few megabytes however long the run: older iterations keep their figures and a summary.
DETAILED_ITERATIONS = 50
ITERATION_DIFF_LINES = 800
ALL_ITERATIONS_DIFF_LINES = 8000
ACTIVITY_SHOWN = 12


def render_page(report: Report, state: State, served: bool = False) -> str:
    """The HTML of the report. `served` adds the script that refreshes it; a stored page has no script."""
    recent = () if state.end else list(state.activity)[-ACTIVITY_SHOWN:]
    activity = [words for event in recent for words in wording.describe(event, state)]
    attention = grouped(report.summary.attention)
    template = _environment().get_template("report.html")
    return template.render(
        report=report,
        summary=report.summary,
        terms=report.terms,
        cost=wording.spent(state),
        limits=_limits(wording.enforced(state.terms)),
        attention=attention,
        capped=any(len(findings) > MAX_PER_KIND for findings in attention.values()),
        activity=[wording.Words(safe_text(words.text), words.tone) for words in activity],
        charts=charts(report),
        timeline=timeline(report),
        patch=run_patch(state) if report.changes else None,
        patches=_iteration_patches(state) if report.changes else {},
        first_detailed=len(report.iterations) - DETAILED_ITERATIONS + 1,
        style=_asset("report.css"),
        script=_asset("live.js") if served else None,
        content_policy=content_policy(served),
    )


def content_policy(served: bool) -> str:
    """The Content-Security-Policy, under which markup that escaped the templates loads and runs nothing."""
    policy = f"default-src 'none'; style-src {_digest('report.css')}; base-uri 'none'; form-action 'none'"
    script = f"; script-src {_digest('live.js')}; connect-src 'self'" if served else ""
    return f"{policy}; img-src data:{script}"


def _iteration_patches(state: State) -> dict[int, Patch]:
    patches, lines_left = {}, ALL_ITERATIONS_DIFF_LINES
    repo = span(state).repo
    for iteration in reversed(state.iterations[-DETAILED_ITERATIONS:]):
        if lines_left <= 0 or not iteration.commit or iteration.commit == iteration.start_commit:
            continue
        try:
            patch = read_patch(Span(repo, iteration.start_commit, iteration.commit), ITERATION_DIFF_LINES)
        except RalphError:
            continue  # the branch was rewritten; the page names the command that says so
        patches[iteration.number] = patch
        lines_left -= patch.size
    return patches


@cache
def _asset(name: str) -> Markup:
    return Markup((TEMPLATES / name).read_text(encoding="utf-8"))


def _digest(name: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(_asset(name).encode()).digest()).decode()}'"


def _limits(limits: Limits) -> str:
    """Each under its setting's name."""

    given = {name: value for name, value in asdict(limits).items() if value}
    return ", ".join(f"{name} {show_value(Settings, name, value)}" for name, value in given.items())


def _moment(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(at))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "cost": units.format_cost,
        "short": units.format_count,
        "duration": units.format_duration,
        "size": units.format_size,
        "counted": wording.counted,
        "stage": wording.STAGES.get,
        "heading": heading,
        "moment": _moment,
        "one_line": one_line,
        "tail": tail,
    }
    return environment
