"""`logs --full`: the journal, with each job's transcript in place of its brief activity."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.state import State
from ralph_sandbox.core.text import one_line
from ralph_sandbox.views.steps import Step
from ralph_sandbox.views.words import Words, quoted

SHORT_COMMAND = 80
# After one of these, the job that was running has no more to add to its transcript.
_AFTER_A_JOB = (
    ev.IterationStarted,
    ev.IterationEnded,
    ev.CheckStarted,
    ev.Checked,
    ev.ReviewStarted,
    ev.ReviewEnded,
    ev.Resumed,
    ev.Faulted,
    ev.Ended,
)


@dataclass(frozen=True)
class Transcript:
    """The place of a job's transcript among the events. The name is empty if none was kept."""

    name: str
    lane: int = 0


def with_transcripts(
    pairs: Iterable[tuple[ev.Event, State]],
) -> Iterator[tuple[ev.Event, State] | Transcript]:
    """Puts each transcript where its job ended, and drops the events that only abridge it."""
    running: dict[int, Transcript] = {}  # by lane
    for event, state in pairs:
        if isinstance(event, _AFTER_A_JOB):
            ended = [event.lane] if event.lane else list(running)
            yield from (running.pop(lane) for lane in ended if lane in running)
        job = running.get(event.lane)
        if not (job and job.name and isinstance(event, ev.Activity | ev.CheckPrinted)):
            yield event, state
        if isinstance(event, ev.IterationStarted | ev.CheckStarted | ev.ReviewStarted):
            running[event.lane] = Transcript(event.transcript, event.lane)
    yield from running.values()


def step_words(step: Step) -> list[Words]:
    """A step for the console. Every line of its text is quoted, so that it cannot pass for ours."""
    if step.kind == "gap":
        return [Words(f"[{step.text}]", "warning")]
    if step.kind == "command" and step.text == one_line(step.text, SHORT_COMMAND):
        return []  # the line that announced the check has all of it
    if step.kind == "output":
        return [Words(quoted(step.text))]
    lead = "[subagent] " * step.subagent + "> " * (step.kind == "tool")
    words = [Words(f"{lead}{step.title}", "quiet"), Words(quoted(step.text))]
    if step.status is None:
        return words
    if step.result is None:
        return [Words(f"{lead}{step.title} ({step.status.text})", step.status.tone), words[1]]
    return [*words, Words(f"Result ({step.status.text})", step.status.tone), Words(quoted(step.result))]
