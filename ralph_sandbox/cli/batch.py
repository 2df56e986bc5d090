import sys
from functools import partial
from pathlib import Path

import click

from ralph_sandbox.cli.options import detach_option, json_option
from ralph_sandbox.cli.terminal import ask, print_json, progress
from ralph_sandbox.config.batch import load_batch
from ralph_sandbox.config.values import DOLLARS
from ralph_sandbox.core import events as ev
from ralph_sandbox.core.state import State
from ralph_sandbox.core.summary import EXIT_CODES
from ralph_sandbox.core.text import one_line
from ralph_sandbox.core.units import format_cost
from ralph_sandbox.launch.background import detach_batch
from ralph_sandbox.launch.batch import ScheduledJob, Scheduler, load_jobs
from ralph_sandbox.launch.execute import stop_signals
from ralph_sandbox.run.recorder import Listener
from ralph_sandbox.store.ledger import Ledger
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.store.runs import Store
from ralph_sandbox.views.console import Console
from ralph_sandbox.views.live import LiveView, finish, own_buffer
from ralph_sandbox.views.words import Words

_WORST_FIRST = (130, 1, 4, 3, 0)


def _cost(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    try:
        return None if text is None else DOLLARS.read(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--parallel", type=click.IntRange(1), metavar="N", help="Jobs at once. [default: 1]")
@click.option("--max-cost", metavar="USD", callback=_cost, help="For all the jobs together.")
@click.option("--fresh", is_flag=True, help="Start every job anew, instead of continuing.")
@click.option(
    "--round", "round_name", default="", metavar="NAME", help="Continue only what began under this name."
)
@click.option("--quiet", is_flag=True, help="Print nothing of the repos' contents, or of the agents' words.")
@detach_option()
@json_option
def command(
    file: Path,
    parallel: int | None,
    max_cost: float | None,
    fresh: bool,
    round_name: str,
    quiet: bool,
    detach: bool,
    as_json: bool,
) -> int:
    """Run the jobs in FILE, each with its own repo, sandbox and branch, under one budget.

    Started again, it skips jobs that are completed, stalled or blocked, and resumes the rest.
    A repo given as a git URL is cloned, and its branch is pushed. examples/jobs.toml shows the file's format.

    \b
    Examples:
      ralph-sandbox batch jobs.toml --parallel 4 --max-cost 60
      ralph-sandbox batch jobs.toml --detach
      ralph-sandbox batch nightly.toml --round "$(date +%F)"
    """
    batch = load_batch(file, Store().root / "clones")
    jobs = load_jobs(batch, ask)
    budget, slots = max_cost or batch.max_cost, parallel or batch.parallel or 1
    # A round follows no link: each pod finds a ConfigMap's file behind another one.
    known_as = file.absolute() if round_name else batch.path
    with Ledger(Store(), known_as, round_name) as ledger, stop_signals() as interrupted:
        if fresh:
            ledger.forget()
        total = f"{format_cost(budget)} in all" if budget else "no budget but each job's own"
        progress(f"Batch {file.absolute()}: {len(jobs)} job(s), {slots} at once, {total}.")
        for job in jobs:
            if job.error:
                progress(f"[{job.name}] Error: {job.error}")
        if not detach:
            stream, views = sys.stderr if as_json else sys.stdout, []

            def listener(name: str, run: RunDir) -> Listener:
                console = Console(own_buffer(stream), f"[{name}] ")
                views.append(LiveView(run, partial(_show_milestone if quiet else _show_event, console)))
                return views[-1].listen

            spent = Scheduler(jobs, ledger, budget, slots, listener, progress, ask, interrupted).run()
            if all(finish(view, stream, interrupted.is_set) for view in views) or as_json:
                _show(jobs, spent, budget, as_json)
            codes = {_exit_code(job, interrupted.is_set()) for job in jobs}
            return next(code for code in _WORST_FIRST if code in codes)
    flags = [f"--parallel={slots}", f"--round={round_name}", *([f"--max-cost={budget:f}"] if budget else [])]
    pid = detach_batch([str(file.absolute()), *flags, *(["--quiet"] if quiet else [])], ledger.log)
    progress(f"It runs in the background, as process {pid}, and writes to {ledger.log}")
    if as_json:
        print_json({"pid": pid, "log": str(ledger.log)})
    return 0


def _show_event(console: Console, event: ev.Event, state: State) -> None:
    # Interleaved output from several jobs is unreadable. `logs` shows each job's.
    if not isinstance(event, ev.Activity | ev.CheckPrinted):
        console.show(event, state)


def _show_milestone(console: Console, event: ev.Event, state: State) -> None:
    """Shows only what is fit for a shared log: other events quote checks, tasks and the agent."""
    match event:
        case ev.Started() | ev.Resumed():
            text = f"Run {state.run_id}"
        case ev.IterationStarted():
            text = f"Iteration {event.number}"
        case ev.Ended(outcome="failed"):
            cause = event.reason.partition(". ")[0]  # later sentences may quote the agent
            text = f"Ended: failed. {one_line(cause, 1000)}"
        case ev.Ended():
            text = f"Ended: {event.outcome}"
        case _:
            return
    console.print([Words(text, "heading")], event.at)


def _exit_code(job: ScheduledJob, interrupted: bool) -> int:
    if job.error:
        return EXIT_CODES["failed"]
    if job.summary and not job.unserved:
        return job.summary.exit_code
    return EXIT_CODES["cancelled" if interrupted else "max_cost"]


def _show(jobs: list[ScheduledJob], spent: float, budget: float | None, as_json: bool) -> None:
    if as_json:
        rows = [
            {"name": job.name, "error": job.error, "run": job.summary and job.summary.to_json()}
            for job in jobs
        ]
        print_json({"cost_usd": round(spent, 6), "max_cost": budget, "jobs": rows})
        return
    click.echo(f"\nThe batch spent {format_cost(spent)}" + (f" of {format_cost(budget)}." if budget else "."))
    width = max(len(job.name) for job in jobs)
    for job in jobs:
        run = job.summary
        cost = format_cost(run.cost_usd) if run and job.spec and job.spec.agent.brokered else "unknown"
        standing = f"{run.outcome or run.status:<14}  {cost:>7}  {run.branch}" if run else ""
        click.echo(
            f"  {job.name:<{width}}  {one_line(job.error) if job.error else standing or 'not started'}"
        )
