"""Runs a prepared run to its end, in this process."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from ralph_sandbox.core.interaction import Interviewer, Progress
from ralph_sandbox.core.state import State
from ralph_sandbox.core.summary import Summary
from ralph_sandbox.engines.connect import open_engine
from ralph_sandbox.engines.protocol import Engine
from ralph_sandbox.launch.ending import ended, store_report
from ralph_sandbox.launch.prepare import PreparedRun
from ralph_sandbox.run.controller import Controller
from ralph_sandbox.run.controls import Controls
from ralph_sandbox.run.pool import ALONE, Pool
from ralph_sandbox.run.recorder import Listener, Recorder
from ralph_sandbox.views.account import account_of
from ralph_sandbox.views.notify import Notifier

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def execute(
    prepared: PreparedRun,
    listeners: Sequence[Listener],
    progress: Progress,
    interrupted: threading.Event,
    interviewer: Interviewer = lambda question: "",
    pool: Pool = ALONE,
) -> Summary:
    """Runs the loop, records the outcome, writes the report and notifies.

    `listeners` get every event and must not block, so a terminal or a pipe belongs behind a `LiveView`.
    """
    run, spec = prepared.run, prepared.spec
    notifier = Notifier(spec.config.settings.notify, progress)
    with prepared.lock, Recorder(run, prepared.opening, [*listeners, notifier.show]) as recorder:
        recorder.warn(*spec.all_warnings)
        controls = Controls(run, recorder, interrupted)

        def connect() -> Engine:
            engine = open_engine(spec.config.settings.cluster, recorder.warn)
            engine.use_helper_image(prepared.opening.terms.images["gateway"])
            return engine

        controller_class = _controller_class(recorder.state)
        controller = controller_class(connect, run, spec, recorder, controls, interviewer, pool)
        stop = controller.drive(prepared.engine)
        end = ended(stop, spec.repo, recorder.state)
        if spec.config.settings.pr:  # first, so that the summary and the notification can name the result
            from ralph_sandbox.launch.publish import publish_unattended

            for event in publish_unattended(spec, recorder.state, replace(end, at=recorder.now())):
                recorder.record(event)
        recorder.record(end)
        warning = store_report(run)
    if warning:
        progress(warning)
    notifier.finish()
    return account_of(recorder.state, False, recorder.state.updated_at, run.waiting()).summary


def _controller_class(state: State) -> type[Controller]:
    if not state.has_lanes:
        return Controller
    from ralph_sandbox.run.lanes.parallel_controller import ParallelController  # most runs need none of it

    return ParallelController


@contextmanager
def stop_signals() -> Iterator[threading.Event]:
    """Yields an event that SIGINT, SIGTERM and SIGHUP set, to stop cleanly.

    A second Ctrl-C raises, and leaves the checkpoint and the cleaning up to `resume`.
    """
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
