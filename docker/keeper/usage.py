"""Measures the workspace's disk use. `du` runs in the background, for a small share of the time."""

import shutil
import subprocess
import threading
import time

from git import HISTORY, TREE

REST = 20  # the pause between walks, as a multiple of the last walk's duration
WAIT_SECONDS = 0.05  # for a walk to end: enough for a small tree's figure to be fresh


class DiskMeter:
    def __init__(self) -> None:
        self._used = 0
        self._due = 0.0

    def read(self) -> dict[str, int]:
        if time.monotonic() >= self._due:
            self._due = float("inf")
            walk = threading.Thread(target=self._walk, daemon=True)
            walk.start()
            walk.join(WAIT_SECONDS)
        return {"used": self._used, "free": min(shutil.disk_usage(path).free for path in (TREE, HISTORY))}

    def _walk(self) -> None:
        began = time.monotonic()
        try:
            command = ["du", "-skc", str(TREE), str(HISTORY)]
            done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            self._used = int(done.stdout.split()[-2]) * 1024
        finally:
            self._due = time.monotonic() + (time.monotonic() - began) * REST
