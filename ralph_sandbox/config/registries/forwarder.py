"""Runs in a sandbox, where it serves a mirror's loopback port by way of the gateway.

The mirror then has the same URL inside as on the host, so a lock file works in both places. This is sent as
text and run by the image's Python 3.10 or later, so it imports nothing of ours.

Arguments: the port, the gateway's name for the host's loopback, and the proxy's port.
"""

import asyncio
import sys
from contextlib import closing, suppress
from pathlib import Path

_CHUNK_BYTES = 256 * 1024


async def _serve(port: int, alias: str, proxy_port: int) -> None:
    async def carry(client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        with closing(to_client), suppress(OSError, asyncio.IncompleteReadError):
            if not (request := await client.read(_CHUNK_BYTES)):
                return  # only a probe of the port
            gateway, to_gateway = await asyncio.open_connection("127.0.0.1", proxy_port)
            with closing(to_gateway):
                to_gateway.write(f"CONNECT {alias}:{port} HTTP/1.1\r\nHost: {alias}:{port}\r\n\r\n".encode())
                answer = await gateway.readuntil(b"\r\n\r\n")
                if answer.startswith(b"HTTP/1.1 200"):
                    to_gateway.write(request)
                    await asyncio.gather(_copy(client, to_gateway), _copy(gateway, to_client))
                else:
                    to_client.write(answer)  # the refusal says why
                    await _copy(gateway, to_client)

    with suppress(OSError):  # a sandbox may have no IPv6
        await asyncio.start_server(carry, "::1", port)
    await (await asyncio.start_server(carry, "127.0.0.1", port)).serve_forever()


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await source.read(_CHUNK_BYTES):
            sink.write(data)
            await sink.drain()
    with suppress(OSError):
        sink.write_eof()


if __name__ == "__main__":
    with suppress(OSError):  # agents stop their own servers with `pkill python`
        Path("/proc/self/comm").write_text("ralph-mirror")
    asyncio.run(_serve(int(sys.argv[1]), sys.argv[2], int(sys.argv[3])))
