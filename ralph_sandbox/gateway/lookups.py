"""Shares one DNS lookup among the connections that want the same name at about the same time.

Through a proxy, npm opens a connection for each package, and resolvers drop such bursts of queries. Only the
answer is shared: every connection still has its addresses vetted, and dials one of those.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

from .names import Address

LIFETIME = 30  # seconds: short enough to follow a CDN's rotation
MAX_NAMES = 1024


class Lookups:
    def __init__(
        self, resolve: Callable[[str], Awaitable[list[Address]]], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._resolve = resolve
        self._clock = clock
        self._answers: dict[str, tuple[float, asyncio.Future[list[Address]]]] = {}

    async def addresses(self, host: str) -> list[Address]:
        expires, answer = self._answers.get(host, (0.0, None))
        if answer is None or self._clock() >= expires or (answer.done() and answer.exception()):
            if len(self._answers) >= MAX_NAMES:
                self._answers.clear()
            answer = asyncio.ensure_future(self._resolve(host))
            # Retrieve any exception, or asyncio logs it when every waiting client has left.
            answer.add_done_callback(lambda done: done.cancelled() or done.exception())
            self._answers[host] = self._clock() + LIFETIME, answer
        # One client that hangs up must not cancel the lookup for the others.
        return list(await asyncio.shield(answer))
