"""Waits for what another thread, process or container will do."""

import time

PATIENCE = 540  # seconds; only a hang comes near it
_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.02


def eventually(condition, what="a condition", patience=PATIENCE):
    """The first true value that `condition` gives."""
    deadline, pause = time.monotonic() + patience, _FIRST_PAUSE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
        pause = min(pause * 2, _LONGEST_PAUSE)
    return value
