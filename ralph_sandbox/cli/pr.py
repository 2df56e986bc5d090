import sys
from pathlib import Path

import click

from ralph_sandbox.cli.options import repo_option, run_argument, yes_option
from ralph_sandbox.cli.terminal import ask, attended, progress
from ralph_sandbox.core.errors import RalphError, UsageError
from ralph_sandbox.store.runs import Store
from ralph_sandbox.views.console import Console


@click.command()
@run_argument
@repo_option
@click.option("--remote", metavar="NAME", help="Where to push. [default: as for git push]")
@click.option(
    "--base",
    metavar="BRANCH",
    help="What to merge into, such as main or upstream/main. [default: the branch that the run began on]",
)
@click.option("--title", metavar="TEXT", help="[default: what the run did]")
@click.option("--ready", is_flag=True, help="Open it for review, and not as a draft.")
@click.option("--publish-uncommitted", is_flag=True, help="Push even the files that you had not committed.")
@click.option("--publish-secrets", is_flag=True, help="Push even what looks like a secret.")
@yes_option
def command(
    run_id: str | None,
    repo: Path,
    remote: str | None,
    base: str | None,
    title: str | None,
    ready: bool,
    publish_uncommitted: bool,
    publish_secrets: bool,
    yes: bool,
) -> None:
    """Show what needs your attention in a run, push its branch, and open a draft with the report.

    If its pull request is open already, that is updated. GitHub needs `gh`. For another forge, this pushes
    and prints the description.

    \b
    Examples:
      ralph-sandbox pr
      ralph-sandbox pr 3fa9c1 --base upstream/main --title "Use Vitest"
    """
    # Imported here, since they take twice as long to load as all that --help and completion need.
    from ralph_sandbox.launch.ending import append_events, store_report
    from ralph_sandbox.launch.publish import plan_publication, users_commits_notice
    from ralph_sandbox.views.merging import work_summary

    run = Store().find(run_id, repo)
    if run.is_live():
        raise UsageError(f"Run {run.id} has not ended.", f"Wait, or end it: ralph-sandbox cancel {run.id}")
    own = run.state()
    values = {"--remote": remote, "--base": base, "--title": title}
    switches = {
        "--ready": ready,
        "--publish-uncommitted": publish_uncommitted,
        "--publish-secrets": publish_secrets,
        "--yes": yes,
    }
    typed = [f"{flag}={value}" for flag, value in values.items() if value]
    plan = plan_publication(own, remote, base, typed + [flag for flag, given in switches.items() if given])
    assert plan.state.seed
    changes = plan.repo.changes(plan.state.seed.base, plan.commit)
    summary = work_summary(plan.state, plan.commit, changes, plan.findings, with_start=plan.state is not own)
    Console(sys.stderr).print_block(summary)
    if notice := users_commits_notice(plan):
        progress(notice)
    plan.require_allowed(publish_secrets, publish_uncommitted, ci=yes or attended())
    where = plan.destination
    into = f", for a pull request into {where.base} of {where.github.repo}" if where.github else ""
    if not yes and ask(f"Push {plan.branch} to {where.remote.name}{into}?") is False:
        raise RalphError("Nothing was pushed.", f"To read the changes: ralph-sandbox diff {run.id}")
    with run.lock():
        append_events(run, pushed := plan.push())
        progress(f"Pushed {plan.branch} to {where.remote.name}.")
        if opened := plan.open_pull_request(pushed, title, draft=not ready):
            append_events(run, opened)
    if failure := store_report(run):
        progress(failure)
    if not opened:
        progress(f"That is not GitHub, so open the request yourself. Its title: {title or plan.title}")
    click.echo((opened.url if opened else plan.description).encode())
