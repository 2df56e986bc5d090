"""A copy of the entry script's process, which runs the job if that is a Python script, such as a launcher.

It has Python and its libraries loaded, where a new Python would add about 20 ms to every iteration. It is
forked before the request arrives, so it has no threads and has never seen the marker. Unlike in a new Python,
a script cannot read its own /proc/self/environ, and `__main__` in `sys.modules` is the entry script.
"""

import json
import os
import signal
import sys
from typing import Any, NoReturn

# The controller's `isolated_python`. The entry script itself runs with the same isolation.
PYTHON_COMMAND = ["/usr/bin/python3", "-I", "-S", "-X", "utf8", "-c"]
DESCRIPTORS = 1024  # far more than a process 1 inherits; in a pod, one is its line to the hub


class Standby:
    """Give it the job with `begin`, or end it with `dismiss`. `stdin` is the job's input either way."""

    def __init__(self) -> None:
        self.stdin = os.memfd_create("input")
        reading, self._writing = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            os.close(self._writing)
            os.dup2(self.stdin, 0)
            with os.fdopen(reading, "rb") as pipe:
                message = pipe.read()
            if message:
                run_script(**json.loads(message))
            os._exit(0)
        os.close(reading)

    def begin(self, argv: list[str], env: dict[str, str], cwd: str) -> None:
        # Tried here first, so that they raise what starting any other job would.
        os.chdir(cwd)
        if any("\0" in text for text in (*argv, *env, *env.values())):
            raise ValueError("embedded null byte")
        source, *arguments = argv[len(PYTHON_COMMAND) :]
        with os.fdopen(self._writing, "w") as pipe:
            json.dump({"source": source, "arguments": arguments, "env": env, "cwd": cwd}, pipe)

    def dismiss(self) -> None:
        os.close(self._writing)
        os.waitpid(self.pid, 0)


def can_run(request: dict[str, Any]) -> bool:
    """Not with services: they start first, and one that clears up with `pkill` could kill the standby."""
    return request["argv"][: len(PYTHON_COMMAND)] == PYTHON_COMMAND and not request["services"]


def run_script(source: str, arguments: list[str], env: dict[str, str], cwd: str) -> NoReturn:
    os.closerange(3, DESCRIPTORS)
    os.setsid()
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):  # one of the entry script's handlers
            signal.signal(number, signal.SIG_DFL)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["-c", *arguments]
    exec(source, {"__name__": "__main__"})
    sys.exit()
