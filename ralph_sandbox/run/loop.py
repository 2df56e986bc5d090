"""The loop: ask `decide` what comes next, do that, record it, and ask again."""

from concurrent.futures import wait
from dataclasses import dataclass

from ralph_sandbox.core import decide as action
from ralph_sandbox.core import events as ev
from ralph_sandbox.core.claims import says_done
from ralph_sandbox.core.decide import Stop, UseLanes, decide
from ralph_sandbox.core.feedback import feedback
from ralph_sandbox.core.interaction import Interviewer
from ralph_sandbox.core.text import first_names
from ralph_sandbox.run.cancellable import in_background
from ralph_sandbox.run.checkpoints import Checkpoints
from ralph_sandbox.run.containers import RunContainers
from ralph_sandbox.run.controls import Controls
from ralph_sandbox.run.iteration import run_iteration
from ralph_sandbox.run.pool import ALONE, Pool
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.run.subjects import task_subject
from ralph_sandbox.run.supervise import TICK, Halt
from ralph_sandbox.run.transcriber import transcript_name
from ralph_sandbox.workspace.snapshot import snapshot_versions
from ralph_sandbox.workspace.workspace import Seed


@dataclass
class Loop:
    containers: RunContainers
    spec: RunSpec
    recorder: Recorder
    controls: Controls
    interviewer: Interviewer
    pool: Pool = ALONE

    def __post_init__(self) -> None:
        self._state = self.recorder.state
        self._checkpoints = Checkpoints(self.containers.workspace, self.spec, self.recorder)

    def run(self) -> Stop | UseLanes:
        if self._state.seed:
            self.recover()
        else:
            self._seed()
        self._checkpoints.task_list.read()
        self.containers.watchdog.start()
        while True:
            self._checkpoints.keep_branch()
            self.controls.poll()
            step = decide(self._state, self.recorder.now())
            if isinstance(step, action.Iterate | action.Review):
                step = self.pool.admit(step, self.recorder) or step
            if isinstance(step, Stop) and step.outcome in ("completed", "cancelled"):
                return step
            if alarm := self._disk_alarm():
                return Stop("failed", alarm)
            if isinstance(step, Stop | UseLanes):
                return step
            self._perform(step)

    def _seed(self) -> None:
        """Fills the workspace, and makes the run's branch."""
        start = self.spec.start
        seed = self.containers.workspace.seed(start.commit if start else None)
        origin = (start.origin_base, start.origin_head) if start else (None, None)
        uncommitted = first_names(sorted(snapshot_versions(self.spec.repo, seed.base, seed.head)))
        self.recorder.record(
            ev.Seeded(seed.base, seed.head, seed.branch, *origin, uncommitted, self._user_branch())
        )
        self.recorder.warn(*seed.warnings)

    def _user_branch(self) -> str:
        current = self.spec.repo.git.optional("symbolic-ref", "-q", "--short", "HEAD")
        return self.spec.config.settings.from_ or current or ""

    def recover(self) -> None:
        """Checkpoints what the last controller left on the volume, with what the user has committed since."""
        state, last, seeded = self._state, self._state.last, self._state.seed
        assert seeded
        if last and last.end is None:
            self.recorder.record(ev.IterationEnded("cut", "its files are being recovered"))
        seed = Seed(seeded.base, seeded.head, seeded.branch)
        found = self.containers.workspace.reopen(seed, state.branch or seeded.branch, state.commit)
        self.recorder.warn(*found.warnings)
        if last and last.commit is None:
            self._checkpoints.save("iteration", f"Iteration {last.number}, recovered", found.user_commit)
        else:
            self._checkpoints.save("resume", "Work found on resuming", found.user_commit)

    def _perform(self, step: action.Action) -> None:
        match step:
            case action.Iterate():
                self._iterate(step)
            case action.Check():
                self._check(step.stage)
            case action.Reopen():
                self.recorder.record(ev.Reopened(step.tasks, step.reason))
                self._checkpoints.reopen(step.tasks)
            case action.Review():
                self._review(step.tasks)
            case action.Wait():
                self.recorder.record(ev.Waiting(step.until, step.reason))
                if self.controls.sleep(step.until):
                    self.recorder.record(ev.Continued())
            case action.Pause():
                self.recorder.record(ev.Paused())
                self.controls.hold()
                self.recorder.record(ev.Continued())
            case action.Park():
                self.recorder.record(ev.Parked(step.task, step.reason))
                self._checkpoints.task_list.read()
            case action.Ask():
                self._ask(step.question)

    def _ask(self, question: str) -> None:
        answer = in_background(lambda: self.interviewer(question))
        while not wait([answer], TICK).done:
            self.controls.poll()
            if self._state.request in ("cancel", "cancel_now") or self._state.out_of_time(
                self.recorder.now()
            ):
                return
        self.recorder.record(ev.Answered(question, answer.result()))

    def _iterate(self, step: action.Iterate) -> None:
        transcript = transcript_name(self.recorder, f"iteration-{step.number}")
        started = ev.IterationStarted(step.number, step.task, feedback(self._state), transcript)
        self.recorder.record(started)
        end = run_iteration(self.spec, started, self.containers, self.recorder, self._halt_or_time_up)
        self.recorder.record(end)
        name = f"Iteration {step.number}"
        subject = task_subject(f"{name}:", self._state, [step.task]) if step.task else name
        self._checkpoints.save("iteration", subject)

    def _check(self, stage: ev.Stage) -> None:
        from ralph_sandbox.run.checks import Checks  # here, to keep 10 ms out of the start

        # Completion is judged before limits, so the checks of a claim may outlast the run's time.
        halt = self._halt if says_done(self._state) else self._halt_or_time_up
        checks = Checks(self.containers, self.spec, self.recorder, halt)
        if stage == "clean":
            checks.judge_claim()
            return
        verdict = checks.run(stage)
        if stage == "setup":
            self._checkpoints.save("setup", "Run the set-up command")
        else:
            self.containers.workspace.discard()
        if verdict:
            self.recorder.record(verdict)

    def _review(self, tasks: tuple[str, ...]) -> None:
        from ralph_sandbox.run.review import run_review  # here, since most runs have no reviewer

        run_review(tasks, self.spec, self.containers, self.recorder, self._halt_or_time_up)

    def _halt(self) -> Halt | None:
        """Says why the running job must stop, if it must. It is polled while the job runs."""
        self.containers.require_gateway()
        self.controls.poll()
        self.containers.update_caps()
        if self.controls.cancelled_now:
            return Halt("stopped", "the run was cancelled")
        return Halt("stopped", "the disk limit was reached") if self._disk_alarm() else None

    def _disk_alarm(self) -> str | None:
        return self.containers.watchdog.alarm or self.recorder.alarm

    def _halt_or_time_up(self) -> Halt | None:
        return (
            Halt("stopped", "the run's time is up")
            if self._state.out_of_time(self.recorder.now())
            else self._halt()
        )
