"""Runs the user's set-up and verify commands. Each has a fresh sandbox, the run's network and no model."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.transcript import Entry
from ralph_sandbox.core.units import format_duration
from ralph_sandbox.engines.protocol import Mount
from ralph_sandbox.run.advice import advise
from ralph_sandbox.run.check_output import CheckOutput
from ralph_sandbox.run.containers import RunContainers
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.run.supervise import Halt, supervise
from ralph_sandbox.run.transcriber import Transcriber, transcript_name
from ralph_sandbox.sandbox.job import Job
from ralph_sandbox.sandbox.sandbox import Line

_JOB_NAMES: dict[ev.Stage, str] = {
    "setup": "setup",
    "baseline": "baseline",
    "iteration": "check",
    "clean": "clean-check",
}


@dataclass
class Checks:
    containers: RunContainers
    spec: RunSpec
    recorder: Recorder
    run_halt: Callable[[], Halt | None]
    rehearsal: bool = False  # for `check` and `shell`: every line is shown, and no artifact is kept

    def run(self, stage: ev.Stage) -> ev.Checked | None:
        """Runs a stage's commands. Returns the unrecorded verdict, or None if the run was stopped."""
        terms, dependencies = self.recorder.state.terms, self.containers.dependencies
        setup = (terms.setup,) if terms.setup and stage in ("setup", "clean") else ()
        began = time.monotonic()
        if stage == "setup":
            self.containers.workspace.begin_setup()
        elif stage != "clean":
            self.containers.workspace.begin_check()
        with self.containers.clean_checkout() if stage == "clean" else nullcontext() as clean:
            tree = clean or self.containers.workspace.mounts
            cached = bool(setup) and dependencies.copy_into(
                self.containers.cache_volume(clean), tree, self.run_halt
            )
            commands_began = time.monotonic()
            verdict = self._run_all(stage, setup if stage == "setup" else (*setup, *terms.verify), clean)
            if verdict and stage != "setup" and not self.rehearsal:
                name = verdict.commands[-1].transcript
                folder = self.containers.artifacts.copy(tree, name, commands_began, self.run_halt)
                verdict = replace(verdict, artifacts=folder)
        seconds = round(time.monotonic() - began, 2)
        if stage == "setup" and verdict and verdict.ok and not cached:
            dependencies.fill_from(self.containers.cache_volume(None), tree, self.run_halt)
        return verdict and replace(verdict, seconds=seconds, cached=cached)

    def _run_all(
        self, stage: ev.Stage, commands: Sequence[str], clean: Sequence[Mount] | None
    ) -> ev.Checked | None:
        """Runs the commands until one fails."""
        results: list[ev.CommandResult] = []
        for command in commands:
            began, name = time.monotonic(), transcript_name(self.recorder, _JOB_NAMES[stage])
            self.recorder.record(ev.CheckStarted(stage, command, name))
            with Transcriber(self.recorder, name, self.spec.secrets) as transcript:
                transcript.add(Entry("command", command))
                verdict = self._run_one(stage, command, clean, transcript)
            if verdict is None:
                return None
            seconds = round(time.monotonic() - began, 2)
            results.append(ev.CommandResult(command, verdict.ok, verdict.cause, seconds, name))
            if not verdict.ok:
                break
        assert verdict
        return replace(verdict, commands=tuple(results))

    def _run_one(
        self, stage: ev.Stage, command: str, clean: Sequence[Mount] | None, transcript: Transcriber
    ) -> ev.Checked | None:
        state = self.recorder.state
        timeout = state.terms.limits.verify_timeout
        output = CheckOutput(self.recorder.record, self.rehearsal, transcript.masked)
        began = time.monotonic()
        denials = {(host.host, host.port): host.denied for host in state.denied}

        def on_line(line: Line) -> None:
            output.add(line.text)
            transcript.add_line("output", line.text)

        def should_halt() -> Halt | None:
            transcript.flush()
            output.flush()
            if timeout and time.monotonic() - began >= timeout:
                return Halt("timed_out", f"timed out after {format_duration(timeout)}")
            return self.run_halt()

        with self.containers.sandbox(None, clean) as sandbox:
            # One stream keeps the order in which things were printed.
            sandbox.begin(Job(("/bin/bash", "-c", f"exec 2>&1\n{command}"), env={"CI": "1"}))
            if clean is None:
                self.containers.start_spare()
            end = supervise(sandbox, on_line, should_halt)
        output.flush()
        if isinstance(end, Halt) and end.ending == "stopped":
            return None
        if not isinstance(end, Halt) and end.code == 0:
            return ev.Checked(stage, True, command, output.end)
        cause = end.cause if isinstance(end, Halt) else end.cause or f"exit code {end.code}"
        failure = ev.Checked(stage, False, command, output.end, cause, first_error=output.first_error)
        denied = [host for host in state.denied if host.denied > denials.get((host.host, host.port), 0)]
        return replace(failure, advice=tuple(advise(self.spec, state.commit, failure, output.clues, denied)))
