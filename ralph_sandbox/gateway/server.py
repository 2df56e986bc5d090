"""Listens on the two sockets, and ties every connection to a turn. Between turns nothing is served."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from .dialer import Dialer, Network
from .egress.inspection import Inspection
from .egress.proxy import ProxySession, refuse
from .egress.rules import NetworkRules, RefusedError, Verdict
from .egress.tls import Certificates
from .model.broker import Broker
from .model.budget import Budget
from .model.receipts import Receipts
from .model.services import Services
from .protocol import MODEL_SOCKET, PROXY_SOCKET, Configure, Inspect, ModelFailure, Open
from .reports import NO_TARGET, Emit, Reporter
from .wire import BROKEN, CHUNK, SILENCE, Client

# Twice what the sandbox's relay opens, and within the usual 1,024 descriptors.
MAX_CONNECTIONS = {PROXY_SOCKET: 256, MODEL_SOCKET: 64}
MAX_TURNED_AWAY = 64  # this many more get a 503; any beyond them are closed with no answer


@dataclass
class _Turn:
    reporter: Reporter
    broker: Broker
    tasks: dict[str, set[asyncio.Task[None]]] = field(
        default_factory=lambda: {name: set() for name in MAX_CONNECTIONS}
    )


class Server:
    def __init__(self, configure: Configure, emit: Emit, network: Network) -> None:
        self.receipts = Receipts(emit)
        self._dialer = Dialer(network, configure.proxy, configure.no_proxy, configure.extra_ca)
        self._rules = NetworkRules(
            configure.allow,
            configure.deny,
            configure.private,
            configure.allow_public,
        )
        self._inspection = Inspection(Inspect())
        self.certificates = Certificates(emit)
        self.services = Services(configure, self._dialer, emit, self._rules.add_upstream)
        self.budget = Budget(configure, time.monotonic())
        self._turn: _Turn | None = None

    async def listen(self, folder: Path) -> list[asyncio.Server]:
        listeners = []
        for name in MAX_CONNECTIONS:
            accept = partial(self._accept, name)
            # This replaces the socket that an earlier gateway left.
            listeners.append(await asyncio.start_unix_server(accept, folder / name, limit=CHUNK, backlog=256))
            # A sandbox may run as any user, and only this run's sandboxes mount the folder.
            (folder / name).chmod(0o666)
        return listeners

    def inspect(self, command: Inspect) -> None:
        self._inspection = Inspection(command)

    async def open(self, command: Open) -> None:
        await self.close()
        reporter = Reporter(self.receipts.emit)
        self.budget.begin_turn(command.max_context)
        broker = Broker(self.services.in_use, self.budget, reporter, self.receipts, command.placeholder)
        self._turn = _Turn(reporter, broker)

    async def close(self) -> None:
        turn, self._turn = self._turn, None
        if turn:
            while tasks := [task for group in turn.tasks.values() for task in group]:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks, timeout=1)
            turn.reporter.finish()

    def _accept(self, name: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client, turn = Client(reader, writer), self._turn
        if turn is None or len(turn.tasks[name]) >= MAX_CONNECTIONS[name] + MAX_TURNED_AWAY:
            client.abort()
            return
        tasks = turn.tasks[name]
        task = asyncio.create_task(self._serve(turn, name, client, len(tasks) >= MAX_CONNECTIONS[name]))
        tasks.add(task)
        task.add_done_callback(tasks.discard)
        task.add_done_callback(lambda _: client.abort())

    async def _serve(self, turn: _Turn, name: str, client: Client, over_limit: bool) -> None:
        excess = f"more than {MAX_CONNECTIONS[name]} connections at once"
        with suppress(*BROKEN):
            if name == MODEL_SOCKET and over_limit:
                await turn.broker.refuse(client, ModelFailure("refused", f"There are {excess}.", 503))
            elif name == MODEL_SOCKET:
                await turn.broker.serve(client)
            elif over_limit:
                await refuse(client, turn.reporter, RefusedError(NO_TARGET, Verdict.OVERLOADED, excess))
            else:
                await ProxySession(
                    client, self._rules, self._inspection, self.certificates, self._dialer, turn.reporter
                ).serve()
        client.writer.close()
        with suppress(OSError):
            async with asyncio.timeout(SILENCE):
                await client.writer.wait_closed()
