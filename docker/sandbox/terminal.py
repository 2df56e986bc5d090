"""The init process of a `shell` sandbox: like entry.py, but its job's streams are relayed to the user.

ralph_sandbox/sandbox/terminal.py is the other end.
"""

import base64
import fcntl
import json
import os
import queue
import signal
import struct
import subprocess
import sys
import termios
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import entry
import lifeline
import limits
import services

PIECE = 64 * 1024

_sending = threading.Lock()


def main() -> NoReturn:
    order = entry.await_order()
    size = order["size"]
    if size:
        keyboard, stdin = os.openpty()
        resize(keyboard, size)
        ours, theirs = {"stdout": keyboard}, [stdin] * 3
    else:
        (stdin, keyboard), stdout, stderr = os.pipe(), os.pipe(), os.pipe()
        ours, theirs = {"stdout": stdout[0], "stderr": stderr[0]}, [stdin, stdout[1], stderr[1]]
    typed: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    start(listen, typed, keyboard)
    start(feed, typed, keyboard)
    start(watch_limits, order)
    relays = [start(relay, name, descriptor) for name, descriptor in ours.items()]
    code, cause = run(order, theirs)
    entry.kill_all_else()
    for descriptor in set(theirs):
        os.close(descriptor)
    for thread in relays:
        thread.join()
    cause = limits.reached(order) or cause
    send(code=code, cause=cause)
    os._exit(code)


def run(order: dict[str, Any], streams: list[int]) -> tuple[int, str]:
    """The job's exit code, and why it never began, if so."""
    try:
        job = subprocess.Popen(
            order["argv"],
            stdin=streams[0],
            stdout=streams[1],
            stderr=streams[2],
            env=entry.prepare(order),
            cwd=order["cwd"],
            start_new_session=True,
            # This makes it the job's controlling terminal, so that Ctrl-C and resizing become signals.
            preexec_fn=(lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) if order["size"] else None,
        )
    except services.NotReadyError as error:
        return entry.KILLED, str(error)
    except OSError as error:
        return entry.CANNOT_RUN, f"cannot run {order['argv'][0]}: {error.strerror}"
    return entry.wait_for(job), ""


def start(target: Callable[..., object], *args: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=args, daemon=True)
    thread.start()
    return thread


def listen(typed: "queue.SimpleQueue[bytes]", keyboard: int) -> NoReturn:
    """Never waits for the job, since the end of this input means that the controller has died."""
    try:
        for message in map(json.loads, lifeline.INPUT):
            if "size" in message:
                resize(keyboard, message["size"])
            else:
                typed.put(base64.b64decode(message["input"]))
    finally:
        os._exit(entry.KILLED)


def feed(typed: "queue.SimpleQueue[bytes]", keyboard: int) -> None:
    with suppress(OSError), os.fdopen(keyboard, "wb") as file:
        while data := typed.get():
            file.write(data)
            file.flush()
            send(took=len(data))


def relay(stream: str, descriptor: int) -> None:
    with suppress(OSError):  # a pseudo-terminal ends with an error
        while data := os.read(descriptor, PIECE):
            send(stream=stream, data=base64.b64encode(data).decode())


def resize(terminal: int, size: list[int]) -> None:
    columns, rows = size
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))


def watch_limits(order: dict[str, Any]) -> None:
    while not limits.reached(order):
        time.sleep(entry.WATCH_INTERVAL)
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)


def send(**message: object) -> None:
    with _sending:
        sys.stdout.write(json.dumps(message) + "\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
