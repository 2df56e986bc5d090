"""Turns events into text. All live views use this, so they say the same."""

from collections.abc import Sequence

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.claims import says_done
from ralph_sandbox.core.next_steps import TYPED
from ralph_sandbox.core.state import State
from ralph_sandbox.core.text import counted, join_first, one_line
from ralph_sandbox.core.units import format_cost, format_count, format_duration
from ralph_sandbox.views.check_results import STAGES, check_result
from ralph_sandbox.views.spend import cost_cell, enforced, spent
from ralph_sandbox.views.words import Tone, Words, moment, quoted

_REQUESTS: dict[ev.Request, str] = {
    "pause": "Pausing after this iteration.",
    "continue": "Asked to continue.",
    "cancel": "Cancelling after this iteration.",
    "cancel_now": "Cancelling now. The work so far is being saved.",
    "steer": "Note for the next iteration:",
}
_ENDINGS: dict[ev.Ending, str] = {
    "failed": "The iteration failed",
    "timed_out": "The iteration timed out",
    "context_full": "The iteration was ended",
    "stopped": "The iteration was stopped",
    "refused": "The model service did not serve this iteration, which is not counted",
    "cut": "The iteration was interrupted, and is not counted",
}


def _against_limits(state: State, now: float) -> str:
    """Time and cost so far, each beside its limit."""
    limits = enforced(state.terms)
    clock = format_duration(state.elapsed(now))
    clock += f" of {format_duration(limits.max_time)}" if limits.max_time else ""
    budget = f" of {format_cost(limits.max_cost)}" if limits.max_cost else ""
    return f"{clock}, {spent(state)}{budget}"


def finding_text(finding: ev.Finding) -> str:
    when = f" ({in_iterations(finding.iterations)})" if finding.iterations else ""
    return ": ".join(filter(None, (finding.subject, finding.detail))) + when


def in_iterations(numbers: Sequence[int]) -> str:
    return f"iteration{'s' * (len(numbers) > 1)} {join_first([str(number) for number in numbers], 5)}"


def uncommitted_notice(paths: Sequence[str]) -> str:
    return f"Your uncommitted files go onto the run's branch too: {', '.join(paths)}"


def describe(event: ev.Event, state: State) -> list[Words]:
    """The lines to show for an event; none for most bookkeeping. `state` already includes the event."""
    match event:
        case ev.Seeded() if event.uncommitted:
            return [Words(uncommitted_notice(event.uncommitted), "warning")]
        case ev.IterationStarted():
            return _iteration_heading(event, state)
        case ev.Activity(kind="said") if state.terms.mode == "spec" and "<question>" in event.text:
            lead = event.text.partition("<question>")[0].strip()  # the interview shows the question itself
            return [Words(lead)] if lead else []
        case ev.Activity():
            return [_activity(event)]
        case ev.NetworkDecided(allowed=False) if state.hosts[event.host, event.port].denied == event.count:
            return [Words(f"Denied {event.host}:{event.port}. {event.fix}".strip(), "warning")]
        case ev.IterationEnded(ending="finished"):
            return [Words(f"The agent is blocked: {event.blocked}", "warning")] if event.blocked else []
        case ev.IterationEnded():
            tone: Tone = "bad" if event.ending == "failed" else "warning"
            return [Words(f"{_ENDINGS[event.ending]}: {one_line(event.message, 500)}", tone)]
        case ev.Checkpointed():
            return _checkpoint(event, state)
        case ev.Listed(error=str()):
            return [Words(f"The task list is broken: {event.error}", "warning")]
        case ev.CheckStarted():
            return [Words(f"{STAGES[event.stage]}: {one_line(event.command)}", "quiet")]
        case ev.CheckPrinted():
            gap = f"({counted(event.skipped, 'line')} not shown)\n" if event.skipped else ""
            return [Words(gap + quoted(event.text), "quiet")]
        case ev.Checked():
            return [*check_result(event), *_refused_claim(event, state)]
        case ev.Reopened():
            return [Words(reopening_text(event, state), "warning")]
        case ev.ReviewStarted():
            return [Words(f"Review of {review_subject(event, state)}", "heading")]
        case ev.ReviewEnded():
            return review_result(event)
        case ev.Parked():
            return [Words(f'Parked "{state.task_title(event.task)}": {event.reason}', "warning")]
        case ev.Waiting():
            length = format_duration(max(event.until - event.at, 0))
            return [Words(f"Waiting {length}, until {moment(event.until)}: {event.reason}.", "warning")]
        case ev.Paused():
            return [Words(f"Paused. To go on: ralph-sandbox resume {state.run_id}", "warning")]
        case ev.Requested():
            return [Words(f"{_REQUESTS[event.request]} {event.note}".strip(), "warning")]
        case ev.NoteKept():
            return [Words(f"Note for every later iteration: {event.note}", "warning")]
        case ev.NoteDropped():
            return [Words(f"Dropped the note: {event.note}", "warning")]
        case ev.LimitsRaised():
            now = (
                f"{name} to {write(state.raised[name])}"
                for name, write in TYPED.items()
                if name in event.raised
            )
            return [Words(f"Raised {', '.join(now)}.", "warning")]
        case ev.RolledBack():
            return [Words(rollback_text(event), "heading")]
        case ev.Published() if event.title and event.url and not event.error:
            return [Words(f"Pull request: {event.url}", "good")]
        case ev.Published():
            return [publication(event)]
        case ev.Faulted(silence=True):
            return [Words(f"{event.cause} The run goes on from its files.", "warning")]
        case ev.ClockStepped():
            step = f"{'forward' if event.seconds > 0 else 'back'} by {format_duration(abs(event.seconds))}"
            return [Words(f"The clock was set {step}. The run's limits are not affected.", "quiet")]
        case ev.Faulted():
            return [Words(f"The infrastructure broke: {event.cause}", "bad")]
        case ev.Warned():
            return [Words(f"Warning: {event.text}", "warning")]
    return []


