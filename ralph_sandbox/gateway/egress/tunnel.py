"""Carries a CONNECT tunnel. Nothing is decrypted, and nothing is sent until the TLS name is checked.

On a port other than 443, a protocol that is not TLS, such as SSH, is carried unread.
"""

import asyncio
from collections.abc import Coroutine

from ..names import HTTPS_PORT, Target, as_address
from ..wire import SILENCE, Client, Peer, Remote
from .hello import HANDSHAKE, IncompleteError, server_name
from .rules import RefusedError, Verdict

HALF_CLOSED_SILENCE = 60  # seconds, once one side has finished
ACCESS_DENIED = bytes(
    [21, 3, 3, 0, 2, 2, 49]
)  # the fatal TLS alert, for a client whose CONNECT has been accepted


async def carry(client: Client, remote: Remote, target: Target) -> None:
    """Copies bytes both ways until both have ended. Raises RefusedError if the hello names another host."""
    idle_limit = SILENCE
    now = asyncio.get_running_loop().time

    async def pump(source: Peer, sink: Peer, data: bytes) -> None:
        nonlocal idle_limit
        while data := data or await source.read():
            await sink.write(data)
            data = b""
            _extend(silence, now() + idle_limit)
        idle_limit = HALF_CLOSED_SILENCE
        _extend(silence, now() + idle_limit)
        if sink.writer.can_write_eof():
            sink.writer.write_eof()

    async def upload() -> None:
        await pump(client, remote, await _checked_opening(client, target))

    async with asyncio.timeout(SILENCE) as silence:
        # Both at once: in SSH and its like, the server speaks first.
        await _both(upload(), pump(remote, client, remote.http.trailing_data[0]))


def _extend(timeout: asyncio.Timeout, deadline: float) -> None:
    # To the second only: a new timer for every chunk would cost throughput.
    if not timeout.expired() and abs(deadline - (timeout.when() or 0)) > 1:
        timeout.reschedule(deadline)


async def _both(*directions: Coroutine[None, None, None]) -> None:
    try:
        async with asyncio.TaskGroup() as group:
            for direction in directions:
                group.create_task(direction)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def _checked_opening(client: Client, target: Target) -> bytes:
    """Returns the client's first bytes, after checking that a TLS hello in them names the target."""
    data = client.http.trailing_data[0] or await client.read()
    return await checked_hello(client, target, data) if must_be_tls(target, data) else data


def must_be_tls(target: Target, opening: bytes) -> bool:
    # A rule that names another port may be for any protocol.
    return bool(opening) and (target.port == HTTPS_PORT or opening[0] == HANDSHAKE)


async def checked_hello(client: Client, target: Target, data: bytes) -> bytes:
    """Reads the rest of the TLS hello that `data` begins, and checks its name. Empty if the client leaves."""
    while True:
        try:
            name = server_name(data)
            break
        except ValueError as error:
            raise RefusedError(target, Verdict.MALFORMED, str(error)) from None
        except IncompleteError:
            if not (more := await client.read()):
                return b""
            data += more
    # A hello for an IP address has no server name.
    if name != target.host and not (name is None and as_address(target.host)):
        raise RefusedError(target, Verdict.NAME_MISMATCH, name or "no TLS server name")
    return data
