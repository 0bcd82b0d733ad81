"""The executor as a WSGI or ASGI app, for actions that the ledger posts to it."""

import base64
import hmac
import json
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, MutableMapping
from http import HTTPStatus
from typing import Any

from afterlog_client.connection.transport import Json, encode
from afterlog_client.executor.handlers import Executor

Message = MutableMapping[str, Any]
WsgiApp = Callable[[dict[str, Any], Callable[..., Any]], Iterable[bytes]]
AsgiApp = Callable[
    [Message, Callable[[], Awaitable[Message]], Callable[[Message], Awaitable[None]]],
    Awaitable[None],
]

# The window that Standard Webhooks libraries allow against replays.
TOLERANCE_SECONDS = 300
LARGEST_BODY = 16 * 1024 * 1024


class Receiver:
    def __init__(self, executor: Executor, secrets: Iterable[str]) -> None:
        self._executor = executor
        try:
            self._keys = [base64.b64decode(secret.strip().removeprefix("whsec_"), validate=True) for secret in secrets]
        except ValueError:
            self._keys = []
        if not self._keys or not all(self._keys):
            raise ValueError(
                "A push executor needs the whsec_ secret that `afterlog executor add` printed: "
                "pass it, or set AFTERLOG_WEBHOOK_SECRET."
            )

    def wsgi(self, environ: dict[str, Any], start_response: Callable[..., Any]) -> list[bytes]:
        length = environ.get("CONTENT_LENGTH") or ""
        size = min(int(length), LARGEST_BODY + 1) if length.isdecimal() else 0
        headers = {
            name.removeprefix("HTTP_").replace("_", "-").lower(): value
            for name, value in environ.items()
            if name.startswith("HTTP_WEBHOOK_")
        }
        status, answer = self._answer(
            environ["REQUEST_METHOD"],
            headers,
            environ["wsgi.input"].read(size),
            self._executor.handle,
        )
        body = encode(answer)
        start_response(f"{status.value} {status.phrase}", _headers(body))
        return [body]

    async def asgi(
        self,
        scope: Message,
        receive: Callable[[], Awaitable[Message]],
        send: Callable[[Message], Awaitable[None]],
    ) -> None:
        import asyncio

        if scope["type"] != "http":
            return
        request, more = bytearray(), True
        while more and len(request) <= LARGEST_BODY:
            message = await receive()
            request += message.get("body", b"")
            more = message.get("more_body", False)
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        loop = asyncio.get_running_loop()

        def handle(action: Json) -> Json:
            # Async handlers run on the host's loop, where their connections live.
            return self._executor.handle(action, lambda work: asyncio.run_coroutine_threadsafe(work, loop).result())

        status, answer = await asyncio.to_thread(self._answer, scope["method"], headers, bytes(request), handle)
        body = encode(answer)
        fields = [(name.encode(), value.encode()) for name, value in _headers(body)]
        await send({"type": "http.response.start", "status": status.value, "headers": fields})
        await send({"type": "http.response.body", "body": body})

    def _answer(
        self, method: str, headers: Mapping[str, str], body: bytes, handle: Callable[[Json], Json]
    ) -> tuple[HTTPStatus, Json]:
        if method != "POST":
            return HTTPStatus.METHOD_NOT_ALLOWED, {"detail": "Actions are sent by POST."}
        if len(body) > LARGEST_BODY:
            return HTTPStatus.REQUEST_ENTITY_TOO_LARGE, {"detail": "The body is over 16 MiB."}
        if fault := self._signature_fault(headers, body):
            return HTTPStatus.UNAUTHORIZED, {"detail": fault}
        try:
            action = json.loads(body)
        except ValueError:
            action = None
        match action:
            case {"type": str(), "data": dict()}:
                return HTTPStatus.OK, handle(action)
        return HTTPStatus.BAD_REQUEST, {"detail": "An action is JSON with `type` and `data`."}

    def _signature_fault(self, headers: Mapping[str, str], body: bytes) -> str | None:
        try:
            sent, signatures = headers["webhook-timestamp"], headers["webhook-signature"]
            signed = f"{headers['webhook-id']}.{sent}.".encode() + body
            age = abs(int(time.time()) - int(sent))
        except (KeyError, ValueError):
            return "webhook-id, webhook-timestamp and webhook-signature are required."
        if age > TOLERANCE_SECONDS:
            return "webhook-timestamp is more than five minutes off. Check both clocks."
        for key in self._keys:
            expected = b"v1," + base64.b64encode(hmac.digest(key, signed, "sha256"))
            if any(hmac.compare_digest(expected, given) for given in signatures.encode().split()):
                return None
        return "webhook-signature does not match this executor's secret."


def _headers(body: bytes) -> list[tuple[str, str]]:
    return [("content-type", "application/json"), ("content-length", str(len(body)))]
