"""On PostgreSQL, locks a run and reads what its events will ask about, in one round trip and not four."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from ledger.core.json_text import dumps
from ledger.core.protocol.events import Event
from ledger.core.state import Attempt, Step
from ledger.core.unit_of_work import Preloaded
from ledger.db.sql import Row, each_named, prepared, quoted
from ledger.db.tables import RUNS
from ledger.models.packing import whole

FEW = 20  # Events. Beyond this, the round trips no longer count.

# The sub-queries see the tables as they were before the wait for the lock. That is how they still are, unless the
# run's row has changed meanwhile, as it does with every change to its events, steps or attempts.
_SQL = f"""
    SELECT r.id, {quoted(RUNS.fields, "r.")},
    CASE WHEN r.version = (SELECT ctid FROM ledger_run WHERE id = r.id) THEN json_build_array(
        (SELECT json_agg(ARRAY[t.record, encode(t.packed, 'hex')])
            {each_named("ledger_event", ("run_id", "request"), "r.id")}),
        (SELECT json_agg(t) {each_named("ledger_step", ("run_id", "name"), "r.id")}),
        (SELECT to_json(t) FROM ledger_attempt t WHERE t.run_id = r.id AND t.number = r.attempt)
    )::text END
    FROM (SELECT ctid AS version, * FROM ledger_run WHERE project_id = %s AND name = %s FOR NO KEY UPDATE) r
"""


class Wanted(NamedTuple):
    requests: frozenset[str]
    steps: frozenset[str]

    @classmethod
    def by(cls, events: Sequence[Event]) -> "Wanted | None":
        if len(events) > FEW:
            return None
        return cls(frozenset(one.id for one in events if one.id), frozenset(one.step for one in events if one.step))


def lock(project_id: int, run: str, wanted: Wanted) -> tuple[list[Row], Preloaded | None]:
    """The run's row, if it has one, and what could be read with it."""
    rows = prepared(_SQL, [dumps(list(wanted.requests)), dumps(list(wanted.steps)), project_id, run])
    if not rows or rows[0][-1] is None:
        return [row[:-1] for row in rows], None
    records, steps, attempt = json.loads(rows[0][-1])
    for row in (*(steps or ()), attempt or {}):
        row.pop("run_id", None)
    found = [Step(run, **{name: one for name, one in step.items() if one is not None}) for step in steps or ()]
    records = [json.loads(whole(text, packed and bytes.fromhex(packed))) for text, packed in records or ()]
    return [rows[0][:-1]], Preloaded(
        run, wanted.steps, found, wanted.requests, records, attempt and Attempt(run, **attempt)
    )
