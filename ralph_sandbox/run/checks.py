"""Runs the user's set-up and verify commands. Each has a fresh sandbox, the run's network and no model."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.claims import says_done
from ralph_sandbox.core.suite import objection
from ralph_sandbox.core.transcript import TranscriptEntry
from ralph_sandbox.core.units import format_duration
from ralph_sandbox.engines.protocol import Mount
from ralph_sandbox.run.advice import advise, advise_on_tests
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
    "holdout": "hidden-check",
    "review": "review-setup",
}


@dataclass
class Checks:
    containers: RunContainers
    spec: RunSpec
    recorder: Recorder
    run_halt: Callable[[], Halt | None]
    rehearsal: bool = False  # for `check` and `shell`: every line is shown, and no artifact is kept

    def run(self, stage: ev.Stage, clean: Sequence[Mount] | None = None) -> ev.Checked | None:
        """Runs a stage's commands, in the workspace or on the mounts of a `clean` checkout.

        Returns the unrecorded verdict, or None if the run was stopped.
        """
        terms, containers, began = self.recorder.state.terms, self.containers, time.monotonic()
        tree = clean or containers.workspace.mounts
        if stage == "setup":
            containers.workspace.begin_setup()
        elif stage in ("baseline", "iteration"):
            containers.workspace.begin_check()
        setup = terms.setup if stage in ("setup", "clean", "review") else None
        cache = containers.cache_volume(clean)
        cached = bool(setup) and containers.dependencies.copy_into(cache, tree, self.run_halt)
        if stage == "holdout" and not containers.files.lay_over(tree, self.spec.holdout):
            return ev.Checked(stage, False, terms.holdout_verify[0], cause="its files could not be written")
        commands_began = time.monotonic()
        if stage == "holdout":
            verdict = self._verdict(self._run_all(stage, terms.holdout_verify, clean))
        else:
            verdict = self._set_up_and_verify(stage, setup, tree, clean)
        if verdict and stage not in ("setup", "review") and not self.rehearsal:
            name = verdict.commands[-1].transcript
            folder = containers.artifacts.copy(tree, name, commands_began, self.run_halt)
            verdict = replace(verdict, artifacts=folder)
        seconds = round(time.monotonic() - began, 2)
        if stage == "setup" and verdict and verdict.ok and not cached:
            containers.dependencies.fill_from(cache, tree, self.run_halt)
        return verdict and replace(verdict, seconds=seconds, cached=cached)

    def judge_claim(self) -> None:
        """Runs the checks on a clean checkout and, if they pass, the holdout's. Records each verdict."""
        has_holdout = self.recorder.state.terms.holdout_verify
        stages: list[ev.Stage] = ["clean", "holdout"] if has_holdout else ["clean"]
        with self.containers.clean_checkout() as clean:
            for stage in stages:
                if verdict := self.run(stage, clean):
                    self.recorder.record(verdict)
                if not (verdict and verdict.ok):
                    return

    def _set_up_and_verify(
        self, stage: ev.Stage, setup: str | None, tree: Sequence[Mount], clean: Sequence[Mount] | None
    ) -> ev.Checked | None:
        terms, reports = self.recorder.state.terms, self.containers.reports
        verdicts = []
        if setup:
            verdicts = self._run_all(stage, [setup], clean)
            if not (verdicts and verdicts[0].ok and stage == "clean"):
                return self._verdict(verdicts)
        if terms.junit:
            reports.remove_old(tree)  # after the set-up, which runs the agent's code too
        began = time.monotonic()
        checked = self._run_all(stage, terms.verify, clean)
        verdict = self._verdict(verdicts + checked if checked else [])
        if not (verdict and terms.junit):
            return verdict
        tests = reports.judge(stage, tree, verdict.commands[-1].transcript, began, self.run_halt)
        if tests.problem and self.run_halt():
            return None  # the reading was broken off
        if verdict.ok and (cause := objection(tests)):
            verdict = replace(verdict, ok=False, cause=cause)
        return replace(
            verdict,
            tests=tests,
            advice=(*advise_on_tests(self.recorder.run.users_id, verdict, tests), *verdict.advice),
        )

    def _run_all(
        self, stage: ev.Stage, commands: Sequence[str], clean: Sequence[Mount] | None
    ) -> list[ev.Checked]:
        """The verdict of each command that runs, with itself as its `commands`. Empty if the run stopped."""
        verdicts = []
        for command in commands:
            began, name = time.monotonic(), transcript_name(self.recorder, _JOB_NAMES[stage])
            self.recorder.record(ev.CheckStarted(stage, command, name))
            with Transcriber(self.recorder, name, self.spec.secrets) as transcript:
                transcript.add(TranscriptEntry("command", command))
                verdict = self._run_one(stage, command, clean, transcript)
            if verdict is None:
                return []
            result = ev.CommandResult(
                command, verdict.ok, verdict.cause, round(time.monotonic() - began, 2), name
            )
            verdicts.append(replace(verdict, commands=(result,)))
            if not (verdict.ok or self._goes_on_after(stage, command)):
                break
        return verdicts

    def _goes_on_after(self, stage: ev.Stage, failed: str) -> bool:
        """Whether later commands still run: for their reports, or to show that a task has not broken them."""
        state = self.recorder.state
        never_passed = state.listing.tasks is not None and failed not in state.evidence.passed_commands
        return stage in ("baseline", "iteration") and (bool(state.terms.junit) or never_passed)

    def _verdict(self, verdicts: list[ev.Checked]) -> ev.Checked | None:
        """A stage's verdict: that of the first newly failing command, the first failing one, or the last."""
        if not verdicts:
            return None
        passed_before = self.recorder.state.evidence.passed_commands
        failures = (verdict for verdict in verdicts if not verdict.ok)
        chosen = min(failures, key=lambda verdict: verdict.command not in passed_before, default=verdicts[-1])
        return replace(chosen, commands=tuple(verdict.commands[0] for verdict in verdicts))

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

        start = (
            self.containers.offline_sandbox(clean)
            if stage == "holdout"
            else self.containers.sandbox(None, clean)
        )
        with start as sandbox:
            # One stream keeps the order in which things were printed.
            sandbox.begin(Job(("/bin/bash", "-c", f"exec 2>&1\n{command}"), env={"CI": "1"}))
            # What follows the checks of a claim is the clean checkout, which has no use for a spare sandbox.
            if clean is None and not says_done(self.recorder.state):
                self.containers.start_spare()
            end = supervise(sandbox, on_line, should_halt)
        output.flush()
        if isinstance(end, Halt) and end.ending == "stopped":
            return None
        if not isinstance(end, Halt) and end.code == 0:
            return ev.Checked(stage, True, command, output.end)
        cause = end.cause if isinstance(end, Halt) else end.cause or f"exit code {end.code}"
        failure = ev.Checked(stage, False, command, output.end, cause, first_error=output.first_error)
        if stage == "holdout":  # the usual cures, such as allowing a host, do not apply here
            return failure
        denied = [host for host in state.denied if host.denied > denials.get((host.host, host.port), 0)]
        return replace(failure, advice=tuple(advise(self.spec, state.commit, failure, output.clues, denied)))
