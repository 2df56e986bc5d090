"""One agent turn: runs an agent on one prompt in a fresh sandbox, and reports how that ended.

This module knows nothing of tasks or completion, so it serves any prompt that a run gives to an agent.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from ralph_sandbox.agents.protocol import Agent, Turn, make_placeholder
from ralph_sandbox.core import events as ev
from ralph_sandbox.core.decide import WAITS
from ralph_sandbox.core.terms import Limits, Terms
from ralph_sandbox.core.text import one_line, plain, tail
from ralph_sandbox.core.transcript import TranscriptEntry
from ralph_sandbox.core.units import format_duration
from ralph_sandbox.engines.protocol import Mount
from ralph_sandbox.gateway.egress.rules import MODEL_API_HOST
from ralph_sandbox.run.containers import RunContainers
from ralph_sandbox.run.gateway_monitor import FINAL
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.run.supervise import Halt, supervise
from ralph_sandbox.run.transcriber import Transcriber
from ralph_sandbox.sandbox.sandbox import JobEnded, Line

GRACE_SECONDS = 5.0  # for an agent that stays alive after its result
SHORT_WAIT_SECONDS = 10.0  # a `cancel` lets the turn finish, unless it waits for the model longer than this
MAX_ACTIVITY = 2000  # events of one turn in the journal
MAX_TEXT, KEPT_STDERR = 2000, 1000  # characters
CLI_MAX_COMMAND_SECONDS = 600.0  # the longest timeout that Claude Code itself lets the model ask for


@dataclass(frozen=True)
class TurnResult:
    ending: ev.Ending
    text: str  # the agent's final message, not yet sanitised, if it finished; otherwise the cause
    failure: str | None = None  # the kind of model failure that the gateway saw, if it matters
    failure_message: str = ""
    retry_at: float | None = None
    answer: object = None  # as in `AgentResult`


def make_turn(spec: RunSpec, agent: Agent, terms: Terms, prompt: str, system_note: str) -> Turn:
    """A turn's input, with the run's settings and a new placeholder for the key."""
    settings, policy = spec.config.settings, spec.config.policy
    command_timeout, max_command_timeout = command_timeouts(terms.limits)
    service, is_builder = spec.service_of(agent), agent == spec.agent
    return Turn(
        prompt=prompt,
        system_note=system_note,
        placeholder=make_placeholder(service.credential.kind),
        credential_kind=service.credential.kind,
        model=settings.model if is_builder else None,
        effort=settings.effort if is_builder else None,
        deny_rules=policy.claude_deny,
        server_tools=policy.server_tools,
        repo_hooks=settings.repo_hooks,
        repo_mcp=settings.repo_mcp,
        folder=terms.folder,
        command_timeout=command_timeout,
        max_command_timeout=max_command_timeout,
        own_claude=spec.own_claude,
        api=service.api,
        region=service.region,
        project=service.project,
        own_api=urlsplit(service.upstream).hostname == MODEL_API_HOST,
    )


def command_timeouts(limits: Limits) -> tuple[float | None, float | None]:
    """The default and the longest timeout of an agent's shell command, which may be running a check."""
    default = limits.verify_timeout or limits.iteration_timeout
    if not default:
        return None, None
    ceiling = limits.iteration_timeout or math.inf
    return min(default, ceiling), min(max(default, CLI_MAX_COMMAND_SECONDS), ceiling)


