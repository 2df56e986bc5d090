"""`python3 -m ralph_sandbox.gateway [SOCKET_DIR]`: obeys the commands on standard input until it ends."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from .dialer import Network
from .model.providers import choose_provider
from .protocol import (
    COMMANDS,
    SILENT,
    SOCKET_DIR,
    Alive,
    Close,
    Closed,
    Configure,
    CustomHeaders,
    Heartbeat,
    Open,
    Opened,
    Ready,
    Recorded,
    Report,
    decode,
    encode,
)
from .server import Server

LAST_REPORTS_SECONDS = 5  # after the heartbeat's deadline, for the reports of the calls that were cut


def emit(report: Report) -> None:
    try:
        sys.stdout.buffer.write(encode(report))
        sys.stdout.buffer.flush()
    except OSError:
        os._exit(1)  # what cannot be recorded must not go on


def read_commands(deliver: Callable[[bytes], object]) -> None:
    """Runs in a thread of its own, so that even a busy or blocked gateway dies with its controller."""
    try:
        # Not sys.stdin, whose lock would be held at the interpreter's exit.
        for line in os.fdopen(0, "rb"):
            deliver(line)
    finally:
        os._exit(0)


async def main(folder: Path) -> None:
    lines: asyncio.Queue[bytes] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def deliver(line: bytes) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(lines.put_nowait, line)

    threading.Thread(target=read_commands, args=(deliver,), daemon=True).start()
    configure = decode(await lines.get())
    if not isinstance(configure, Configure):
        raise ValueError("the first command must be Configure")
    server = Server(configure, choose_provider(configure), emit, Network())
    await server.listen(folder)
    emit(Ready(COMMANDS))
    timeout: float | None = None
    while True:
        try:
            line = await asyncio.wait_for(lines.get(), timeout)
        except TimeoutError:
            await server.close()
            os._exit(SILENT)
        match decode(line):
            case Heartbeat(timeout):
                emit(Alive())
            case Recorded(calls):
                server.receipts.acknowledge(calls)
            case CustomHeaders(headers):
                server.upstream.add_headers(headers)
            case Open() as command:
                await server.open(command)
                emit(Opened())
            case Close():
                await server.close()
                emit(Closed())
            case other:
                raise ValueError(f"{type(other).__name__} is not a command for a running gateway")
        if timeout:
            # Reports that nobody reads can block this loop, and then only the kernel can end the process.
            signal.setitimer(signal.ITIMER_REAL, timeout + LAST_REPORTS_SECONDS)


if __name__ == "__main__":
    try:
        asyncio.run(main(Path(sys.argv[1] if len(sys.argv) > 1 else SOCKET_DIR)))
    except (ValueError, OSError) as error:
        sys.exit(f"The gateway cannot go on: {error}")
