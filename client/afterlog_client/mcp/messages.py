"""JSON-RPC messages. Each keeps its bytes: the SDK's models would drop or respell what they do not know."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn, Self

from afterlog_client.connection.transport import Json, encode
from afterlog_client.outcomes import Ending

Id = str | int | float

LARGEST = 128 << 20  # Bytes of one message.
CALL = "tools/call"
CANCELLED = "notifications/cancelled"
INITIALIZED = "notifications/initialized"
LISTEN = "subscriptions/listen"
PROGRESS = "notifications/progress"
VERSION = "io.modelcontextprotocol/protocolVersion"
PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32601, -32602, -32603


class Unacceptable(Exception):
    """A host's message that is not passed on, since it may be a call that could not be guarded."""

    def __init__(self, code: int, why: str, request: Id | None = None) -> None:
        super().__init__(why)
        self.answer = Message.error(request, code, f"afterlog-mcp: {why}")


@dataclass(frozen=True)
class Message:
    raw: bytes
    body: Json
    """Empty if it is no JSON object."""
    failure: Ending | None = None
    """Set on an error that the proxy made in place of the server's answer: `REFUSED` if the request never ran."""

    @classmethod
    def of(cls, failure: Ending | None = None, /, **members: Any) -> Self:
        body = {"jsonrpc": "2.0", **members}
        return cls(encode(body), body, failure)

    @classmethod
    def error(cls, request: Id | None, code: int, text: str, failure: Ending | None = None) -> Self:
        return cls.of(failure, id=request, error={"code": code, "message": text})

    @classmethod
    def from_server(cls, raw: bytes) -> Self:
        try:
            return cls(raw, as_object(json.loads(raw.decode(errors="replace"))))
        except (ValueError, RecursionError):
            return cls(raw, {})

    @classmethod
    def from_host(cls, raw: bytes) -> Self:
        """Raises `Unacceptable`."""
        try:
            value = json.loads(raw, parse_constant=_no_constant)
        except (ValueError, RecursionError) as error:
            raise Unacceptable(PARSE_ERROR, f"the message is not JSON: {error}") from None
        if isinstance(value, list) and any(as_object(one).get("method") == CALL for one in value):
            raise Unacceptable(INVALID_REQUEST, "a batch cannot hold a tools/call. Send it by itself.")
        message = cls(raw, as_object(value))
        if message.method == CALL and message.id is None:
            raise Unacceptable(INVALID_REQUEST, "a tools/call needs an id.")
        name, arguments = message.params.get("name"), message.params.get("arguments")
        if message.method == CALL and not (isinstance(name, str) and isinstance(arguments, dict | None)):
            raise Unacceptable(INVALID_PARAMS, "a tools/call needs a name, and an object as its arguments.", message.id)
        return message

    @cached_property
    def id(self) -> Id | None:
        return as_id(self.body.get("id"))

    @cached_property
    def method(self) -> str:
        return str(self.body.get("method", ""))

    @cached_property
    def params(self) -> Json:
        return as_object(self.body.get("params"))

    @cached_property
    def meta(self) -> Json:
        return as_object(self.params.get("_meta"))

    @cached_property
    def result(self) -> Json:
        return as_object(self.body.get("result"))

    @property
    def progress_token(self) -> Id | None:
        return as_id((self.params if self.method == PROGRESS else self.meta).get("progressToken"))

    @property
    def is_request(self) -> bool:
        return bool(self.method) and self.id is not None

    @property
    def is_answer(self) -> bool:
        return not self.method and self.id is not None

    @property
    def is_stateless(self) -> bool:
        """From revision 2026-07-28 on, a request says its own version, and there is no `initialize`."""
        return VERSION in self.meta

    @property
    def line(self) -> bytes:
        """In JSON, a line break can only be white space."""
        return self.raw.replace(b"\r", b" ").replace(b"\n", b" ") + b"\n"

    def answers(self, request: "Message") -> bool:
        return self.is_answer and self.id == request.id

    def failed(self, ending: Ending, why: str) -> "Message":
        """The answer to this request, where the server gave none."""
        return Message.error(self.id, INTERNAL_ERROR, f"afterlog-mcp: {why}", ending)


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_id(value: object) -> Id | None:
    return value if isinstance(value, Id) else None


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is no JSON value")
