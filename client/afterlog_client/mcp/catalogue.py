"""What the server says of its tools."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from typing import Any

from afterlog_client.connection.transport import Json
from afterlog_client.mcp.messages import Message, as_object

logger = logging.getLogger("afterlog_client")

Ask = Callable[[str, Json], Awaitable[Message]]
"""Sends the server a request of the proxy's own, by its method and parameters, and gives the answer."""

LIST = "tools/list"
LIST_SECONDS = 10.0


class Catalogue:
    def __init__(self, configured: Collection[str] = ()) -> None:
        self.tools: dict[str, Json] = {}
        self._unmet = set(configured)

    def learn(self, answer: Message) -> None:
        listed = answer.result.get("tools")
        for tool in map(as_object, listed if isinstance(listed, list) else ()):
            self.tools[str(tool.get("name"))] = tool
        if listed and not answer.result.get("nextCursor"):
            for name in sorted(self._unmet - self.tools.keys()):
                logger.warning("The configuration names the tool %s, which the server does not list.", name)
            self._unmet.clear()

    def schema(self, name: str) -> Any:
        return self.tools.get(name, {}).get("inputSchema")

    async def read(self, ask: Ask) -> Message:
        """Learns every page of the list, and gives the last answer."""
        page: Json = {}
        while True:
            self.learn(answer := await ask(LIST, page))
            if not (cursor := answer.result.get("nextCursor")):
                return answer
            page = {"cursor": cursor}

    async def find(self, name: str, ask: Ask) -> Json:
        """A host need not list a tool before it calls it. Of one that the server does not list, nothing is known."""
        if name not in self.tools:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.read(ask), LIST_SECONDS)
        return self.tools.get(name, {})


def is_read(tool: Json) -> bool:
    return as_object(tool.get("annotations")).get("readOnlyHint") is True


def arguments(tool: Json) -> list[str]:
    return list(as_object(as_object(tool.get("inputSchema")).get("properties")))
