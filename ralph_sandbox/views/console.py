"""The live stream of a run, as lines. On a terminal they are coloured; elsewhere they carry the time."""

import errno
import os
import threading
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.state import State
from ralph_sandbox.core.text import plain
from ralph_sandbox.views.account import account_of
from ralph_sandbox.views.following import with_states
from ralph_sandbox.views.lanes import describe_any
from ralph_sandbox.views.overview import start_block, status_block
from ralph_sandbox.views.words import Tone, Words, clock_time

_COLOURS: dict[Tone, str] = {"heading": "1", "quiet": "2", "good": "32", "warning": "33", "bad": "31"}
_INDENT = "  "
_SCREENFUL = 1000  # characters
_printing = threading.Lock()  # a batch has a console for each job


class Console:
    def __init__(self, stream: TextIO, prefix: str = "") -> None:
        self._stream = stream
        self._prefix = prefix
        self._check_lines = ""
        self.abandoned = False  # true once its pipe or terminal has been closed
        self._terminal = stream.isatty()
        self._colour = self._terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"

    def show(self, event: ev.Event, state: State) -> None:
        """Print an event. `state` already includes it."""
        if isinstance(event, ev.Started | ev.Resumed):
            self.print(start_block(state, event if isinstance(event, ev.Resumed) else None))
        elif isinstance(event, ev.Ended):
            self.print_block(status_block(state, account_of(state, False, event.at)), gap=True)
        else:
            self.print(describe_any(self.without_repeats(event), state), event.at)

    def without_repeats(self, event: ev.Event) -> ev.Event:
        """Drop a failed check's output if all of it has just been printed. Call this for every event."""
        if event.lane:
            return event
        if isinstance(event, ev.CheckStarted):
            self._check_lines = ""
        elif isinstance(event, ev.CheckPrinted):
            self._check_lines = f"{self._check_lines}{event.text}\n"[-_SCREENFUL:]
        elif isinstance(event, ev.Checked) and event.output.split() == self._check_lines.split():
            return replace(event, output="", first_error="")
        return event

    def replay(self, events: Iterable[ev.Event], since: float = 0.0) -> None:
        """Shows a journal from its first event, or from the time `since`."""
        for event, state in with_states(events):
            if event.at >= since:
                self.show(event, state)

    def print_block(self, words: list[Words], gap: bool = False) -> None:
        """Print the first item as an unindented title, and the rest under it."""
        title, *rest = words
        self._write(["", self._line(title.text, title.tone)] if gap else [self._line(title.text, title.tone)])
        self.print(rest)

    def print(self, words: list[Words], at: float | None = None) -> None:
        stamp = f"{clock_time(at)} " if at and not self._terminal else ""
        lines = []
        for part in words:
            if part.tone == "heading" and at and self._terminal:
                lines.append("")
            # The agent's words are always indented, so they cannot pass for a heading or for the outcome.
            indent = "" if part.tone == "heading" else _INDENT
            lines += [stamp + self._line(indent + line, part.tone) for line in plain(part.text).split("\n")]
        self._write(lines)

    def _line(self, text: str, tone: Tone) -> str:
        line = self._prefix + plain(text).replace("\n", " ").rstrip()
        return f"\x1b[{_COLOURS[tone]}m{line}\x1b[0m" if self._colour and tone in _COLOURS else line

    def _write(self, lines: list[str]) -> None:
        if not lines:
            return
        encoding = self._stream.encoding or "utf-8"
        text = "".join(f"{line}\n" for line in lines).encode(encoding, "replace").decode(encoding)
        with _printing:
            try:
                self._stream.write(text)
                self._stream.flush()
            except OSError as error:  # a failed write must not stop the run before its checkpoint
                if error.errno in (errno.EPIPE, errno.EIO):
                    self._abandon()

    def _abandon(self) -> None:
        """Point the stream at /dev/null. Otherwise Python fails to flush it at exit, and exits with 120."""
        self.abandoned = True
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), self._stream.fileno())
