"""What `merge` and `pr` show before they ask, and the message of the commit that `merge` makes."""

from dataclasses import replace

from ralph_sandbox.core.events import Finding
from ralph_sandbox.core.state import State
from ralph_sandbox.core.text import counted
from ralph_sandbox.findings.attention import grouped, heading
from ralph_sandbox.findings.showing import safe_line
from ralph_sandbox.views.account import account_of, verification
from ralph_sandbox.views.titles import inert, work_title
from ralph_sandbox.views.wording import finding_text
from ralph_sandbox.views.words import Tone, Words
from ralph_sandbox.workspace.repo import Change

MAX_SUBJECTS = 50


def work_summary(
    state: State, commit: str, changes: list[Change], findings: list[Finding], with_start: bool = False
) -> list[Words]:
    """Describe the work up to `commit`, title first. `with_start`: it includes what `--from` named."""
    account = account_of(state, False, state.updated_at)
    summary, mark = replace(account.summary, attention=findings), account.outcome.words
    lines = f"+{sum(change.added for change in changes):,} -{sum(change.deleted for change in changes):,}"
    words = [
        Words(f"Run {state.run_id}: {safe_line(state.terms.title)}", "heading"),
        Words(f"{mark.text}. {safe_line(account.outcome.detail, 500)}", mark.tone),
    ]
    verified = verification(state, summary)
    if summary.outcome != "completed":
        words.append(Words(f"Not verified. {verified.detail}", "warning"))
    elif summary.verified and verified.words.tone != "good":  # otherwise the reason above says it all
        words.append(Words(f"Verified, but look: {verified.detail}", "warning"))
    words += [
        Words(f"{layer.shows} {layer.cannot_see}", "quiet") for layer in summary.layers if summary.verified
    ]
    tasks = f"{summary.tasks.done} of {summary.tasks.total} tasks done; " if summary.tasks else ""
    words.append(Words(f"{tasks}{counted(len(changes), 'file')} changed, {lines}."))
    if with_start:
        start = safe_line(state.terms.start)
        words.append(Words(f"That includes {start}, where it began: your branch lacks it.", "warning"))
    if commit != state.commit:
        words.append(Words(f"{state.branch} has moved since the last checkpoint and its checks.", "warning"))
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


def commit_message(state: State, subjects: list[str], squash: bool, title: str | None = None) -> str:
    """The message of the merge commit. `subjects` are those of the run's commits, which a squash lists."""
    replaced = list(dict.fromkeys(subjects))[:MAX_SUBJECTS] if squash else []
    listed = "\n".join(f"- {safe_line(inert(subject), 100)}" for subject in replaced)
    return "\n\n".join(
        filter(None, (title or work_title(state, subjects), listed, f"Ralph-Run: {state.run_id}"))
    )
