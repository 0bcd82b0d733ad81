"""The client's side of Streamable HTTP, for messages that have no headers of their own."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass

from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER

from afterlog_client.mcp.catalogue import Catalogue
from afterlog_client.mcp.messages import CANCELLED, INITIALIZED, LISTEN, Id, Message, as_id
from afterlog_client.mcp.transports.exchange import EVENTS, NOTHING, SESSION, Event, Server, headers_of
from afterlog_client.outcomes import Ending

_CLOSE_SECONDS = 1.0
_RENEWAL = "afterlog-renewal"


@dataclass
class _Place:
    """In a stream."""

    event: str = ""
    pause_ms: int = 1_000


class HttpPipe:
    def __init__(self, server: Server, catalogue: Catalogue) -> None:
        self.end = ""
        self._server, self._catalogue = server, catalogue
        self._session: dict[str, str] = {}
        self._received: asyncio.Queue[Message | None] = asyncio.Queue()
        self._open: dict[Id | None, tuple[Message, asyncio.Task[None]]] = {}
        self._listening: asyncio.Task[None] | None = None
        self._greeting, self._renewing = NOTHING, asyncio.Lock()

    async def send(self, message: Message) -> None:
        if self.end:
            raise ConnectionError(self.end)
        cancelled = self._open.get(as_id(message.params.get("requestId"))) if message.method == CANCELLED else None
        if cancelled and cancelled[0].is_stateless:  # Closing the reply is the only way to say it.
            cancelled[1].cancel()
        elif message.is_request and message.method != "initialize":
            self._open[message.id] = message, asyncio.create_task(self._post(message))
        else:  # What follows must not overtake it.
            await self._post(message)
        if message.method == INITIALIZED:
            if self._listening:
                self._listening.cancel()
            self._listening = asyncio.create_task(self._resume(NOTHING, _Place()))

    async def messages(self) -> AsyncIterator[Message]:
        while message := await self._received.get():
            yield message

    async def close(self, grace: float) -> None:
        if waiting := [task for request, task in self._open.values() if request.method != LISTEN]:
            await asyncio.wait(waiting, timeout=grace)
        if SESSION in self._session and not self.end:
            with suppress(TimeoutError):
                async with asyncio.timeout(_CLOSE_SECONDS), self._server.exchange("DELETE", self._session, NOTHING):
                    pass
        self.end = "the connection has been closed."
        for request, task in self._open.values():
            task.cancel()
            self._received.put_nowait(request.failed(Ending.CUT_OFF, self.end))
        self._open.clear()
        if self._listening:
            self._listening.cancel()
        self._received.put_nowait(None)

    async def _post(self, message: Message) -> None:
        try:
            if (ended := await self._try(message, may_renew=True)) is not None:  # So the server has not run it.
                await self._renew(ended)
                await self._try(message, may_renew=False)
        finally:
            if self._open.get(message.id, (None,))[0] is message:
                del self._open[message.id]

    async def _try(self, message: Message, *, may_renew: bool) -> str | None:
        """Gives the id of the session, if the server has forgotten that and the message is to be sent again."""
        session, place = {} if message.is_stateless or message.method == "initialize" else self._session, _Place()
        async with self._server.exchange("POST", session | headers_of(message, self._catalogue), message) as reply:
            if message.method == "initialize" and reply.status == 200:
                self._greeting = message
                self._session = {SESSION: reply.headers[SESSION]} if SESSION in reply.headers else {}
            if reply.status == 404 and SESSION in session and message.is_request and may_renew:
                return session[SESSION]
            if message.is_request and not reply.events:
                self._receive(message, reply.answer_to(message))
            is_cut = message.is_request and reply.events and not await self._read(message, reply.events, place)
        if is_cut:
            await asyncio.sleep(place.pause_ms / 1000)
            await self._resume(message, place)
        return None

    async def _renew(self, ended: str) -> None:
        """A client must then begin a new session, and a host on stdio does not know that there was one."""
        async with self._renewing:
            if self._session.get(SESSION) == ended:
                await self._try(Message.of(**self._greeting.body | {"id": _RENEWAL}), may_renew=False)
                await self.send(Message.of(method=INITIALIZED))

    async def _read(self, request: Message, events: AsyncIterator[Event], place: _Place) -> bool:
        """Says whether the request has its answer."""
        async for event in events:
            place.event, place.pause_ms = event.id or place.event, event.retry or place.pause_ms
            if event.name == "message" and event.message.raw:
                self._receive(request, event.message)
            if event.message.answers(request):
                return True
        return False

    async def _resume(self, request: Message, place: _Place) -> None:
        """A server may end a stream early, for its client to take it up again. With no request, this listens."""
        while True:
            headers = self._session | {"accept": EVENTS} | ({"last-event-id": place.event} if place.event else {})
            async with self._server.exchange("GET", headers, NOTHING) as reply:
                if not reply.events and request.is_request:
                    self._receive(request, request.failed(Ending.CUT_OFF, "the server's reply could not be resumed."))
                if not reply.events or await self._read(request, reply.events, place):
                    return
            await asyncio.sleep(place.pause_ms / 1000)

    def _receive(self, request: Message, message: Message) -> None:
        if request.method == "initialize" and "protocolVersion" in message.result:
            self._session[MCP_PROTOCOL_VERSION_HEADER] = str(message.result["protocolVersion"])
        if message.answers(request) and self._open.get(request.id, (None,))[0] is request:
            del self._open[request.id]
        if message.id != _RENEWAL:
            self._received.put_nowait(message)
