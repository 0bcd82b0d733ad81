"""A server as Streamable HTTP has it: one reply to each request, which is a body or a stream of events."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from mcp.shared import inbound

from afterlog_client.mcp.catalogue import Catalogue
from afterlog_client.mcp.messages import CALL, VERSION, Message, as_object
from afterlog_client.outcomes import Ending

SESSION = "mcp-session-id"
JSON, EVENTS = "application/json", "text/event-stream"
NOTHING = Message(b"", {})


class Event(NamedTuple):
    message: Message
    id: str = ""
    retry: int | None = None
    name: str = "message"


@dataclass(frozen=True)
class Reply:
    status: int
    body: Message = NOTHING
    headers: Mapping[str, str] = field(default_factory=lambda: {"content-type": JSON})
    events: AsyncIterator[Event] | None = None

    def answer_to(self, request: Message) -> Message:
        """Of a reply that has no events."""
        if self.body.answers(request):
            return self.body
        # A 408 or a 499 is a gateway's, which may have passed the request on.
        was_refused = 300 <= self.status < 500 and self.status not in (408, 499)
        ending = Ending.REFUSED if was_refused else Ending.NO_WORD
        said = as_object(self.body.body.get("error")).get("message") or "with no answer to the request."
        return request.failed(ending, f"the server replied HTTP {self.status}, {said}")


class Server(Protocol):
    def exchange(self, verb: str, headers: Mapping[str, str], message: Message) -> AbstractAsyncContextManager[Reply]:
        """Leaving the block closes the reply. A stream that breaks before its answer ends with a `failure`."""

    async def close(self) -> None: ...


def headers_of(message: Message, catalogue: Catalogue) -> dict[str, str]:
    """Those that a client derives from the message."""
    headers = {"content-type": JSON, "accept": f"{JSON}, {EVENTS}"}
    if not message.is_stateless:
        return headers
    mirrored = {inbound.MCP_PROTOCOL_VERSION_HEADER: message.meta[VERSION], inbound.MCP_METHOD_HEADER: message.method}
    naming = "taskId" if message.method.startswith("tasks/") else inbound.NAME_BEARING_METHODS.get(message.method, "")
    if naming in message.params:
        mirrored[inbound.MCP_NAME_HEADER] = message.params[naming]
    headers |= {name: inbound.encode_header_value(str(value)) for name, value in mirrored.items()}
    schema = catalogue.schema(message.params["name"]) if message.method == CALL else None
    if schema and not inbound.find_invalid_x_mcp_header(schema):
        headers |= inbound.mcp_param_headers(inbound.x_mcp_header_map(schema), message.params.get("arguments") or {})
    return headers
