"""Afterlog's own events, as an agent would have posted them."""

from collections.abc import Iterator

from ingest.readers import fields
from ingest.readers.log import Ready
from ledger.core.json_text import Json, canonical, finite, sha256
from ledger.core.protocol.events import EVENTS
from ledger.jsonio import parsing
from ledger.jsonio.files import Source

NAME = "afterlog-events"


def detect(source: Source) -> bool:
    events = (event for record in source.first_records for event in _unwrapped(record))
    return any("run" in event and fields.word(event.get("type")) in EVENTS for event in events)


def read(source: Source) -> Iterator[Ready]:
    digests: dict[str, str] = {}
    for number, record in source.records():
        for event in _unwrapped(record):
            if flaw := parsing.flaw(event):
                source.report(number, flaw.detail)
                continue
            # Of the run's events so far, so that a copy gets the same ids and a repeated event gets its own.
            run = fields.identifier(event.get("run"))
            digests[run] = sha256(digests.get(run, "") + canonical(finite(event)))
            added: Json = {"id": f"line:{digests[run][:24]}"} if event.get("id") is None else {}
            # The call was made, whatever the ledger would say now. But one with an attempt or a key may have been
            # answered `done` or `stop`, and is decided again.
            if event.get("type") == "intent" and all(event.get(name) is None for name in ("record", "attempt", "key")):
                added["record"] = True
            yield Ready(event | added, f"Line {number}")


def _unwrapped(record: Json) -> list[Json]:
    listed = record.get("events")
    if "run" not in record and isinstance(listed, list):
        return [fields.members(event) for event in listed]
    return [record]
