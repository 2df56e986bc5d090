"""Moves a run or a batch to a process of its own, which outlives the terminal and the caller.

A run's spec is sent through a pipe, so the key and the notification URLs are in no file or argument. The
child inherits the run's lock, so the run is never without a controller.
"""

import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import InfrastructureError, UsageError
from ralph_sandbox.core.state import State
from ralph_sandbox.launch.execute import execute, stop_signals
from ralph_sandbox.launch.prepare import PreparedRun

_BEGUN = b"begun"


def detach(prepared: PreparedRun) -> None:
    """Starts the run's controller in the background, and waits for its first entry in the journal."""
    run, descriptor = prepared.run, prepared.lock.fileno()
    if (mode := prepared.spec.task.mode) != "build":
        prepared.lock.close()
        raise UsageError(
            f"A `{mode}` run writes into your working tree, so it cannot be detached.",
            f"Type `ralph-sandbox resume {run.id}`.",
        )
    errors = run.path / "controller.err"
    with prepared.lock, errors.open("ab") as stderr:
        # -P and the directory keep a repo's files off the import path.
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            cwd=run.path,
            pass_fds=[descriptor],
            start_new_session=True,
        )
    assert child.stdin
    assert child.stdout
    with child.stdin:
        pickle.dump((run, prepared.spec, prepared.opening, descriptor), child.stdin)
    with child.stdout:
        answer = child.stdout.read(len(_BEGUN))
    threading.Thread(target=child.wait, name="reaper", daemon=True).start()
    if answer != _BEGUN:
        raise InfrastructureError("The run's controller did not start.", f"See {errors}.")


def detach_batch(arguments: list[str], log: Path) -> int:
    """Starts `ralph-sandbox batch` in the background, and returns its process id."""
    with log.open("ab") as output:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "ralph_sandbox", "batch", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ).pid


def _main() -> None:
    run, spec, opening, descriptor = pickle.load(sys.stdin.buffer)
    os.set_inheritable(descriptor, False)
    prepared = PreparedRun(run, spec, opening, os.fdopen(descriptor, "ab"))

    def answer(event: ev.Event, state: State) -> None:
        if isinstance(event, ev.Started | ev.Resumed):
            with suppress(BrokenPipeError):  # the caller has left already
                os.write(sys.stdout.fileno(), _BEGUN)

    with stop_signals() as interrupted:
        execute(prepared, [answer], lambda line: print(line, file=sys.stderr), interrupted)


if __name__ == "__main__":
    _main()