@dataclass
class AgentTurn:
    """Used once. `run_halt` is polled during the turn, and says whether the whole run must stop."""

    agent: Agent
    turn: Turn
    containers: RunContainers
    recorder: Recorder
    run_halt: Callable[[], Halt | None]
    transcript: Transcriber

    def __post_init__(self) -> None:
        self._monitor = self.containers.monitor
        self._parser = self.agent.parser()
        self._stderr = ""
        self._activity_count = 0
        self._has_printed = False

    def run(self, clean: Sequence[Mount] | None = None) -> TurnResult:
        """Runs the agent in the workspace, or on the mounts of a `clean` checkout."""
        job = self.agent.job(self.turn)
        job = replace(job, files={**job.files, **self.turn.files})
        placeholder = self.turn.placeholder if self.agent.brokered else None
        self.transcript.add(TranscriptEntry("system", self.turn.system_note))
        self.transcript.add(TranscriptEntry("prompt", self.turn.prompt))
        with self.containers.sandbox(placeholder, clean, self.turn.api) as sandbox:
            sandbox.begin(job)
            self._began = self._last_output = self._last_tick = time.monotonic()
            end = supervise(sandbox, self._on_line, self._should_halt)
            in_outage = self._monitor.in_outage
        return self._with_model_failure(self._result(end), in_outage)

    def _on_line(self, line: Line) -> None:
        self._last_output, self._has_printed = time.monotonic(), True
        if line.stream == "stderr":
            self._stderr = tail(f"{self._stderr}{line.text[-KEPT_STDERR:]}\n", KEPT_STDERR)
            self.transcript.add_line("stderr", line.text)
            return
        for entry in self._parser.feed(line.text):
            number = self.transcript.add(entry)
            if not (activity := entry.activity):
                continue
            self._activity_count += 1
            if self._activity_count < MAX_ACTIVITY:
                masked = self.transcript.masked(activity.text[: 2 * MAX_TEXT])
                self.recorder.record(_sanitised(replace(activity, text=masked, entry=number)))
            elif self._activity_count == MAX_ACTIVITY:
                notice = "The rest of this iteration's activity is in its transcript only."
                self.recorder.record(ev.Activity("notice", notice))

    def _should_halt(self) -> Halt | None:
        self.transcript.flush()
        now, limits = time.monotonic(), self.recorder.state.terms.limits
        if self._has_printed and not self._parser.concluded:
            self.containers.start_spare_if_idle(now - self._last_output)
        if self._monitor.holding:  # time spent waiting for the model does not count against the agent
            self._began += now - self._last_tick
            self._last_output = now
        self._last_tick = now
        idle = now - max(self._last_output, self._monitor.last_reply_at)
        if self._parser.in_command:  # the agent ends a command at its timeout, so idleness starts only then
            idle -= self.turn.max_command_timeout or CLI_MAX_COMMAND_SECONDS
        if self._parser.concluded:
            if now - self._last_output >= GRACE_SECONDS:
                return Halt("finished", "")
        elif halt := self._model_halt():
            return halt
        if limits.iteration_timeout and now - self._began >= limits.iteration_timeout:
            return Halt("timed_out", f"it ran for {format_duration(limits.iteration_timeout)}, its limit")
        if limits.idle_timeout and idle >= limits.idle_timeout:
            return Halt("timed_out", f"the agent was idle for {format_duration(limits.idle_timeout)}")
        return self.run_halt()

    def _model_halt(self) -> Halt | None:
        """Ends the turn if the model will not answer, or if a held call is not worth waiting for."""
        monitor, state = self._monitor, self.recorder.state
        failure, retry_at = monitor.failure, monitor.retry_at
        if failure and (monitor.blocks_all_calls(failure) or monitor.bad_address):
            return Halt(FINAL.get(failure.kind, "refused"), failure.message)
        if state.request == "cancel" and monitor.holding and monitor.hold_length > SHORT_WAIT_SECONDS:
            return Halt("stopped", "the run was cancelled during a wait for the model")
        if monitor.in_outage and retry_at and state.out_of_time(retry_at):
            return Halt("stopped", "the wait for the model would outlast the run's time")
        return None

    def _result(self, end: JobEnded | Halt) -> TurnResult:
        if isinstance(end, Halt) and not self._parser.concluded:
            return TurnResult(end.ending, one_line(end.cause, MAX_TEXT))
        if isinstance(end, JobEnded) and end.cause:
            return TurnResult("failed", one_line(f"{end.cause}. {self._stderr}", MAX_TEXT))
        result = self._parser.finish(end.code if isinstance(end, JobEnded) else 0)
        if not result.ok:
            return TurnResult("failed", one_line(f"{result.text} {self._stderr}", MAX_TEXT))
        return TurnResult("finished", result.text, answer=result.answer)

    def _with_model_failure(self, result: TurnResult, in_outage: bool) -> TurnResult:
        """Adds why model calls failed. That comes from the gateway, since the agent can print anything."""
        monitor = self._monitor
        failure = monitor.failure
        if failure is None:
            return result
        affects_run = failure.kind in (*FINAL, "overage") and not monitor.about_one_model(failure)
        if result.ending == "finished" and not affects_run:
            return result
        message = one_line(failure.message, 500)
        if result.ending == "failed" and monitor.no_such_model(failure):
            return TurnResult("refused", message, "unknown_model", message)
        if result.ending in ("failed", "timed_out") or (result.ending == "stopped" and in_outage):
            if failure.kind in FINAL:
                result = TurnResult(FINAL[failure.kind], message)
            elif failure.kind in WAITS:
                result = TurnResult("refused", message)
            elif message not in result.text:
                result = replace(result, text=f"{result.text} ({message})")
        kind: str = failure.kind
        if monitor.bad_address:
            kind = "bad_address"
        elif kind == "rejected_key" and failure.status == 403:
            kind = "forbidden"
        return replace(result, failure=kind, failure_message=message, retry_at=monitor.retry_at)


def _sanitised(activity: ev.Activity) -> ev.Activity:
    if activity.kind != "said":
        return replace(activity, text=one_line(activity.text))
    text = plain(activity.text[: MAX_TEXT + 1]).strip()
    return replace(activity, text=text[:MAX_TEXT] + "..." * (len(text) > MAX_TEXT))
