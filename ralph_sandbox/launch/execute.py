"""Runs a prepared run to its end, in this process."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.decide import Stop
from ralph_sandbox.core.errors import RalphError
from ralph_sandbox.core.interaction import Progress
from ralph_sandbox.core.state import State
from ralph_sandbox.core.summary import Summary, summarise
from ralph_sandbox.core.text import one_line
from ralph_sandbox.engines.connect import open_engine
from ralph_sandbox.launch.prepare import PreparedRun
from ralph_sandbox.run.controller import Controller
from ralph_sandbox.run.controls import Controls
from ralph_sandbox.run.loop import Interviewer
from ralph_sandbox.run.recorder import Listener, Recorder
from ralph_sandbox.views.notify import Notifier
from ralph_sandbox.workspace.repo import Repo

NAMED_FILES = 50
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def execute(
    prepared: PreparedRun,
    listeners: Sequence[Listener],
    progress: Progress,
    interrupted: threading.Event,
    interviewer: Interviewer = lambda question: "",
) -> Summary:
    """Runs the loop, records the outcome, writes the report and notifies.

    `listeners` get every event and must not block, so a terminal or a pipe belongs behind a `LiveView`.
    """
    run, spec = prepared.run, prepared.spec
    notifier = Notifier(spec.config.settings.notify, progress)
    with prepared.lock, Recorder(run, prepared.opening, [*listeners, notifier.show]) as recorder:
        recorder.warn(*spec.all_warnings)
        controls = Controls(run, recorder, interrupted)
        stop = Controller(open_engine, run, spec, recorder, controls, interviewer).drive(prepared.engine)
        recorder.record(_ended(stop, spec.repo, recorder.state))
        failure = _write_report(prepared)
    if failure:
        progress(f"Warning: the report could not be written: {failure}")
    notifier.finish()
    return summarise(recorder.state, False, recorder.state.updated_at)


@contextmanager
def stop_signals() -> Iterator[threading.Event]:
    """Yields an event that SIGINT, SIGTERM and SIGHUP set, to stop cleanly. A second Ctrl-C raises."""
    interrupted = threading.Event()

    def on_signal(number: int, _: object) -> None:
        if interrupted.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        interrupted.set()

    # A signal that is ignored, as under nohup, stays ignored.
    wanted = [number for number in _STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, on_signal) for number in wanted}
    try:
        yield interrupted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _ended(stop: Stop, repo: Repo, state: State) -> ev.Ended:
    from ralph_sandbox.findings.attention import attention  # here, to keep 25 ms out of the start

    if state.seed is None:
        return ev.Ended(stop.outcome, stop.reason)
    try:
        changed = repo.entries(state.seed.base, state.commit)
    except RalphError:  # the repo is gone, but the ending must still be recorded
        changed = []
    names = tuple(one_line(entry.path) for entry in changed[:NAMED_FILES])
    return ev.Ended(stop.outcome, stop.reason, len(changed), names, tuple(attention(repo, state)))


def _write_report(prepared: PreparedRun) -> Exception | None:
    from ralph_sandbox.views.report.write import write_report  # here, to keep 60 ms out of the start

    try:
        write_report(prepared.run)
    except (RalphError, OSError) as error:
        return error
    return None
