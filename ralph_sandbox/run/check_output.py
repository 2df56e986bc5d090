"""Follows the output of one set-up or check command, in bounded memory."""

import re
import time
from collections import deque
from collections.abc import Callable

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.text import plain, tail
from ralph_sandbox.run.advice import CLUE

# Test runners put their summary last. This much of it goes into the journal and the next prompt.
KEPT_OUTPUT = 6000
LINE_WIDTH = 400
ERROR_LINES = 6
MAX_CLUES = 50
# The journal gets this many lines as they come, and from then on the latest one every few seconds.
FIRST_LINES = 60
SECONDS_A_LINE = 2.0

# Not inside a longer name: packages and test files are often called error-something.
_ERROR = re.compile(
    r"(?<![\w/@.-])(?:(?i:error|fatal|exception|panic|panicked|failed|failure)|FAIL|ERR!|ERR_\w+"
    r"|[A-Z]\w*(?:Error|Exception))(?![\w/-]|\.\w)|^E {3,}[^\s\[]|^not ok "
    r"|: (?:command )?not found|No such file"
)
_NO_ERROR = re.compile(
    r"(?i)\bwarn|\bdeprecat|\b[0-9]+ failed\b|\b0 error|^\W*(?:ok\b|pass|✓|✔)|\.\.\. ok$|\bPASSED\b"
    r"|^\s*(?:except|raise|class|def|with|from|import) "  # source code in a traceback
)


class CheckOutput:
    """Keeps the end, the first error and the clues. With `whole`, for `check`, every line is shown too."""

    def __init__(
        self, show: Callable[[ev.CheckPrinted], None], whole: bool, mask: Callable[[str], str] = str
    ) -> None:
        self.clues: list[str] = []  # lines that may explain a failure
        self._show = show
        self._whole = whole
        self._mask = mask
        self._end = ""
        self._error: list[str] = []
        self._unshown: deque[str] = deque(maxlen=None if whole else FIRST_LINES)
        self._waiting = 0  # the lines since the last that was shown
        self._allowance = float(FIRST_LINES)
        self._flushed = time.monotonic()

    @property
    def end(self) -> str:
        return self._mask(plain(self._end))

    @property
    def first_error(self) -> str:
        return self._mask("\n".join(self._error).rstrip())

    def add(self, text: str) -> None:
        self._end = tail(f"{self._end}{text[-KEPT_OUTPUT:]}\n", KEPT_OUTPUT)
        # A progress bar draws its line again after each carriage return.
        line = plain(text.rstrip().rpartition("\r")[2][:KEPT_OUTPUT])
        self._unshown.append(line if self._whole else line[:LINE_WIDTH])
        self._waiting += 1
        line = line[:LINE_WIDTH]
        if len(self._error) < ERROR_LINES and (
            self._error or (_ERROR.search(line) and not _NO_ERROR.search(line))
        ):
            self._error.append(line)
        if len(self.clues) < MAX_CLUES and CLUE.search(line) and line not in self.clues:
            self.clues.append(line)

    def flush(self) -> None:
        """Shows the latest lines, as many as the rate limit allows."""
        now = time.monotonic()
        self._allowance = min(self._allowance + (now - self._flushed) / SECONDS_A_LINE, FIRST_LINES)
        self._flushed = now
        count = len(self._unshown) if self._whole else min(len(self._unshown), int(self._allowance))
        if count:
            text = self._mask("\n".join(list(self._unshown)[-count:]))
            self._show(ev.CheckPrinted(text, self._waiting - count))
            self._allowance -= count
            self._unshown.clear()
            self._waiting = 0
