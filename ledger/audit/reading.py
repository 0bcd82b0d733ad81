"""The stored record, a page at a time.

No snapshot is needed, so none holds up the database: rows are only added, and whoever reads the seals before the runs,
and a run's row before its events, finds every event that those name.

SQLite lets any column hold any type, and text that is not UTF-8. Such a value is read as text that matches no hash, so
that verification names it and an export carries it.
"""

from collections.abc import Iterator

from django.db.models import QuerySet

from ledger.audit.proof.chains import RawEvent
from ledger.core.json_text import sha256
from ledger.core.records import COPIES
from ledger.db.sql import Row, leniently, query, quoted
from ledger.models import Seal, packing

_BEFORE_ANY, _AFTER_ANY = -(1 << 63), (1 << 63) - 1
_RUNS, _EVENTS, _SEALS = 1000, 200, 10  # An event or a seal may hold megabytes.
_PAYLOAD = "FROM ledger_payload p WHERE p.run_id = e.run_id AND p.seq = e.seq"  # A join may read the whole run.
_EVENTS_SQL = f"""
    SELECT e.seq, e.hash, e.record, e.packed, (SELECT p.text {_PAYLOAD}), (SELECT p.packed {_PAYLOAD}), e.project_id,
    {quoted(COPIES, "e.")} FROM ledger_event e WHERE e.run_id = %s AND e.seq > %s {{}} ORDER BY e.seq LIMIT {_EVENTS}
"""


def seals(chosen: QuerySet[Seal]) -> Iterator[Seal]:
    last: object = _BEFORE_ANY
    while isinstance(last, int) and (page := _seals(chosen.filter(number__gt=last).order_by("number")[:_SEALS])):
        yield from page
        last = page[-1].number


def last_seal(project_id: int) -> Seal | None:
    numbered = Seal.objects.filter(project=project_id, number__lt=_AFTER_ANY)  # Text sorts after every number.
    return next(iter(_seals(numbered.order_by("-number")[:1])), None)


def runs(project_id: int) -> Iterator[tuple[int, str, int | str, str]]:
    """Each run's id, name, `seq` and head."""
    sql = f"SELECT id, name, seq, head FROM ledger_run WHERE project_id = %s AND id > %s ORDER BY id LIMIT {_RUNS}"
    last = _BEFORE_ANY
    while page := _rows(sql, [project_id, last]):
        for run_id, name, seq, head in page:
            yield run_id, _text(name), _whole(seq), _text(head)
        last = page[-1][0]


def events(project_id: int, run_id: int, after: int = _BEFORE_ANY) -> Iterator[RawEvent]:
    last: float = after
    page: list[Row] = []
    while True:
        # Until its statistics catch up, PostgreSQL would read all the rest of a long run for each page that has no end.
        page = page and _rows(_EVENTS_SQL.format("AND e.seq <= %s"), [run_id, last, min(last + _EVENTS, _AFTER_ANY)])
        if len(page) < _EVENTS:
            page = _rows(_EVENTS_SQL.format(""), [run_id, last])
        yield from (_event(project_id, row) for row in page)
        if len(page) < _EVENTS or not isinstance(page[-1][0], int | float):
            return
        last = page[-1][0]


def _event(project_id: int, row: Row) -> RawEvent:
    """A row that is packed although pages search in its text is hidden from them, as by a wrong copy."""
    seq, stored_hash, plain_record, packed_record, plain_payload, packed_payload, project = row[:7]
    copies, record = row[7:], _text(packing.whole(plain_record, packed_record))
    payload = None if (kept := packing.whole(plain_payload, packed_payload)) is None else _text(kept)
    packed = [text for text, plain in ((record, plain_record), (payload, plain_payload)) if text and not plain]
    kind, milestone = copies[COPIES.index("type")], copies[COPIES.index("milestone")]
    is_found = project == project_id and all(packing.is_packable(kind, milestone, text) for text in packed)
    digest = sha256(record) if plain_record == stored_hash == "" else _text(stored_hash)
    return RawEvent(_whole(seq), digest, record, payload, copies if is_found else ())


def _rows(sql: str, params: list[float]) -> list[Row]:
    with leniently():
        return query(sql, params)


def _seals(chosen: QuerySet[Seal]) -> list[Seal]:
    with leniently():
        page = list(chosen)
    for seal in page:
        for field in ("key", "hash", "signature", "handover", "text"):
            setattr(seal, field, _text(getattr(seal, field)))
        seal.sealed_at = seal.sealed_at if isinstance(seal.sealed_at, float) else 0.0
    return page


def _text(value: object) -> str:
    return f"x'{value.hex()}'" if isinstance(value, bytes) else str(value)


def _whole(value: object) -> int | str:
    return value if isinstance(value, int) else _text(value)
