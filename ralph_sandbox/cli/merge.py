import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import click

from ralph_sandbox.cli.options import repo_option, run_argument, yes_option
from ralph_sandbox.cli.terminal import ask, progress
from ralph_sandbox.core.errors import RalphError, UsageError
from ralph_sandbox.findings.attention import attention
from ralph_sandbox.findings.changes import as_merged, branch_span, user_file_versions
from ralph_sandbox.store.runs import Store
from ralph_sandbox.views.console import Console
from ralph_sandbox.views.merging import commit_message, work_summary
from ralph_sandbox.workspace.merge import plan_merge


@click.command()
@run_argument
@repo_option
@click.option("--squash", is_flag=True, help="Make one commit of your own, without the run's history.")
@click.option("--title", metavar="TEXT", help="Of the commit. [default: what the run did]")
@yes_option
def command(run_id: str | None, repo: Path, squash: bool, title: str | None, yes: bool) -> None:
    """Show what needs your attention in a run, then bring its branch into your current one.

    It takes the branch as it is now, with any commits that you added, by a fast-forward if it can.
    On a conflict, or if it would overwrite newer edits of yours, it changes nothing. No git hook runs.

    \b
    Examples:
      ralph-sandbox merge
      ralph-sandbox merge 3fa9c1 --squash --yes
    """
    run = Store().find(run_id, repo)
    if run.is_live():
        raise UsageError(f"Run {run.id} has not ended.", f"Wait, or end it: ralph-sandbox cancel {run.id}")
    own = run.state()
    work = branch_span(own)
    project, commit, state = work.repo, work.end, as_merged(work.repo, own)
    assert state.seed
    base, head = state.seed.base, state.seed.head
    changes = project.changes(base, commit)
    if not changes:
        click.echo(f"Run {run.id} changed nothing, so there is nothing to merge.")
        return
    message = commit_message(state, project.subjects(base, commit), squash, title)
    plan = plan_merge(
        project,
        base=base,
        head=head,
        commit=commit,
        squash=squash,
        message=message,
        refreshed=user_file_versions(project, own),
    )
    if plan.kind == "merged already":
        click.echo(f"The work of run {run.id} is already in {plan.into}.")
        return
    # Examine the commit that will be merged: the branch may have moved since the run ended.
    findings = attention(project, replace(state, commit=commit))
    Console(sys.stdout).print_block(
        work_summary(state, commit, changes, findings, with_start=state is not own)
    )
    answer = yes or ask(f"{'Squash' if squash else 'Merge'} it into {plan.into} in {project.root}?")
    if answer is None:
        raise UsageError("Nothing was merged: there is no terminal to ask on.", "Add --yes to go ahead.")
    if not answer:
        raise RalphError("Nothing was merged.", f"To read the changes: ralph-sandbox diff {run.id}")
    with _finishing_despite_ctrl_c():
        merged = plan.apply()
    for warning in merged.warnings:
        progress(f"Warning: {warning}")
    click.echo(f"Merged run {run.id} into {plan.into} ({plan.kind}, {merged.commit[:7]}).")


@contextmanager
def _finishing_despite_ctrl_c() -> Iterator[None]:
    def first_press(*_: object) -> None:
        signal.signal(signal.SIGINT, usual)
        progress("Finishing the merge. Press Ctrl-C again to stop waiting for it.")

    usual = signal.getsignal(signal.SIGINT)
    signal.signal(signal.SIGINT, first_press)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
