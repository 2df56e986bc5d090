"""One iteration: the agent gets its prompt in a fresh sandbox, and the controller says how that ended."""

import math
import time
import uuid
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import urlsplit

from ralph_sandbox.agents.protocol import AgentEvent, Compacted, Notice, Said, Turn, Used, make_placeholder
from ralph_sandbox.core import events as ev
from ralph_sandbox.core.decide import WAITS
from ralph_sandbox.core.text import one_line, plain, tail
from ralph_sandbox.core.units import format_duration
from ralph_sandbox.gateway.egress.rules import MODEL_API_HOST
from ralph_sandbox.run.containers import RunContainers
from ralph_sandbox.run.gateway_monitor import FINAL
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.run.supervise import Halt, supervise
from ralph_sandbox.sandbox.sandbox import JobEnded, Line
from ralph_sandbox.tasks.drafts import spec_prompt
from ralph_sandbox.tasks.prompts import system_note
from ralph_sandbox.tasks.signals import read_question, read_signal

GRACE_SECONDS = 5.0  # for an agent that stays alive after its result
HICCUP_SECONDS = 10.0  # a `cancel` lets the iteration finish, unless it waits for the model longer than this
MAX_ACTIVITY = 2000  # events of one iteration in the journal
MAX_SAID, MAX_MESSAGE, KEPT_STDERR = 2000, 8000, 1000  # characters
CLI_MAX_COMMAND_SECONDS = 600.0  # what Claude Code by itself lets the model ask for
COMPACTED = "The agent compacted its context, so the task is too large for one iteration. Split it."


