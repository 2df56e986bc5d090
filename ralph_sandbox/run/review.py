"""One review: a fresh agent judges the work on a clean checkout, which is then thrown away."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ralph_sandbox.core import events as ev
from ralph_sandbox.engines.protocol import Mount
from ralph_sandbox.run import review_verdict
from ralph_sandbox.run.agent_turn import AgentTurn, make_turn
from ralph_sandbox.run.checks import Checks
from ralph_sandbox.run.containers import RunContainers
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.run.review_brief import DIFF_FILE, SYSTEM_NOTE, Brief
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.run.supervise import Halt
from ralph_sandbox.run.transcriber import Transcriber, transcript_name
from ralph_sandbox.sandbox.job import WORKSPACE


def run_review(
    tasks: tuple[str, ...],
    spec: RunSpec,
    containers: RunContainers,
    recorder: Recorder,
    run_halt: Callable[[], Halt | None],
) -> None:
    """Reviews these tasks, or with none the final claim, and records the result."""
    state = recorder.state
    with containers.clean_checkout() as clean:
        if state.terms.setup:
            if not (verdict := Checks(containers, spec, recorder, run_halt).run("review", clean)):
                return
            recorder.record(verdict)
        brief, name = Brief(spec, state, tasks), transcript_name(recorder, "review")
        recorder.record(ev.ReviewStarted(state.commit, tasks, name))
        # After the set-up, since that runs the builder's code, which could write instructions too.
        if not containers.files.lay_over(clean, brief.archive, brief.withheld):
            recorder.record(ev.ReviewEnded("failed", None, "its checkout could not be prepared"))
            return
        without_history = [mount for mount in clean if mount.target == WORKSPACE]
        with Transcriber(recorder, name, spec.secrets) as transcript:
            end = _judge(brief, without_history, containers, recorder, run_halt, transcript)
        recorder.record(end)


def _judge(
    brief: Brief,
    tree: Sequence[Mount],
    containers: RunContainers,
    recorder: Recorder,
    run_halt: Callable[[], Halt | None],
    transcript: Transcriber,
) -> ev.ReviewEnded:
    agent, terms = brief.spec.reviewer, brief.state.terms
    how = review_verdict.BY_TOOL if agent.takes_schema else review_verdict.IN_MESSAGE
    turn = make_turn(brief.spec, agent, terms, brief.prompt(), SYSTEM_NOTE + how)
    turn = replace(
        turn,
        model=terms.review_model or turn.model,
        answer_schema=review_verdict.SCHEMA,
        # Codex then starts in an empty folder, or it would load a skill of the repo's that the diff names.
        repo_instructions=False,
        repo_hooks=False,
        repo_mcp=False,
        files={DIFF_FILE: brief.diff},
    )
    result = AgentTurn(agent, turn, containers, recorder, run_halt, transcript).run(tree)
    if result.ending == "finished":
        answer = result.answer if agent.takes_schema else review_verdict.answer_in(result.text)
        end = review_verdict.read_verdict(answer, brief.numbered, transcript.masked)
    else:
        end = ev.ReviewEnded(result.ending, None, transcript.masked(result.text))
    return replace(
        end, trouble=result.failure, trouble_message=result.failure_message, retry_at=result.retry_at
    )
