"""Serves hosts over Streamable HTTP, on loopback."""

import asyncio
import socket
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from afterlog_client.connection.transport import Json
from afterlog_client.mcp.channel import Channel, Session
from afterlog_client.mcp.messages import CALL, CANCELLED, INVALID_REQUEST, LARGEST, VERSION, Message, Unacceptable
from afterlog_client.mcp.proxy import Proxy
from afterlog_client.mcp.runs import PATIENCE
from afterlog_client.mcp.tool_call import ToolCall
from afterlog_client.mcp.transports.exchange import EVENTS, NOTHING, SESSION, Event, Reply, Server, headers_of
from afterlog_client.mcp.transports.pipe import own_request
from afterlog_client.outcomes import Ending

PATH = "/mcp"
MOST_SESSIONS = 1_000
KEEP_ALIVE_SECONDS = 15.0
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# These are about one connection or one encoding of the body. The origin has been checked here.
_NOT_PASSED = frozenset(
    {"host", "origin", "connection", "keep-alive", "upgrade", "te", "expect", "date", "server"}
    | {"content-length", "transfer-encoding", "content-encoding", "accept-encoding"}
)


class _Response:
    """It becomes a stream as soon as anything but the answer is to be sent."""

    def __init__(self, send: Send) -> None:
        self.is_started = False
        self.is_over = False
        self._send = send

    async def say(self, message: Message) -> bool:
        return await (
            self.whole(Reply(200, message)) if message.is_answer and not self.is_started else self.event(Event(message))
        )

    async def whole(self, reply: Reply) -> bool:
        await self.start(reply.status, {**reply.headers, "content-length": str(len(reply.body.raw))})
        return await self.write(reply.body.raw, is_last=True)

    async def event(self, event: Event, *, is_last: bool | None = None) -> bool:
        await self.start(200, {"content-type": EVENTS, "cache-control": "no-cache"})
        fields = (("event", event.name), ("id", event.id), ("retry", event.retry))
        head = "".join(f"{name}: {value}\n" for name, value in fields if value).encode()
        return await self.write(
            head + b"data: " + event.message.line + b"\n",
            is_last=event.message.is_answer if is_last is None else is_last,
        )

    async def start(self, status: int, headers: Mapping[str, str]) -> None:
        if not self.is_started:
            self.is_started = True
            raw = [(name.encode(), value.encode("latin-1", "replace")) for name, value in headers.items()]
            await self._send({"type": "http.response.start", "status": status, "headers": raw})

    async def write(self, data: bytes, *, is_last: bool = False) -> bool:
        """Whether the host was still there when it had gone out."""
        for chunk in (data, b""):  # A write first waits until the one before it has drained.
            if not self.is_over:
                await self._send({"type": "http.response.body", "body": chunk, "more_body": True})
        was_there = not self.is_over
        if is_last and was_there:
            self.is_over = True
            await self._send({"type": "http.response.body"})
        return was_there


