"""A connection to a server as a stream of messages each way, on which the proxy can make requests of its own."""

import asyncio
import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

from afterlog_client.connection.outbox import new_id
from afterlog_client.connection.transport import Json
from afterlog_client.mcp import results
from afterlog_client.mcp.catalogue import Ask
from afterlog_client.mcp.messages import INITIALIZED, METHOD_NOT_FOUND, VERSION, Id, Message
from afterlog_client.outcomes import Ending

WITH_SESSIONS, STATELESS = "2025-11-25", "2026-07-28"
HANDSHAKE_SECONDS = 120.0  # The command may first have to download its server.
DISCOVERY_SECONDS = 10.0  # An older server need not answer.
_ours = (f"afterlog-{new_id()[:8]}-{number}" for number in itertools.count())


class Pipe(Protocol):
    end: str
    """Why it has ended."""

    async def send(self, message: Message) -> None:
        """Every request gets an answer, unless it is cancelled. If need be, that is a `failure`.

        Raises `ConnectionError` once the pipe has ended.
        """

    def messages(self) -> AsyncIterator[Message]: ...

    async def close(self, grace: float) -> None:
        """`messages` ends once the open requests have been answered, or after `grace` seconds."""


def own_request(method: str, params: Json, version: object) -> Message:
    """`version` is None within a session."""
    envelope = {"_meta": {VERSION: version, "io.modelcontextprotocol/clientCapabilities": {}}} if version else {}
    return Message.of(id=next(_ours), method=method, params=params | envelope)


class Line:
    def __init__(self, pipe: Pipe) -> None:
        self.pipe = pipe
        self.version: object = None
        """Of the revisions that have no sessions, the one in use."""
        self._asked: dict[Id | None, asyncio.Future[Message]] = {}

    async def ask(self, method: str, params: Json) -> Message:
        request = own_request(method, params, self.version)
        answer = self._asked[request.id] = asyncio.Future[Message]()
        try:
            await self.pipe.send(request)
        except ConnectionError as error:
            return request.failed(Ending.REFUSED, str(error))
        return await answer

    async def messages(self) -> AsyncIterator[Message]:
        """All but the answers to `ask`. Someone must be reading them."""
        async for message in self.pipe.messages():
            if not (message.is_answer and message.id in self._asked):
                yield message
            elif not (answer := self._asked.pop(message.id)).done():
                answer.set_result(message)
        for request, answer in self._asked.items():
            if not answer.done():
                answer.set_result(Message.of(id=request).failed(Ending.CUT_OFF, self.pipe.end))


@asynccontextmanager
async def connected(pipe: Pipe) -> AsyncIterator[Ask]:
    """With no host. Raises `ConnectionError`."""

    async def decline() -> None:
        async for message in line.messages():
            if message.is_request:
                no = Message.error(message.id, METHOD_NOT_FOUND, "No host is connected.")
                await pipe.send(Message.of(id=message.id, result={}) if message.method == "ping" else no)

    line = Line(pipe)
    reading = asyncio.create_task(decline())
    try:
        try:
            await asyncio.wait_for(_shake_hands(line), HANDSHAKE_SECONDS)
        except TimeoutError:
            raise ConnectionError(f"the server did not answer in {HANDSHAKE_SECONDS:g} s.") from None
        yield line.ask
    finally:
        await pipe.close(1)
        await reading


async def _shake_hands(line: Line) -> None:
    line.version = STATELESS
    discovery = asyncio.create_task(line.ask("server/discover", {}))
    await asyncio.wait([discovery], timeout=DISCOVERY_SECONDS)
    if discovery.done() and STATELESS in discovery.result().result.get("supportedVersions", ()):
        return
    line.version = None
    client = {"name": "afterlog-mcp", "version": "1"}
    answer = await line.ask("initialize", {"protocolVersion": WITH_SESSIONS, "capabilities": {}, "clientInfo": client})
    if answer.result:
        await line.pipe.send(Message.of(method=INITIALIZED))
    elif discovery.done() and discovery.result().result:  # It was only slow to start.
        line.version = STATELESS
    else:
        raise ConnectionError(results.words(answer).removeprefix("afterlog-mcp: "))
