"""A call that waits for approval has a span, and another once it is made, often in a later trace.

Each span is a step, and only the last can be committed. The one that waited is then skipped, so it is not left to do.
"""

from collections.abc import Iterable, Iterator

from ingest.otlp.mapping import Link
from ledger.core.json_text import Json


def overtaken(links: Iterable[tuple[str, Link]]) -> Iterator[tuple[str, Link]]:
    """The spans that waited for a call which a later span has taken up. Each is given with its trace."""
    waiting: dict[str, tuple[str, Link]] = {}
    calls = ((trace, link) for trace, link in links if link.call)
    for trace, link in sorted(calls, key=lambda one: (one[1].started_at or 0, not one[1].waits, one[1].span)):
        earlier = waiting.get(link.call)
        # A span that began before the other had ended is a call beside it.
        if earlier and (earlier[1].ended_at or 0) <= (link.started_at or 0):
            yield waiting.pop(link.call)
        if link.waits:
            waiting[link.call] = trace, link


def events(trace: str, link: Link) -> Iterator[Json]:
    """Only a planned step can be skipped, and this one may be an orphan. A receipt wakes its run."""
    for outcome in ("paused", "skipped"):
        about = {"step": link.span, "outcome": outcome}
        yield {"type": "receipt", "id": f"otlp:{outcome}:{link.span}", "run": trace, **about}
    yield {"type": "finish", "id": f"otlp:end:{link.span}", "run": trace, "outcome": "idle"}
