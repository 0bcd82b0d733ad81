"""A server at an address."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2

from afterlog_client.mcp.messages import LARGEST, Message
from afterlog_client.mcp.transports.exchange import EVENTS, Event, Reply
from afterlog_client.outcomes import Ending

CONNECT_SECONDS = 10.0
# Servers close an idle connection after 5 s or more, and a call that is sent just then would be in doubt.
KEEP_SECONDS = 2.0
_NOT_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.LocalProtocolError)


class Remote:
    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self._url, self._headers = httpx2.URL(url), headers
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise ValueError("--upstream must start with http:// or https://")
        self._client = httpx2.AsyncClient(
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=KEEP_SECONDS),
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=())),  # Or one host's would be sent for another.
        )

    @asynccontextmanager
    async def exchange(self, verb: str, headers: Mapping[str, str], message: Message) -> AsyncIterator[Reply]:
        sent = [(name.encode(), value.encode("latin-1")) for name, value in {**headers, **self._headers}.items()]
        request = self._client.build_request(verb, self._url, headers=sent, content=message.raw or None)
        response = None
        try:
            try:
                response = await self._client.send(request, stream=True)
                reply = await _reply(response, message)
            except httpx2.HTTPError as error:
                reply = Reply(502, _failure(message, error))
            yield reply
        finally:
            if response:
                await response.aclose()

    async def close(self) -> None:
        await self._client.aclose()


async def _reply(response: httpx2.Response, request: Message) -> Reply:
    headers = dict(response.headers)
    if headers.get("content-type", "").lower().startswith(EVENTS) and response.is_success:
        return Reply(response.status_code, headers=headers, events=_events(response, request))
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > LARGEST:
            raise httpx2.ReadError(f"its message is over {LARGEST >> 20} MiB")
    return Reply(response.status_code, Message.from_server(bytes(body)), headers)


async def _events(response: httpx2.Response, request: Message) -> AsyncIterator[Event]:
    is_resumable = False
    try:
        async for event in httpx2.EventSource(response, LARGEST):
            message, is_resumable = Message.from_server(event.data.encode()), bool(event.id)
            yield Event(message, event.id, event.retry, event.event)
            if message.answers(request):
                return
    except httpx2.HTTPError as error:
        if request.is_request:
            yield Event(_failure(request, error))
        return
    if request.is_request and (request.is_stateless or not is_resumable):
        yield Event(request.failed(Ending.CUT_OFF, "the server ended its reply with no answer."))


def _failure(request: Message, error: httpx2.HTTPError) -> Message:
    cause = str(error) or type(error).__name__
    if isinstance(error, _NOT_SENT):
        return request.failed(Ending.REFUSED, f"the server cannot be reached: {cause}.")
    return request.failed(Ending.CUT_OFF, f"the connection to the server broke: {cause}.")
