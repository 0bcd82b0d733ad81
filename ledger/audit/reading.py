"""The stored record, a page at a time.

No snapshot is needed, so none holds up the database: rows are only added, and whoever reads the seals before the runs,
and a run's row before its events, finds every event that those name.
"""

from collections.abc import Iterator

from django.db.models import QuerySet

from ledger.core.proof.chains import Entry
from ledger.core.records import COPIES
from ledger.models import Seal
from ledger.sql import query, quoted

_BEFORE_ANY = -(1 << 63)
_RUNS, _EVENTS, _SEALS = 1000, 200, 10  # An event or a seal may hold megabytes.
_EVENTS_SQL = f"""
    SELECT e.seq, e.hash, e.record, p.text, e.project_id, {quoted(COPIES, "e.")} FROM ledger_event e
    LEFT JOIN ledger_payload p ON p.run_id = e.run_id AND p.seq = e.seq AND p.seq > %s
    WHERE e.run_id = %s AND e.seq > %s ORDER BY e.seq LIMIT {_EVENTS}
"""


def seals(chosen: QuerySet[Seal]) -> Iterator[Seal]:
    last = _BEFORE_ANY
    while page := list(chosen.filter(number__gt=last).order_by("number")[:_SEALS]):
        yield from page
        last = page[-1].number


def runs(project_id: int) -> Iterator[tuple[int, str, int, str]]:
    """Each run's id, name, `seq` and head."""
    sql = f"SELECT id, name, seq, head FROM ledger_run WHERE project_id = %s AND id > %s ORDER BY id LIMIT {_RUNS}"
    last = _BEFORE_ANY
    while page := query(sql, [project_id, last]):
        yield from page
        last = page[-1][0]


def events(project_id: int, run_id: int) -> Iterator[Entry]:
    last = _BEFORE_ANY
    while True:
        page = query(_EVENTS_SQL, [last, run_id, last])
        for row in page:
            yield Entry(row[0], row[1], row[2], row[3], row[5:] if row[4] == project_id else ())
        if len(page) < _EVENTS:
            return
        last = page[-1][0]
