"""Standard input, read so that this process exits when the controller dies or its heartbeats stop.

When process 1 exits, the kernel kills the rest. The controller's heartbeat is a space between two messages,
which JSON ignores.
"""

import io
import os
import select
import signal
from typing import Any, NoReturn

KILLED = 128 + signal.SIGKILL
SILENT = 128 + signal.SIGALRM
TIMEOUT = float(os.environ.pop("RALPH_HEARTBEAT_TIMEOUT", "0")) or None


class _Input(io.RawIOBase):
    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not select.select([0], [], [], TIMEOUT)[0]:
            os._exit(SILENT)
        return os.readv(0, [buffer]) or os._exit(KILLED)


INPUT = io.BufferedReader(_Input())


def discard_input() -> NoReturn:
    try:
        while True:
            INPUT.read1()
    finally:
        os._exit(KILLED)
