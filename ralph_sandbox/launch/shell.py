"""Connects this process's standard streams to a command in a sandbox."""

import os
import signal
import termios
import threading
import tty
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace

from ralph_sandbox.engines.protocol import Output
from ralph_sandbox.launch.build_spec import Flags, on_a_copy
from ralph_sandbox.launch.resuming import stored_spec
from ralph_sandbox.launch.starts import at_work_of
from ralph_sandbox.launch.temporary import TemporaryRun
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.sandbox.job import Job
from ralph_sandbox.sandbox.sandbox import JobEnded
from ralph_sandbox.sandbox.terminal import Size, Terminal
from ralph_sandbox.store.run_dir import RunDir

STDIN, STDOUT, STDERR = 0, 1, 2
PIECE = 16 * 1024
BROKEN_PIPE = 128 + signal.SIGPIPE
_BASHRC = "PS1='[sandbox] \\w \\$ '\n"


def spec_on_work_of(run: RunDir, flags: Flags) -> RunSpec:
    """The run's own settings, on a copy of its branch."""
    state, live = run.state_and_liveness()
    spec = stored_spec(run, state, flags)
    spec.config.require_logins()
    warnings = []
    if live:
        warnings.append(f"Run {run.id} is still going. This is a copy of its latest checkpoint.")
    elif state.holds_work:
        warnings.append(f"Some files of run {run.id} are not on its branch, so they are not here either.")
    start = at_work_of(state) if state.seed else spec.start
    return replace(spec, config=on_a_copy(spec.config), start=start, warnings=tuple(warnings))


def connect(run: TemporaryRun, image: str, command: Sequence[str]) -> JobEnded:
    """Runs `command`, or else a shell. It gets a terminal if this process's input and output are one."""
    size = _size() if os.isatty(STDIN) and os.isatty(STDOUT) else None
    # One word is taken as a command line, as ssh would take it.
    argv = tuple(command) if command[1:] else ("/bin/bash", *(("-c", *command) if command else ()))
    # The image may not know the user's own kind of terminal, and nearly all of them speak this one.
    env = {"TERM": "dumb" if os.environ.get("TERM") == "dumb" else "xterm-256color"} if size else {}
    with run.containers.terminal(image) as terminal, _raw_input() if size else nullcontext():
        terminal.begin(Job(argv, env=env, files={".bashrc": _BASHRC}), size)
        threading.Thread(target=_send_input, args=(terminal,), name="keyboard", daemon=True).start()
        for piece in terminal.outputs():
            run.require_running()
            if isinstance(piece, JobEnded):
                return piece
            if size and (now := _size()) != size:
                terminal.resize(size := now)
            if piece and not _show(piece):
                break
    return JobEnded(BROKEN_PIPE)


def _size() -> Size:
    columns, rows = os.get_terminal_size(STDOUT)
    return columns or 80, rows or 24


@contextmanager
def _raw_input() -> Iterator[None]:
    """Every key, Ctrl-C included, then goes to the sandbox."""
    before = termios.tcgetattr(STDIN)
    tty.setraw(STDIN, termios.TCSADRAIN)  # the default would drop what was typed ahead
    try:
        yield
    finally:
        with suppress(termios.error):  # the terminal is gone
            termios.tcsetattr(STDIN, termios.TCSADRAIN, before)


def _send_input(terminal: Terminal) -> None:
    with suppress(OSError):
        while data := os.read(STDIN, PIECE):
            terminal.send_input(data)
    terminal.send_input(b"")


def _show(output: Output) -> bool:
    """False if nobody reads that stream any more."""
    try:
        with open(STDOUT if output.stream == "stdout" else STDERR, "wb", closefd=False) as stream:
            stream.write(output.data)
    except BrokenPipeError:
        return False
    return True
