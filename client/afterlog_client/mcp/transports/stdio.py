"""Serves the one host that started this process."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from afterlog_client.mcp.catalogue import Ask
from afterlog_client.mcp.channel import Channel, Session
from afterlog_client.mcp.executor import Executor
from afterlog_client.mcp.messages import INITIALIZED, INVALID_REQUEST, LARGEST, VERSION, Message, Unacceptable
from afterlog_client.mcp.proxy import Proxy
from afterlog_client.mcp.tool_call import ToolCall
from afterlog_client.mcp.transports import standard_streams
from afterlog_client.mcp.transports.pipe import Line, Pipe
from afterlog_client.outcomes import Ending

GRACE = 10.0  # Seconds for open calls, once the host has closed its end. Most hosts send SIGTERM sooner.
LAST_SECONDS = 1.0  # For each part of the way out.


class Stdio:
    def __init__(self, proxy: Proxy, pipe: Pipe) -> None:
        self._proxy, self._line = proxy, Line(pipe)
        self._session = Session(proxy)
        self._channel = Channel(self._session)
        self._executor = Executor(proxy, self._connection)
        self._working: set[asyncio.Task[None]] = set()

    async def serve(self, stop: asyncio.Event) -> bool:
        """Says whether the host ended it, and not the server."""
        from_host, from_server = asyncio.create_task(self._from_host()), asyncio.create_task(self._from_server())
        stopped = asyncio.create_task(stop.wait())
        await asyncio.wait([from_host, from_server, stopped], return_when=asyncio.FIRST_COMPLETED)
        by_host, self._proxy.is_closing = not from_server.done(), True
        if from_host.done():
            await asyncio.wait([asyncio.create_task(self._finish()), stopped], return_when=asyncio.FIRST_COMPLETED)
        self._channel.give_up("The session ended before the server answered.")
        # A host kills a process that takes long, so the ledger hears first.
        await asyncio.wait([asyncio.create_task(self._tell_the_ledger())], timeout=3 * LAST_SECONDS)
        await self._line.pipe.close(0)
        await asyncio.wait([from_server, *self._working], timeout=LAST_SECONDS)
        await self._executor.stop(LAST_SECONDS)
        for task in (from_host, from_server):
            if task.done():
                task.result()
        return by_host

    async def _finish(self) -> None:
        if self._working:
            await asyncio.wait(self._working, timeout=GRACE)
        await self._executor.stop(GRACE)
        closing = asyncio.create_task(self._line.pipe.close(GRACE))
        while self._channel.has_calls and not closing.done():
            await asyncio.wait([closing], timeout=0.05)
        await self._tell_the_ledger()
        await closing

    async def _tell_the_ledger(self) -> None:
        if self._working:  # An intent that is on its way may be granted, or be given a lost result.
            await asyncio.wait(self._working, timeout=LAST_SECONDS)
        await self._session.close(LAST_SECONDS)
        await self._proxy.close(LAST_SECONDS)

    async def _from_host(self) -> None:
        async for raw in standard_streams.lines():
            try:
                if raw is None:
                    raise Unacceptable(INVALID_REQUEST, f"the message is over {LARGEST >> 20} MiB.")
                message = Message.from_host(raw)
            except Unacceptable as refusal:
                await _say(refusal.answer)
                continue
            if message.is_request:
                self._line.version = message.meta.get(VERSION)
            if call := self._channel.open(message, _say):
                self._beside(self._guard(call))
            else:
                await self._send(message)
            # An older server gets `server/discover` too, and must then be left alone until `initialize` is over.
            if message.method == INITIALIZED or (message.is_stateless and message.method != "server/discover"):
                self._executor.start()

    async def _guard(self, call: ToolCall) -> None:
        if await self._channel.admit(call, self._line.ask):
            await self._send(call.request)

    async def _send(self, message: Message) -> None:
        try:
            await self._line.pipe.send(message)
        except ConnectionError as error:
            if message.is_request:
                await self._channel.relay(message.failed(Ending.REFUSED, str(error)), _say)

    async def _from_server(self) -> None:
        async for message in self._line.messages():
            await self._channel.relay(message, _say)

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[Ask]:
        """The host's own, since a server may keep what is to be undone in its session."""
        yield self._line.ask

    def _beside(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._working.add(task)
        task.add_done_callback(self._working.discard)


async def _say(message: Message) -> bool:
    return await standard_streams.write(message.line)
