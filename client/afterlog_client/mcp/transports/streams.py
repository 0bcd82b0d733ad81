"""Sorts the messages of one stdio server into the streams of the HTTP requests that it is serving."""

import asyncio
import itertools
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from afterlog_client.connection.transport import Json
from afterlog_client.mcp.messages import CANCELLED, LISTEN, PROGRESS, Id, Message, as_id, as_object
from afterlog_client.mcp.transports.child import Child
from afterlog_client.mcp.transports.exchange import NOTHING, Event
from afterlog_client.outcomes import Ending

_BACKLOG = 1_000  # Messages of a stream that are kept for a host that is slow, or away.
_RESUMABLE = 16  # Of a session's streams, the latest.
_SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
_numbers = itertools.count(1)


class Stream:
    def __init__(self, request: Message) -> None:
        self.request, self.number = request, next(_numbers)
        self.taken = 0
        """How many of its messages have been read."""
        self._messages: deque[Message] = deque(maxlen=_BACKLOG)
        self._count = 0
        self._is_over = False
        self._news = asyncio.Event()

    def add(self, message: Message) -> None:
        self._messages.append(message)
        self._count += 1
        self._wake(is_over=message.is_answer)

    def end(self) -> None:
        self._wake(is_over=True)

    async def first(self) -> Message:
        while not (self._messages or self._is_over):
            await self._news.wait()
        return self._messages[0] if self._messages else NOTHING

    async def events(self, after: int = 0, *, has_ids: bool = True) -> AsyncIterator[Event]:
        if has_ids:  # So that a host can resume it before its first message.
            yield Event(NOTHING, f"{self.number}-{after}")
        while after < self._count or not self._is_over:
            if after >= self._count:
                await self._news.wait()
                continue
            self.taken = after = max(after, self._count - len(self._messages)) + 1
            yield Event(self._messages[after - self._count - 1], f"{self.number}-{after}" if has_ids else "")

    def _wake(self, *, is_over: bool) -> None:
        self._is_over = is_over
        self._news.set()
        self._news = asyncio.Event()


class Streams:
    """Where hosts share the server, the ids of their requests are replaced."""

    def __init__(self, child: Child, *, is_shared: bool) -> None:
        self.child = child
        self.open: dict[Id | None, Stream] = {}
        self._unasked = Stream(NOTHING)
        self._latest: deque[Stream] = deque(maxlen=_RESUMABLE)
        self._is_shared = is_shared
        self._sorting = asyncio.create_task(self._sort())

    @asynccontextmanager
    async def request(self, request: Message) -> AsyncIterator[Stream]:
        stream = Stream(request)
        sent = _renamed(request, stream.number) if self._is_shared else request
        self.open[sent.id] = stream
        if not self._is_shared:
            self._latest.append(stream)
        try:
            try:
                await self.child.send(sent)
            except ConnectionError as error:
                self.open.pop(sent.id).add(request.failed(Ending.REFUSED, str(error)))
            yield stream
        finally:
            if self._is_shared and sent.id in self.open:  # With no session, to close the reply is to cancel.
                with suppress(ConnectionError):
                    await self.tell(Message.of(method=CANCELLED, params={"requestId": sent.id}))

    async def tell(self, message: Message) -> None:
        """A notification, or an answer."""
        if message.method == CANCELLED and (stream := self.open.pop(as_id(message.params.get("requestId")), None)):
            stream.end()
        await self.child.send(message)

    def listen(self, last_event: str) -> AsyncIterator[Event] | None:
        """What follows that event, or with none, what belongs to no request. None if the event is forgotten."""
        if not last_event:
            return self._unasked.events(self._unasked.taken)
        number, _, after = last_event.partition("-")
        kept = (self._unasked, *self._latest, *self.open.values())
        return next((one.events(int(after)) for one in kept if str(one.number) == number and after.isdecimal()), None)

    async def _sort(self) -> None:
        async for message in self.child.messages():
            if message.body and (stream := self._stream_of(message)):
                stream.add(_restored(message, stream.request) if self._is_shared else message)
        for stream in (self._unasked, *self.open.values()):
            stream.end()

    def _stream_of(self, message: Message) -> Stream | None:
        if message.is_answer:
            return self.open.pop(message.id, None)
        if not self._is_shared:
            token = message.progress_token if message.method == PROGRESS else None
            fitting = [one for one in self.open.values() if token is None or one.request.progress_token == token]
            return fitting[-1] if fitting else self._unasked
        if (named := message.progress_token or as_id(message.meta.get(_SUBSCRIPTION))) is not None:
            return self.open.get(named)
        # Nothing ties a log line to its request, and it must not go to another host.
        working = [one for one in self.open.values() if one.request.method != LISTEN]
        return working[0] if len(working) == 1 and message.method == "notifications/message" else None


def _renamed(request: Message, number: int) -> Message:
    token = {} if request.progress_token is None else {"progressToken": number}
    return Message.of(**request.body | {"id": number, "params": request.params | {"_meta": request.meta | token}})


def _restored(message: Message, request: Message) -> Message:
    body: Json = message.body | ({"id": request.id} if message.is_answer else {})
    if message.method == PROGRESS:
        body["params"] = message.params | {"progressToken": request.progress_token}
    for part in ("params", "result"):
        if _SUBSCRIPTION in (meta := as_object(as_object(body.get(part)).get("_meta"))):
            body[part] = body[part] | {"_meta": meta | {_SUBSCRIPTION: request.id}}
    return Message.of(message.failure, **body)
