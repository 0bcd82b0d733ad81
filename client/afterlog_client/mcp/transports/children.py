"""A stdio server's command, served as Streamable HTTP: a process for each session, and one for requests with none."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from mcp.shared import inbound
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from afterlog_client.connection.outbox import new_id
from afterlog_client.connection.transport import Json
from afterlog_client.mcp.catalogue import Catalogue
from afterlog_client.mcp.messages import (
    CALL,
    CANCELLED,
    INVALID_PARAMS,
    INVALID_REQUEST,
    PROGRESS,
    Id,
    Message,
    as_id,
)
from afterlog_client.mcp.transports.child import Child
from afterlog_client.mcp.transports.exchange import EVENTS, SESSION, Event, Reply
from afterlog_client.outcomes import Ending

MOST_SESSIONS = 16  # Hosts seldom end theirs, and each has a process. The one that was used longest ago goes.
_BACKLOG = 1_000  # Messages for a host that does not listen.
_SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
_numbers = itertools.count(1)


@dataclass
class _Stream:
    request: Message
    received: asyncio.Queue[Message | None] = field(default_factory=asyncio.Queue)


class _Process:
    """Sorts one child's messages into the replies that are open. Where hosts share it, their ids are replaced."""

    def __init__(self, child: Child, *, is_shared: bool) -> None:
        self.child = child
        self.streams: dict[Id | None, _Stream] = {}
        self.unasked: asyncio.Queue[Message | None] = asyncio.Queue()
        self._is_shared = is_shared
        self._sorting = asyncio.create_task(self._sort())

    @asynccontextmanager
    async def request(self, request: Message) -> AsyncIterator[asyncio.Queue[Message | None]]:
        sent = _renamed(request, next(_numbers)) if self._is_shared else request
        stream = self.streams[sent.id] = _Stream(request)
        try:
            try:
                await self.child.send(sent)
            except ConnectionError as error:
                stream.received.put_nowait(request.failed(Ending.REFUSED, str(error)))
            yield stream.received
        finally:
            if self.streams.pop(sent.id, None) and self._is_shared:
                with suppress(ConnectionError):
                    await self.child.send(Message.of(method=CANCELLED, params={"requestId": sent.id}))

    async def _sort(self) -> None:
        async for message in self.child.messages():
            if not message.body:
                continue
            if stream := self._stream_of(message):
                stream.received.put_nowait(_restored(message, stream.request) if self._is_shared else message)
            elif not (self._is_shared or message.is_answer) and self.unasked.qsize() < _BACKLOG:
                self.unasked.put_nowait(message)
        for received in (self.unasked, *(stream.received for stream in self.streams.values())):
            received.put_nowait(None)

    def _stream_of(self, message: Message) -> _Stream | None:
        if message.is_answer:
            return self.streams.pop(message.id, None)
        if not self._is_shared:
            token = message.progress_token if message.method == PROGRESS else None
            fitting = [one for one in self.streams.values() if token is None or one.request.progress_token == token]
            return fitting[-1] if fitting else None
        if (named := message.progress_token or as_id(message.meta.get(_SUBSCRIPTION))) is not None:
            return self.streams.get(named)
        # Nothing ties a log line to its request, and it must not go to another host.
        working = [one for one in self.streams.values() if one.request.method != "subscriptions/listen"]
        return working[0] if len(working) == 1 and message.method == "notifications/message" else None


