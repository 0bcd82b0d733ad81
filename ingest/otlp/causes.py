"""Finds the model's span that asked for each tool span. Either may arrive first."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from ingest.otlp.mapping import Link
from ledger.core.json_text import Json
from ledger.core.protocol.context import MESSAGES


@dataclass
class _Request:
    model: Link
    is_open: bool = True


def pairs(links: Iterable[Link]) -> Iterator[tuple[Link, Link]]:
    """Each tool span with the latest earlier span that asked for just that call.

    A request is good for one call, so a call that is made again never gets the words that led to the first.
    """
    latest: dict[str, list[_Request]] = {}
    for one in sorted(links, key=lambda one: (one.started_at or 0, one.is_tool, one.span)):
        if not one.is_tool:
            latest.update(_requests(one))
        elif request := _take(latest, one):
            yield one, request.model


def event(trace: str, tool: Link, model: Link, texts: Mapping[str, str]) -> Json:
    """`texts` has the messages by their digests."""
    said = {name: texts.get(getattr(model, name)) for name in MESSAGES}
    context = said | {"trace_id": trace, "span_id": tool.span}
    return {"type": "context", "id": f"otlp:context:{tool.span}", "run": trace, "step": tool.span, "context": context}


def _requests(model: Link) -> dict[str, list[_Request]]:
    by_name: dict[str, list[_Request]] = {}
    for call in reversed(model.calls.split()):
        request = _Request(model)
        for name in call.split(","):
            by_name.setdefault(name, []).append(request)
    return by_name


def _take(latest: Mapping[str, list[_Request]], tool: Link) -> _Request | None:
    for name in tool.calls.split(","):
        waiting = latest.get(name, [])
        while waiting:
            if (request := waiting.pop()).is_open:
                request.is_open = False
                return request
    return None