def checkpoint_name(iteration: int) -> str:
    return f"iteration {iteration}" if iteration else "the start"


def rollback_text(event: ev.RolledBack) -> str:
    kept = f" The later work is on {' and '.join(event.kept)}." if event.kept else ""
    return f"Rolled back to {checkpoint_name(event.iteration)}.{kept}"


def publication(event: ev.Published) -> Words:
    if event.error:
        return Words(f"--pr did not finish. {event.error}", "warning")
    return Words(
        f"Pushed {event.commit[:7]} to {event.remote}" + (f": {event.url}" if event.url else "."), "good"
    )


def _iteration_heading(event: ev.IterationStarted, state: State) -> list[Words]:
    cap, counts, task = state.terms.limits.max_iterations, state.task_counts, state.task(event.task)
    title = f"Iteration {event.number}" + (f" of {cap}" if cap and not state.lanes.all else "")
    words = [Words(f"{title} ({_against_limits(state, event.at)})", "heading")]
    if task and counts:
        words.append(Words(f"{counts[0]} of {counts[1]} tasks done. Next: {task.title}", "quiet"))
    return words


def _activity(event: ev.Activity) -> Words:
    lead = "[subagent] " if event.subagent else ""
    if event.kind == "said":
        return Words(lead + event.text, "quiet" if event.subagent else "plain")
    if event.kind == "compacted":
        return Words(event.text, "warning")
    return Words(f"{lead}{'> ' if event.kind == 'tool' else ''}{event.text}", "quiet")


def _checkpoint(event: ev.Checkpointed, state: State) -> list[Words]:
    changed = f"{counted(event.files, 'file')} changed ({event.commit[:7]})" if event.files else "no change"
    barred = "Out of scope or protected" if state.terms.scope else "Protected"
    restored = [f"{barred}, and put back: {', '.join(event.restored)}"] if event.restored else []
    words = [Words(text, "warning") for text in (*restored, *event.repairs, *event.notes)]
    if event.cause == "iteration" and state.last:
        spend = state.last.spend
        context = f"; peak context {format_count(spend.peak_context)} tokens" if spend.calls else ""
        cost = f"; {cost_cell(state, spend)}" if spend.calls else ""
        words.append(Words(f"Checkpoint: {changed}{cost}{context}", "good" if event.files else "quiet"))
    elif event.files and event.cause != "reopen":
        lead = "Set-up" if event.cause == "setup" else "Since the last checkpoint"
        words.append(Words(f"{lead}: {changed}", "quiet"))
    return words


def _refused_claim(check: ev.Checked, state: State) -> list[Words]:
    judges_work = check.stage in ("iteration", "clean", "holdout") and not check.lane
    if check.ok or not judges_work or not says_done(state):
        return []
    return [Words("The work was claimed to be done. That claim is refused.", "bad")]


def reopening_text(event: ev.Reopened, state: State) -> str:
    titles = join_first([f'"{state.task_title(task)}"' for task in event.task_ids], 5)
    return f"Reopened {titles}. {one_line(event.reason, 500)}"


def review_subject(start: ev.ReviewStarted, state: State) -> str:
    return (
        join_first([state.task_title(task) for task in start.task_ids], 3, "; ") or "the claim of completion"
    )


def review_result(end: ev.ReviewEnded) -> list[Words]:
    if end.approved is None:
        return [Words(f"The reviewer gave no verdict: {one_line(end.message, 500)}", "warning")]
    if end.approved:
        return [Words(f"The reviewer approves. {end.message}".strip(), "good")]
    findings = (Words(f"- {finding.text}", "warning") for finding in end.findings)
    return [Words(f"The reviewer refuses. {end.message}".strip(), "bad"), *findings]
