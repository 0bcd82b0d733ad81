"""Checks one run's events against each other, and against the heads that seals give for it."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ledger.core import records
from ledger.core.json_text import Json, line

ERASURE = "erasure"


class RawEvent(NamedTuple):
    """An event as it was found."""

    seq: int | str  # Text only where something other than a whole number was found.
    hash: str
    record: str
    payload: str | None
    copies: tuple[Any, ...] | None = None  # The database's look-up columns, as `records.copies` gives them.

    @property
    def place(self) -> int:
        """The `seq` to name if it stands where none of its run belongs."""
        return self.seq if isinstance(self.seq, int) else 1


class KnownHead(NamedTuple):
    """Someone's word that the run had this hash at this `seq`."""

    seq: int
    hash: str
    source: str
    anchored: bool = False  # It comes from a seal that was kept elsewhere, or from one that such a seal chains to.


class Broken(Exception):
    def __init__(self, seq: int, what: str) -> None:
        super().__init__(what)
        self.seq = seq


@dataclass(slots=True)
class Counts:
    events: int = 0
    erased: int = 0
    unanchored: int = 0
    unanchored_since: float | None = None  # The time of the first of those.


def check(project: str, run: str, entries: Iterable[RawEvent], known_heads: Iterator[KnownHead]) -> Counts:
    """Raises `Broken` at the first fault. `known_heads` are in order of `seq`."""
    counts, prev, agreed = Counts(), "", 0
    known = next(known_heads, None)
    first_gone = gone = 0
    for seq, entry in enumerate(entries, 1):
        record = _record(project, run, seq, prev, entry)
        prev, counts.events = entry.hash, seq
        if record["type"] == ERASURE:
            counts.erased += gone
            first_gone = gone = 0
        if not _has_its_payload(seq, entry, record):
            first_gone, gone = first_gone or seq, gone + 1
        if not counts.unanchored:
            counts.unanchored_since = record["recorded_at"]
        counts.unanchored += 1
        while known and known.seq == seq:
            if known.hash != prev:
                span = f"The chain was rewritten between seq {agreed + 1} and here."
                raise Broken(seq, f"{known.source} gives another hash. {span if agreed + 1 < seq else ''}".strip())
            if known.anchored:
                counts.unanchored, counts.unanchored_since = 0, None
            known = next(known_heads, None)
            agreed = seq if not known or known.seq > seq else agreed
    if first_gone:
        raise Broken(first_gone, "Its payload is gone, and no erasure was recorded.")
    if known:
        known = max(known_heads, default=known)
        lost = "The run's end was cut off." if counts.events else "The run was deleted or moved."
        raise Broken(counts.events + 1, f"It is missing. {known.source} has events up to seq {known.seq}. {lost}")
    return counts


def _record(project: str, run: str, seq: int, prev: str, entry: RawEvent) -> Json:
    if not isinstance(entry.seq, int):
        raise Broken(seq, f"The event in its place has a seq that is not a whole number: {line(entry.seq)}.")
    if entry.seq > seq:
        raise Broken(seq, f"It is missing or out of order: seq {entry.seq} stands in its place.")
    if entry.seq < seq:
        raise Broken(max(entry.seq, 1), f"An event with seq {entry.seq} was inserted or moved after seq {seq - 1}.")
    if _digest(entry.record) != entry.hash:
        raise Broken(seq, "Its record was changed: it does not match its hash.")
    try:
        record: Json = json.loads(entry.record)
        version, place = record["v"], (record["project"], record["run"], record["seq"])
        follows, copies = record["prev"], records.copies(record)
    except (ValueError, RecursionError, TypeError, KeyError, AttributeError):
        raise Broken(seq, "Its text is not a record.") from None
    if version != records.VERSION or not isinstance(record["recorded_at"], int | float):
        raise Broken(seq, f"Its record is not in version {records.VERSION} of the format.")
    if place != (project, run, seq):
        written = "project {}, run {}, seq {}".format(*map(line, place))
        raise Broken(seq, f"Its record was moved here, or others were inserted or removed: it belongs to {written}.")
    if follows != prev:
        if seq == 1:
            raise Broken(seq, "It names an event before it, but is the run's first.")
        raise Broken(seq - 1, f"Its hash is not the one that seq {seq} follows: one of the two was replaced.")
    if entry.copies is not None and entry.copies != copies:
        raise Broken(seq, "Its row was changed: the columns that pages search by differ from its record.")
    return record


def _has_its_payload(seq: int, entry: RawEvent, record: Json) -> bool:
    if entry.payload is None:
        return "payload" not in record
    if _digest(entry.payload) != record.get("payload"):
        raise Broken(seq, "Its payload was changed: it does not match the hash in its record.")
    return True


def _digest(text: str) -> str:
    # What the ledger wrote is ASCII. What someone put in its place may be anything.
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