class Children:
    def __init__(self, command: Sequence[str], catalogue: Catalogue) -> None:
        self._command, self._catalogue = command, catalogue
        self._sessions: dict[str, _Process] = {}
        self._shared: _Process | None = None
        self._starting = asyncio.Lock()

    @asynccontextmanager
    async def exchange(self, verb: str, headers: Mapping[str, str], message: Message) -> AsyncIterator[Reply]:
        version = headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER, HANDSHAKE_PROTOCOL_VERSIONS[0])
        is_stateless = message.is_stateless or version not in HANDSHAKE_PROTOCOL_VERSIONS
        try:
            found = await (self._without_session if is_stateless else self._in_session)(verb, headers, message)
        except OSError as error:
            found = Reply(502, message.failed(Ending.REFUSED, str(error)))
        if isinstance(found, Reply):
            yield found
            return
        process, extra = found
        async with process.request(message) as received:
            first = await received.get() if is_stateless else None
            if first and first.is_answer:  # Only now is the status known.
                code = first.body["error"].get("code") if isinstance(first.body.get("error"), dict) else None
                yield Reply(
                    200 if code == INVALID_PARAMS else inbound.ERROR_CODE_HTTP_STATUS.get(code or 0, 200), first
                )
            else:
                yield Reply(200, headers={"content-type": EVENTS, **extra}, events=_events(received, first))

    async def close(self) -> None:
        await asyncio.gather(*(one.child.close(1) for one in (*self._sessions.values(), self._shared) if one))

    async def _without_session(
        self, verb: str, headers: Mapping[str, str], message: Message
    ) -> Reply | tuple[_Process, dict[str, str]]:
        if verb != "POST":
            return Reply(405, headers={"allow": "POST"})
        if not message.is_request:
            return Reply(202)
        fault = inbound.classify_inbound_request(message.body, headers=headers)
        if message.method == CALL and not isinstance(fault, inbound.InboundLadderRejection):
            schema = self._catalogue.tools.get(message.params["name"], {}).get("inputSchema")
            fault = inbound.validate_mcp_param_headers(schema, message.params.get("arguments") or {}, headers) or fault
        if isinstance(fault, inbound.InboundLadderRejection):
            error = {"code": fault.code, "message": fault.message} | ({"data": fault.data} if fault.data else {})
            return Reply(inbound.ERROR_CODE_HTTP_STATUS[fault.code], Message.of(id=message.id, error=error))
        async with self._starting:
            if not self._shared or self._shared.child.end:
                self._shared = _Process(await Child.start(self._command), is_shared=True)
            return self._shared, {}

    async def _in_session(
        self, verb: str, headers: Mapping[str, str], message: Message
    ) -> Reply | tuple[_Process, dict[str, str]]:
        if message.method == "initialize" and message.is_request:
            return await self._new_session()
        if SESSION not in headers:
            return _refusal(400, message, "Send initialize first, and then its Mcp-Session-Id with each request.")
        process = self._sessions.pop(headers[SESSION], None)
        if not process or process.child.end:
            return _refusal(404, message, "The session has ended.")
        if verb == "DELETE":
            await process.child.close(1)
            return Reply(200)
        self._sessions[headers[SESSION]] = process
        if verb == "GET":
            return Reply(200, headers={"content-type": EVENTS}, events=_events(process.unasked))
        if message.is_request:
            return process, {}
        await process.child.send(message)
        return Reply(202)

    async def _new_session(self) -> tuple[_Process, dict[str, str]]:
        async with self._starting:
            if len(self._sessions) >= MOST_SESSIONS:
                if not (oldest := next((name for name, one in self._sessions.items() if not one.streams), None)):
                    raise ConnectionError(f"all {MOST_SESSIONS} sessions are at work.")
                await self._sessions.pop(oldest).child.close(1)
            name = new_id() + new_id()
            self._sessions[name] = _Process(await Child.start(self._command), is_shared=False)
            return self._sessions[name], {SESSION: name}


async def _events(received: asyncio.Queue[Message | None], first: Message | None = None) -> AsyncIterator[Event]:
    message = first or await received.get()
    while message:
        yield Event(message)
        message = None if message.is_answer else await received.get()


def _refusal(status: int, message: Message, why: str) -> Reply:
    return Reply(status, Message.error(message.id, INVALID_REQUEST, why))


def _renamed(request: Message, number: int) -> Message:
    token = {} if request.progress_token is None else {"progressToken": number}
    return Message.of(**request.body | {"id": number, "params": request.params | {"_meta": request.meta | token}})


def _restored(message: Message, request: Message) -> Message:
    body: Json = message.body | ({"id": request.id} if message.is_answer else {})
    if message.method == PROGRESS:
        body["params"] = message.params | {"progressToken": request.progress_token}
    for part in ("params", "result"):
        if isinstance(body.get(part), dict) and _SUBSCRIPTION in (meta := body[part].get("_meta") or {}):
            body[part] = body[part] | {"_meta": meta | {_SUBSCRIPTION: request.id}}
    return Message.of(message.failure, **body)
