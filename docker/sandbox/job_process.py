"""The process that becomes the job. It is forked from the entry script before the request arrives.

So it has no threads, and has never seen the marker. It also has Python and most of the standard library
loaded, so a Python script, such as an agent's launcher, runs in it at once. A new Python would add about
25 ms to every iteration. Until the job begins it is shielded as the entry script is, also from the services.
"""

import json
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

CANNOT_RUN = 127
SHIELDED_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGALRM)
# The controller's `isolated_python`. The entry script itself runs with the same isolation.
PYTHON_COMMAND = ["/usr/bin/python3", "-I", "-S", "-X", "utf8", "-c"]
DESCRIPTORS = 1024  # far more than a process 1 inherits; in a pod, one is its line to the hub


class JobProcess:
    def __init__(self) -> None:
        self._stdin = os.memfd_create("input")
        reading, self._writing = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            os.close(self._writing)
            os.dup2(self._stdin, 0)
            with os.fdopen(reading, "rb") as pipe:
                job = json.load(pipe)
            run(**job)
        os.close(reading)

    def begin(self, argv: list[str], env: dict[str, str], cwd: str, stdin: str) -> None:
        with os.fdopen(self._stdin, "wb") as file:
            file.write(stdin.encode(errors="surrogateescape"))
            file.seek(0)
        # If the process was killed while it waited, its exit code tells.
        with suppress(BrokenPipeError), os.fdopen(self._writing, "wb") as pipe:
            pipe.write(json.dumps({"argv": argv, "env": env, "cwd": cwd}).encode())


def run(argv: list[str], env: dict[str, str], cwd: str) -> NoReturn:
    os.closerange(3, DESCRIPTORS)
    os.setsid()
    for number in SHIELDED_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(env)
        if argv[: len(PYTHON_COMMAND)] != PYTHON_COMMAND:
            execute(argv)
    except (OSError, ValueError) as error:
        report_cannot_run(argv, error)
        sys.exit(CANNOT_RUN)
    source, *arguments = argv[len(PYTHON_COMMAND) :]
    sys.argv = ["-c", *arguments]
    exec(source, {"__name__": "__main__"})
    sys.exit()


def execute(argv: list[str]) -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)  # Python ignores them, which the job would inherit
    try:
        os.execvp(argv[0], argv)
    except OSError as error:  # its file name is only the last place on the path that was tried
        raise OSError(error.errno, error.strerror) from None


def report_cannot_run(argv: list[str], error: Exception) -> None:
    os.write(2, f"Cannot run {argv[0]}: {error}\n".encode(errors="replace"))
