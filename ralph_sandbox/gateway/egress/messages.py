"""Copies one HTTP request to a host, and its reply back. The proxy has decided by then that it may."""

import h11

from ..wire import Client, Header, Remote
from .masking import MaskedReply

_HOP_BY_HOP = (b"connection", b"keep-alive", b"expect", b"host", b"te", b"trailer", b"upgrade")


def end_to_end(message: h11.Request | h11.Response) -> list[Header]:
    """The message's headers, without those that concern only one connection."""
    return [pair for pair in message.headers.raw_items() if not _is_hop_by_hop(pair[0].lower())]


def _is_hop_by_hop(name: bytes) -> bool:
    return name in _HOP_BY_HOP or name.startswith(b"proxy-")


async def send_request(client: Client, remote: Remote, head: h11.Request, body: bytes | None) -> None:
    """Sends a request with `body`, or else with the client's own as it arrives."""
    if body is not None:
        await remote.send(head, h11.Data(body), h11.EndOfMessage())
        return
    await remote.send(head)
    async for data in client.body():
        await remote.send(h11.Data(data))
    await remote.send(h11.EndOfMessage())


async def send_reply(client: Client, remote: Remote, reply: h11.Response) -> None:
    """Sends all that has arrived in one write, since a package manager fetches many small files."""
    head = h11.Response(status_code=reply.status_code, reason=reply.reason, headers=end_to_end(reply))
    events: list[h11.Event] = [head]
    while not isinstance(events[-1], h11.EndOfMessage):
        event: object = remote.http.next_event()
        if event is h11.NEED_DATA:
            await client.send(*events)
            events, event = [], await remote.next_event()
        events.append(event if isinstance(event, h11.Data) else h11.EndOfMessage())
    await client.send(*events)


async def send_masked_reply(client: Client, remote: Remote, reply: MaskedReply) -> None:
    await client.send(reply.head)
    async for data in remote.body():
        for piece in reply.feed(data):
            await client.send(h11.Data(piece))
    await client.send(h11.Data(reply.finish()), h11.EndOfMessage())
