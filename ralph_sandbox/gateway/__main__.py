"""`python3 -m ralph_sandbox.gateway [SOCKET_DIR]`: runs the commands on standard input until it ends."""

import asyncio
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from . import protocol
from .dialer import Network
from .server import Server

LAST_REPORTS_SECONDS = 5  # after the heartbeat's deadline, for the reports of the calls that were cut


def emit(report: protocol.Report) -> None:
    try:
        sys.stdout.buffer.write(protocol.encode(report))
        sys.stdout.buffer.flush()
    except OSError:
        os._exit(1)  # traffic and spending that cannot be recorded must stop


def read_commands(deliver: Callable[[bytes], object]) -> None:
    """Reads standard input, and exits at its end. It has its own thread, so a blocked gateway exits too."""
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
    configure = protocol.decode(await lines.get())
    if not isinstance(configure, protocol.Configure):
        raise ValueError("the first command must be Configure")
    server = Server(configure, emit, Network())
    await server.listen(folder)
    emit(protocol.Ready(protocol.COMMANDS))
    timeout: float | None = None
    while True:
        try:
            line = await asyncio.wait_for(lines.get(), timeout)
        except TimeoutError:
            await server.close()
            os._exit(protocol.SILENT)
        match protocol.decode(line):
            case protocol.Heartbeat(timeout):
                emit(protocol.Alive())
            case protocol.Recorded(calls):
                server.receipts.acknowledge(calls)
            case command if isinstance(command, protocol.ServiceCommand):
                server.services.obey(command)
            case protocol.Caps() as caps:
                server.budget.set_caps(caps)
            case protocol.SharedLimits(calls):
                server.budget.share(calls, time.monotonic())
            case protocol.Inspect() as command:
                server.inspect(command)
            case protocol.Certificate() as certificate:
                server.certificates.add(certificate)
            case protocol.Open() as command:
                await server.open(command)
                emit(protocol.Opened())
            case protocol.Close():
                await server.close()
                emit(protocol.Closed())
            case other:
                raise ValueError(f"{type(other).__name__} is not a command for a running gateway")
        if timeout:
            # Reports that nobody reads can block this loop, and then only the kernel can end the process.
            signal.setitimer(signal.ITIMER_REAL, timeout + LAST_REPORTS_SECONDS)


if __name__ == "__main__":
    try:
        asyncio.run(main(Path(sys.argv[1] if len(sys.argv) > 1 else protocol.SOCKET_DIR)))
    except (ValueError, OSError) as error:
        sys.exit(f"The gateway cannot go on: {error}")
