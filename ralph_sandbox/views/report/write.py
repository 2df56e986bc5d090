"""Makes a run's report, in any of its forms."""

import json
import os
import time
from dataclasses import asdict
from typing import Literal

from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.views.report.data import build_report
from ralph_sandbox.views.report.markdown import render_markdown
from ralph_sandbox.views.report.page import render_page

Form = Literal["html", "md", "json"]


def render(run: RunDir, form: Form) -> str:
    waiting = run.waiting()
    state, live = run.state_and_liveness()
    report = build_report(state, live, time.time(), waiting)
    if form == "json":
        return json.dumps(asdict(report), indent=1) + "\n"
    if form == "md":
        return render_markdown(report)
    if report.changes_missing and state.end and _stored_is_current(run):
        return run.report.read_text(encoding="utf-8")  # it has the diffs, which are now gone
    return render_page(run, report, state)


def write_report(run: RunDir) -> None:
    """Write the HTML report to `run.report`, atomically."""
    partial = run.report.with_suffix(f".{os.getpid()}.partial")
    try:
        partial.write_text(render(run, "html"), encoding="utf-8")
        partial.replace(run.report)
    finally:
        partial.unlink(missing_ok=True)


def _stored_is_current(run: RunDir) -> bool:
    return run.report.exists() and run.report.stat().st_mtime >= run.journal.stat().st_mtime