class Iteration:
    def __init__(
        self,
        containers: RunContainers,
        spec: RunSpec,
        recorder: Recorder,
        run_halt: Callable[[], Halt | None],
    ) -> None:
        self._containers = containers
        self._spec = spec
        self._recorder = recorder
        self._run_halt = run_halt
        self._parser = spec.agent.parser()
        self._command_timeout, self._max_command_timeout = command_timeouts(recorder.state.terms.limits)
        self._stderr = ""
        self._shown = 0
        self._began = self._heard = self._ticked = time.monotonic()

    def run(self, feedback: str) -> ev.IterationEnded:
        placeholder = make_placeholder(self._spec.credential.kind)
        job = self._spec.agent.job(self._turn(feedback, placeholder))
        with self._containers.turn(placeholder if self._spec.agent.brokered else None) as sandbox:
            sandbox.begin(job)
            self._began = self._heard = self._ticked = time.monotonic()
            end = supervise(sandbox, self._hear, self._should_halt)
            in_outage = self._containers.monitor.in_outage
        return self._with_trouble(self._ending(end), in_outage)

    def _turn(self, feedback: str, placeholder: str) -> Turn:
        state, task, config = self._recorder.state, self._spec.task, self._spec.config
        prompt = spec_prompt(task.prompt, state.interview) if task.mode == "spec" else task.prompt
        keep = state.terms.keep_context
        session = uuid.uuid5(uuid.NAMESPACE_OID, f"{state.run_id}/{state.conversation}")
        return Turn(
            prompt=prompt + feedback,
            system_note=system_note(task.promise, task.tasks_path, keep, state.terms.scope),
            placeholder=placeholder,
            credential_kind=self._spec.credential.kind,
            model=config.settings.model,
            effort=config.settings.effort,
            deny_rules=config.policy.claude_deny,
            server_tools=config.policy.server_tools,
            repo_hooks=config.settings.repo_hooks,
            repo_mcp=config.settings.repo_mcp,
            session=str(session) if keep else None,
            folder=state.terms.folder,
            command_timeout=self._command_timeout,
            max_command_timeout=self._max_command_timeout,
            own_claude=self._spec.own_claude,
            own_api=urlsplit(self._spec.upstream).hostname == MODEL_API_HOST,
        )

    def _hear(self, line: Line) -> None:
        self._heard = time.monotonic()
        if line.stream == "stderr":
            self._stderr = tail(f"{self._stderr}{line.text[-KEPT_STDERR:]}\n", KEPT_STDERR)
            return
        for event in self._parser.feed(line.text):
            # By now the agent has started up, and mostly waits: the cores are free for the next sandbox.
            self._containers.warm()
            self._show(event)

    def _show(self, event: AgentEvent) -> None:
        self._shown += 1
        if self._shown < MAX_ACTIVITY:
            self._recorder.record(_activity(event))
        elif self._shown == MAX_ACTIVITY:
            self._recorder.record(ev.Activity("notice", "The rest of this iteration's activity is not kept."))

    def _should_halt(self) -> Halt | None:
        now, monitor, limits = time.monotonic(), self._containers.monitor, self._recorder.state.terms.limits
        if monitor.holding:  # waiting for the model is not the agent's doing
            self._began += now - self._ticked
            self._heard = now
        self._ticked = now
        idle = now - max(self._heard, monitor.last_heard)
        if self._parser.in_command:  # the agent ends a command at its timeout, so idleness starts only then
            idle -= self._max_command_timeout or CLI_MAX_COMMAND_SECONDS
        if self._parser.concluded:
            if now - self._heard >= GRACE_SECONDS:
                return Halt("finished", "")
        elif halt := self._model_halt():
            return halt
        if limits.iteration_timeout and now - self._began >= limits.iteration_timeout:
            return Halt("timed_out", f"it ran for {format_duration(limits.iteration_timeout)}, its limit")
        if limits.idle_timeout and idle >= limits.idle_timeout:
            return Halt("timed_out", f"the agent was idle for {format_duration(limits.idle_timeout)}")
        return self._run_halt()

    def _model_halt(self) -> Halt | None:
        """Ends the turn if the model will not answer, or if a held call is not worth waiting for."""
        monitor, state = self._containers.monitor, self._recorder.state
        trouble, retry_at, max_time = (
            monitor.trouble,
            monitor.retry_at,
            self._recorder.state.terms.limits.max_time,
        )
        if trouble and (monitor.hopeless(trouble) or monitor.bad_address):
            return Halt(FINAL.get(trouble.kind, "refused"), trouble.message)
        if state.request == "cancel" and monitor.holding and monitor.hold_length > HICCUP_SECONDS:
            return Halt("stopped", "the run was cancelled during a wait for the model")
        if monitor.in_outage and retry_at and max_time and state.elapsed(retry_at) >= max_time:
            return Halt("stopped", "the wait for the model would outlast the run's time")
        return None

    def _ending(self, end: JobEnded | Halt) -> ev.IterationEnded:
        if isinstance(end, Halt) and not self._parser.concluded:
            return ev.IterationEnded(end.ending, one_line(end.cause, MAX_SAID))
        if isinstance(end, JobEnded) and end.cause:
            return ev.IterationEnded("failed", one_line(f"{end.cause}. {self._stderr}", MAX_SAID))
        result = self._parser.finish(end.code if isinstance(end, JobEnded) else 0)
        if not result.ok:
            return ev.IterationEnded("failed", one_line(f"{result.text} {self._stderr}", MAX_SAID))
        signal = read_signal(result.text, self._spec.task.promise)
        return ev.IterationEnded(
            "finished",
            tail(plain(result.text), MAX_MESSAGE),
            claim=signal.claim,
            mentioned=signal.mentioned,
            blocked=signal.blocked,
            question=read_question(result.text) if self._spec.task.mode == "spec" else None,
        )

    def _with_trouble(self, end: ev.IterationEnded, in_outage: bool) -> ev.IterationEnded:
        """Why model calls failed is the gateway's to say, whatever the agent printed."""
        monitor = self._containers.monitor
        trouble = monitor.trouble
        if trouble is None:
            return end
        for_the_run = trouble.kind in (*FINAL, "overage") and not monitor.about_one_model(trouble)
        if end.ending == "finished" and not for_the_run:
            return end
        message = one_line(trouble.message, 500)
        if end.ending in ("failed", "timed_out") or (end.ending == "stopped" and in_outage):
            if trouble.kind in FINAL:
                end = replace(end, ending=FINAL[trouble.kind], message=message)
            elif trouble.kind in WAITS:
                end = replace(end, ending="refused", message=message)
            elif message not in end.message:
                end = replace(end, message=f"{end.message} ({message})")
        kind: str = trouble.kind
        if monitor.bad_address:
            kind = "bad_address"
        elif kind == "rejected_key" and trouble.status == 403:
            kind = "forbidden"
        return replace(end, trouble=kind, trouble_message=message, retry_at=monitor.retry_at)


def command_timeouts(limits: ev.Limits) -> tuple[float | None, float | None]:
    """The seconds that an agent's shell command gets by default, and at most. It may be running a check."""
    default = limits.verify_timeout or limits.iteration_timeout
    if not default:
        return None, None
    ceiling = limits.iteration_timeout or math.inf
    return min(default, ceiling), min(max(default, CLI_MAX_COMMAND_SECONDS), ceiling)


def _activity(event: AgentEvent) -> ev.Activity:
    match event:
        case Said():
            text = plain(event.text[: MAX_SAID + 1]).strip()
            return ev.Activity("said", text[:MAX_SAID] + "..." * (len(text) > MAX_SAID), event.subagent)
        case Used():
            return ev.Activity("tool", one_line(f"{event.tool} {event.summary}"), event.subagent)
        case Notice():
            return ev.Activity("notice", one_line(event.text))
        case Compacted():
            return ev.Activity("compacted", COMPACTED)