class App:
    def __init__(self, proxy: Proxy, server: Server) -> None:
        self._proxy, self._server = proxy, server
        self._shared = Session(proxy, is_shared=True)
        self._loose: deque[Channel] = deque(maxlen=100)
        self._sessions: dict[str, tuple[Session, Channel]] = {}
        self._open: dict[asyncio.Task[None], Channel] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, response = Request(scope, receive), _Response(send)
        try:
            message = await _read(request)
        except _Refused as refusal:
            await response.whole(refusal.reply)
            return
        except ClientDisconnect:
            return
        channel = self._channel(request, message)
        call = channel.open(message, response.say)
        work = asyncio.create_task(self._carry(request, message, channel, call, response))
        self._open[work] = channel
        try:
            await self._attend(work, asyncio.ensure_future(receive()), response)
            if not work.done() and call:
                await self._do_without_the_host(work, channel, call)
        finally:
            del self._open[work]
            work.cancel()
        if work.done() and not work.cancelled():
            work.result()
        await response.start(503, {})
        await response.write(b"", is_last=True)

    async def close(self) -> None:
        self._proxy.is_closing = True
        for channel in self._open.values():
            channel.give_up("The proxy was stopped before the server answered.")
        if self._open:  # An intent that is on its way may be granted, or be given a lost result.
            await asyncio.wait(self._open, timeout=1)
        for work in self._open:
            work.cancel()
        await asyncio.gather(*(one.close(1) for one in (self._shared, *(one for one, _ in self._sessions.values()))))
        await self._proxy.close(1)

    @staticmethod
    async def _attend(work: asyncio.Task[None], gone: asyncio.Future[Any], response: _Response) -> None:
        """Until the work is done, or the response is over."""
        while not (work.done() or gone.done()):
            await asyncio.wait([work, gone], timeout=KEEP_ALIVE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if response.is_started and not (work.done() or gone.done()):
                await response.write(b":\n\n")
        if gone.done():
            response.is_over = True
        gone.cancel()

    async def _do_without_the_host(self, work: asyncio.Task[None], channel: Channel, call: ToolCall) -> None:
        """Within a session, a closed connection cancels nothing, and the answer that comes will have been lost."""
        is_cancelled = call.request.is_stateless and not call.is_told
        if is_cancelled:
            channel.give_up("The host closed the connection.", call.request)
        elif channel.is_open(call):
            call.hang_up()
        if not (is_cancelled and call.is_sent):  # An intent that is on its way must be seen to its end.
            await asyncio.wait([work], timeout=call.options.timeout)

    def _channel(self, request: Request, message: Message) -> Channel:
        if message.is_stateless:
            return Channel(self._shared)
        if not (name := request.headers.get(SESSION)):
            if message.method == CANCELLED:  # It does not say whose it is, so it counts for every call with that id.
                for channel in self._loose:
                    channel.note_cancellation(message)
            channel = Channel(self._shared)
            self._loose += [channel] if message.method == CALL else []
            return channel
        if not (found := self._sessions.pop(name, None)):
            found = (session := Session(self._proxy)), Channel(session)
        self._sessions[name] = found
        if len(self._sessions) > MOST_SESSIONS:
            del self._sessions[next(iter(self._sessions))]
        return found[1]

    async def _carry(
        self, request: Request, message: Message, channel: Channel, call: ToolCall | None, response: _Response
    ) -> None:
        headers = _passed(request.headers)
        if call and not await channel.admit(call, lambda *asked: self._ask(headers, message, *asked)):
            return
        async with self._server.exchange(request.method, headers, message) as reply:
            reply = replace(reply, headers=_passed(reply.headers))  # noqa: PLW2901
            if reply.events:
                await response.start(reply.status, reply.headers)
                async for event in reply.events:
                    await self._relay(event, message, channel, response)
            elif message.is_request:
                await self._answer(reply, message, channel, response)
            else:
                await response.whole(reply)
        if (
            request.method == "DELETE"
            and reply.status < 300
            and (ended := self._sessions.pop(headers.get(SESSION, ""), None))
        ):
            channel.give_up("The session ended before the server answered.")
            await asyncio.shield(ended[0].close(PATIENCE))

    @staticmethod
    async def _relay(event: Event, request: Message, channel: Channel, response: _Response) -> None:
        is_last = event.message.answers(request)
        await channel.relay(event.message, lambda one: response.event(event._replace(message=one), is_last=is_last))

    @staticmethod
    async def _answer(reply: Reply, request: Message, channel: Channel, response: _Response) -> None:
        async def say(message: Message) -> bool:
            # The server's own reply passes whole, even if it is no answer: a 401 has a header that the host needs.
            is_whole = not response.is_started and (message is answer or not reply.body.failure)
            return await (response.whole(reply) if is_whole else response.say(message))

        await channel.relay(answer := reply.answer_to(request), say)

    async def _ask(self, headers: Mapping[str, str], beside: Message, method: str, params: Json) -> Message:
        """With the host's session and credentials."""
        request = own_request(method, params, beside.meta.get(VERSION))
        kept = {name: value for name, value in headers.items() if not name.startswith(("mcp-name", "mcp-param-"))}
        async with self._server.exchange("POST", kept | headers_of(request, self._proxy.catalogue), request) as reply:
            if not reply.events:
                return reply.answer_to(request)
            async for event in reply.events:
                if event.message.answers(request):
                    return event.message
        return request.failed(Ending.CUT_OFF, "the server ended its reply with no answer.")


class _Refused(Exception):
    def __init__(self, status: int, why: str | Message) -> None:
        super().__init__(why)
        said = why if isinstance(why, Message) else Message.error(None, INVALID_REQUEST, f"afterlog-mcp: {why}")
        self.reply = Reply(status, said)


async def _read(request: Request) -> Message:
    """Raises `_Refused`."""
    # A web page could otherwise reach this port under a name of its own.
    for address in (f"//{request.headers.get('host', '')}", request.headers.get("origin", "//localhost")):
        with suppress(ValueError):
            if urlsplit(address).hostname in _LOOPBACK:
                continue
        raise _Refused(403, "only requests for localhost, and from it, are served.")
    if request.scope["path"].rstrip("/") != PATH:
        raise _Refused(404, f"the endpoint is {PATH}.")
    if request.method not in ("POST", "GET", "DELETE"):
        raise _Refused(405, f"{request.method} is not part of MCP.")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > LARGEST:
            raise _Refused(413, f"the message is over {LARGEST >> 20} MiB.")
    try:
        return Message.from_host(bytes(body)) if request.method == "POST" else NOTHING
    except Unacceptable as refusal:
        raise _Refused(400, refusal.answer) from None


def _passed(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name not in _NOT_PASSED}


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The command has its own way out.


async def serve(app: App, listener: socket.socket, stop: asyncio.Event) -> None:
    config = uvicorn.Config(
        app, lifespan="off", ws="none", log_config=None, access_log=False, timeout_graceful_shutdown=1
    )
    server = _Uvicorn(config)
    serving = asyncio.create_task(server.serve([listener]))
    await asyncio.wait([serving, asyncio.create_task(stop.wait())], return_when=asyncio.FIRST_COMPLETED)
    server.should_exit = True
    await app.close()
    await serving
