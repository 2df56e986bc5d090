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
    entry.become_init()
    request = entry.await_request()
    size = request["size"]
    if size:
        job_input, stdin = os.openpty()
        resize(job_input, size)
        ours, theirs = {"stdout": job_input}, [stdin] * 3
    else:
        (stdin, job_input), stdout, stderr = os.pipe(), os.pipe(), os.pipe()
        ours, theirs = {"stdout": stdout[0], "stderr": stderr[0]}, [stdin, stdout[1], stderr[1]]
    pending: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    start(listen, pending, job_input)
    start(feed, pending, job_input)
    start(watch_limits, request)
    relays = [start(relay, name, descriptor) for name, descriptor in ours.items()]
    code, cause = run(request, theirs)
    entry.kill_other_processes()
    for descriptor in set(theirs):
        os.close(descriptor)
    for thread in relays:
        thread.join()
    cause = limits.reached(request) or cause
    send(code=code, cause=cause)
    os._exit(code)


def run(request: dict[str, Any], streams: list[int]) -> tuple[int, str]:
    """Runs the job. Returns its exit code, and the reason if it could not start."""
    try:
        job = subprocess.Popen(
            request["argv"],
            stdin=streams[0],
            stdout=streams[1],
            stderr=streams[2],
            env=entry.prepare(request),
            cwd=request["cwd"],
            start_new_session=True,
            # This makes it the job's controlling terminal, so that Ctrl-C and resizing become signals.
            preexec_fn=(lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) if request["size"] else None,
        )
    except services.NotReadyError as error:
        return lifeline.KILLED, str(error)
    except OSError as error:
        return entry.CANNOT_RUN, f"cannot run {request['argv'][0]}: {error.strerror}"
    return entry.wait_for(job.pid), ""


def start(target: Callable[..., object], *args: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=args, daemon=True)
    thread.start()
    return thread


def listen(pending: "queue.SimpleQueue[bytes]", job_input: int) -> NoReturn:
    """Reads the controller's messages. Never blocks on the job, so that a dead controller is seen at once."""
    try:
        for message in map(json.loads, lifeline.INPUT):
            if "size" in message:
                resize(job_input, message["size"])
            else:
                pending.put(base64.b64decode(message["input"]))
    finally:
        os._exit(lifeline.KILLED)


def feed(pending: "queue.SimpleQueue[bytes]", job_input: int) -> None:
    with suppress(OSError), os.fdopen(job_input, "wb") as file:
        while data := pending.get():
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


def watch_limits(request: dict[str, Any]) -> None:
    limits.wait_until_reached(request)
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)


def send(**message: object) -> None:
    with _sending:
        sys.stdout.write(json.dumps(message) + "\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
