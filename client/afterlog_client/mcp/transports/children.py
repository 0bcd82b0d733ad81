"""A stdio server's command, served as Streamable HTTP: a process for each session, and one for requests with none."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from mcp.shared import inbound
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from afterlog_client.connection.outbox import new_id
from afterlog_client.mcp.catalogue import Catalogue
from afterlog_client.mcp.messages import CALL, INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, Message, as_object
from afterlog_client.mcp.transports.child import Child
from afterlog_client.mcp.transports.exchange import EVENTS, SESSION, Reply
from afterlog_client.mcp.transports.streams import Streams
from afterlog_client.outcomes import Ending

MOST_SESSIONS = 16  # Hosts seldom end theirs, and each has a process. The one that was used longest ago goes.
_STREAM = {"content-type": EVENTS, "cache-control": "no-cache"}


class Children:
    def __init__(self, command: Sequence[str], catalogue: Catalogue) -> None:
        self._command, self._catalogue = command, catalogue
        self._sessions: dict[str, Streams] = {}
        self._shared: Streams | None = None
        self._starting = asyncio.Lock()

    @asynccontextmanager
    async def exchange(self, verb: str, headers: Mapping[str, str], message: Message) -> AsyncIterator[Reply]:
        version = headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER, HANDSHAKE_PROTOCOL_VERSIONS[0])
        is_stateless = message.is_stateless or version not in HANDSHAKE_PROTOCOL_VERSIONS
        async with AsyncExitStack() as stack:
            try:
                reply = await (self._without_session if is_stateless else self._in_session)(
                    stack, verb, headers, message
                )
            except OSError as error:
                reply = Reply(502, message.failed(Ending.REFUSED, str(error)))
            yield reply

    async def close(self) -> None:
        await asyncio.gather(*(one.child.close(1) for one in (*self._sessions.values(), self._shared) if one))

    async def _without_session(
        self, stack: AsyncExitStack, verb: str, headers: Mapping[str, str], message: Message
    ) -> Reply:
        if verb != "POST":
            return Reply(405, headers={"allow": "POST"})
        if not message.is_request:
            return Reply(202)
        if fault := self._fault(headers, message):
            error = {"code": fault.code, "message": fault.message} | ({"data": fault.data} if fault.data else {})
            return Reply(inbound.ERROR_CODE_HTTP_STATUS[fault.code], Message.of(id=message.id, error=error))
        async with self._starting:
            if not self._shared or self._shared.child.end:
                self._shared = Streams(await Child.start(self._command), is_shared=True)
        stream = await stack.enter_async_context(self._shared.request(message))
        if not (first := await stream.first()).is_answer:
            return Reply(200, headers=_STREAM, events=stream.events(has_ids=False))
        code = as_object(first.body.get("error")).get("code", 0)
        return Reply(200 if code == INVALID_PARAMS else inbound.ERROR_CODE_HTTP_STATUS.get(code, 200), first)

    def _fault(self, headers: Mapping[str, str], message: Message) -> inbound.InboundLadderRejection | None:
        """What an HTTP server checks, and one on stdio cannot."""
        found = inbound.classify_inbound_request(message.body, headers=headers)
        if isinstance(found, inbound.InboundLadderRejection):
            return found
        if message.method == "initialize":  # It would make a session of the process that all hosts share.
            return inbound.InboundLadderRejection(METHOD_NOT_FOUND, "This revision has no initialize.")
        schema = self._catalogue.schema(message.params["name"]) if message.method == CALL else None
        return schema and inbound.validate_mcp_param_headers(schema, message.params.get("arguments") or {}, headers)

    async def _in_session(
        self, stack: AsyncExitStack, verb: str, headers: Mapping[str, str], message: Message
    ) -> Reply:
        name = (
            await self._new_session() if message.method == "initialize" and message.is_request else headers.get(SESSION)
        )
        if name is None:
            return _refusal(400, message, "Send initialize first, and then its Mcp-Session-Id with each request.")
        if name not in self._sessions or (streams := self._sessions.pop(name)).child.end:
            return _refusal(404, message, "The session has ended.")
        if verb == "DELETE":
            await streams.child.close(1)
            return Reply(200)
        self._sessions[name] = streams
        if verb == "GET":
            events = streams.listen(headers.get("last-event-id", ""))
            return (
                Reply(200, headers=_STREAM, events=events)
                if events
                else _refusal(400, message, "That event is forgotten.")
            )
        if not message.is_request:
            await streams.tell(message)
            return Reply(202)
        stream = await stack.enter_async_context(streams.request(message))
        return Reply(200, headers=_STREAM | {SESSION: name}, events=stream.events())

    async def _new_session(self) -> str:
        async with self._starting:
            if len(self._sessions) >= MOST_SESSIONS:
                if not (oldest := next((name for name, one in self._sessions.items() if not one.open), None)):
                    raise ConnectionError(f"all {MOST_SESSIONS} sessions are at work.")
                await self._sessions.pop(oldest).child.close(1)
            name = new_id() + new_id()
            self._sessions[name] = Streams(await Child.start(self._command), is_shared=False)
            return name


def _refusal(status: int, message: Message, why: str) -> Reply:
    return Reply(status, Message.error(message.id, INVALID_REQUEST, why))
