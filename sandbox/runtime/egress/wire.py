"""One side of a proxied connection: HTTP messages by h11, or the bytes of a tunnel."""

import asyncio
import contextlib
from typing import Any

import h11

_CHUNK = 256 << 10
_LONGEST_HEAD = 64 << 10
_LINGER_SECONDS = 2


class Peer:
    def __init__(self, streams: tuple[asyncio.StreamReader, asyncio.StreamWriter], role: Any) -> None:
        self._reader, self._writer = streams
        self.http = h11.Connection(role, max_incomplete_event_size=_LONGEST_HEAD)
        self.sent = 0
        self.received = 0

    async def read(self) -> bytes:
        data = await self._reader.read(_CHUNK)
        self.received += len(data)
        return data

    async def write(self, data: bytes) -> None:
        self._writer.write(data)
        self.sent += len(data)
        await self._writer.drain()  # which is what keeps memory constant

    async def receive(self) -> Any:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.read())
        return event

    async def send(self, event: h11.Event) -> None:
        await self.write(self.http.send(event) or b"")

    async def pass_body(self, other: "Peer") -> None:
        while isinstance(event := await self.receive(), h11.Data):
            await other.send(event)
        await other.send(h11.EndOfMessage())

    async def pass_tunnel(self, other: "Peer") -> None:
        await other.write(self.http.trailing_data[0])
        while data := await self.read():
            await other.write(data)
        other.end_writing()

    def end_writing(self) -> None:
        if self._writer.can_write_eof():
            self._writer.write_eof()

    async def linger(self) -> None:
        """Closing with unread input resets the connection, and the peer would lose the reply."""
        with contextlib.suppress(OSError):  # a timeout is one
            self.end_writing()
            async with asyncio.timeout(_LINGER_SECONDS):
                while await self.read():
                    pass

    async def flush(self) -> None:
        self._writer.transport.set_write_buffer_limits(0)
        await self._writer.drain()

    def close(self) -> None:
        self._writer.transport.abort()
