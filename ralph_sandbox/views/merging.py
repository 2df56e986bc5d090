"""What `merge` shows before it asks, and the message of the commit that it makes."""

from ralph_sandbox.core.events import Finding
from ralph_sandbox.core.state import State
from ralph_sandbox.core.summary import summarise
from ralph_sandbox.findings.attention import grouped, heading
from ralph_sandbox.findings.showing import safe_line
from ralph_sandbox.views.marks import run_mark, situation
from ralph_sandbox.views.report.data import verification
from ralph_sandbox.views.wording import Tone, Words, counted, finding_text
from ralph_sandbox.workspace.repo import Change

SUBJECT_WIDTH = 72
MAX_SUBJECTS = 50


def merge_summary(
    state: State, commit: str, changes: list[Change], findings: list[Finding], with_start: bool = False
) -> list[Words]:
    """Describe a merge of `commit`, title first. `with_start`: it includes the work that `--from` named."""
    mark = run_mark(state, live=False)
    lines = f"+{sum(change.added for change in changes):,} -{sum(change.deleted for change in changes):,}"
    words = [
        Words(f"Run {state.run_id}: {safe_line(state.terms.title)}", "heading"),
        Words(f"{mark.text}. {safe_line(situation(state, live=False), 500)}", mark.tone),
    ]
    summary = summarise(state, False, state.updated_at)
    if summary.outcome != "completed":  # a completed run's reason already mentions its checks
        words.append(Words(f"Not verified. {verification(state, summary).detail}", "warning"))
    tasks = f"{summary.tasks.done} of {summary.tasks.total} tasks done; " if summary.tasks else ""
    words.append(Words(f"{tasks}{counted(len(changes), 'file')} changed, {lines}."))
    if with_start:
        start = safe_line(state.terms.start)
        words.append(Words(f"That includes {start}, where it began: your branch lacks it.", "warning"))
    if commit != state.commit:
        words.append(Words(f"{state.branch} has moved since the last checkpoint and its checks.", "warning"))
    if state.seed and state.seed.base != state.seed.head:
        words.append(Words("The files that were uncommitted when the run began will be committed too."))
    for kind, group in grouped(findings).items():
        words.append(Words(heading(kind), "heading"))
        tone: Tone = "bad" if kind == "secret" else "warning"
        words += [Words(finding_text(finding), tone) for finding in group]
    if summary.warnings:
        words.append(Words("Warnings", "heading"))
        words += [Words(safe_line(warning, 500), "warning") for warning in summary.warnings]
    elif not findings:
        words.append(Words("Nothing was flagged for your attention."))
    return words


def commit_message(state: State, subjects: list[str]) -> str:
    """The message of the merge commit. `subjects` are those of the commits that a squash replaces."""
    title = safe_line(state.terms.title, SUBJECT_WIDTH)
    listed = [f"- {safe_line(subject, 100)}" for subject in list(dict.fromkeys(subjects))[:MAX_SUBJECTS]]
    return "\n\n".join(filter(None, (title, "\n".join(listed), f"Ralph-Run: {state.run_id}")))
