"""Calls a function in a process of its own, which goes on to the end even if the caller is killed."""

import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable

from ralph_sandbox.core.errors import RalphError


def call_detached(function: Callable[[], None], if_killed: RalphError) -> None:
    """Calls `function`, which must be picklable, waits for it and raises what it raised."""
    with tempfile.TemporaryFile() as job:
        pickle.dump(function, job)
        job.seek(0)
        # -P: the working directory may hold an agent's modules. Ctrl-C does not reach a new session.
        command = [sys.executable, "-P", "-m", "ralph_sandbox.workspace.detached"]
        with subprocess.Popen(command, stdin=job, stdout=subprocess.PIPE, start_new_session=True) as process:
            answer, _ = process.communicate()
    if process.returncode:
        raise if_killed
    if answer:
        kind, cause, next_step = pickle.loads(answer)
        error = kind.__new__(kind)  # subclasses take other arguments
        RalphError.__init__(error, cause, next_step)
        raise error


def _main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)  # not SIG_IGN, which its children would inherit
    try:
        pickle.load(sys.stdin.buffer)()
    except RalphError as error:
        pickle.dump((type(error), error.cause, error.next_step), sys.stdout.buffer)
    except OSError as error:
        pickle.dump((RalphError, f"{error}.", "Put that right, then run this again."), sys.stdout.buffer)


if __name__ == "__main__":
    _main()
