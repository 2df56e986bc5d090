"""One iteration: an agent turn on the run's task, whose final message is searched for the loop's signals."""

import uuid
from collections.abc import Callable
from dataclasses import replace

from ralph_sandbox.core.events import IterationEnded, IterationStarted
from ralph_sandbox.core.text import plain, tail
from ralph_sandbox.run.agent_turn import AgentTurn, make_turn
from ralph_sandbox.run.containers import RunContainers
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.run.supervise import Halt
from ralph_sandbox.run.transcriber import Transcriber
from ralph_sandbox.tasks.drafts import spec_prompt
from ralph_sandbox.tasks.prompts import system_note
from ralph_sandbox.tasks.signals import read_question, read_signal

MAX_MESSAGE = 8000  # characters of the final message in the journal


def run_iteration(
    spec: RunSpec,
    started: IterationStarted,
    containers: RunContainers,
    recorder: Recorder,
    run_halt: Callable[[], Halt | None],
) -> IterationEnded:
    state, task = recorder.state, spec.task
    prompt = spec_prompt(task.prompt, state.interview) if task.mode == "spec" else task.prompt
    note = system_note(task.promise, task.tasks_path, state.terms.keep_context, state.terms.scope)
    turn = make_turn(spec, spec.agent, state.terms, prompt + started.feedback, note)
    if state.terms.keep_context:
        turn = replace(
            turn, session=str(uuid.uuid5(uuid.NAMESPACE_OID, f"{state.run_id}/{state.conversation}"))
        )

    with Transcriber(recorder, started.transcript, spec.secrets) as transcript:
        result = AgentTurn(spec.agent, turn, containers, recorder, run_halt, transcript).run()
    message = transcript.masked(result.text)

    end = IterationEnded(
        result.ending,
        message,
        trouble=result.failure,
        trouble_message=result.failure_message,
        retry_at=result.retry_at,
    )
    if result.ending != "finished":
        return end
    signal = read_signal(result.text, task.promise)
    return replace(
        end,
        message=tail(plain(message), MAX_MESSAGE),
        claim=signal.claim,
        mentioned=signal.mentioned,
        blocked=signal.blocked,
        question=read_question(result.text) if task.mode == "spec" else None,
    )
