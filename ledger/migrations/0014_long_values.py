"""Takes the long values out of steps, a step at a time. Their payloads have them."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, cast

from django.db import migrations

from ledger.core import apply, long_values
from ledger.core.errors import UNREADABLE
from ledger.core.json_text import Json, dumps
from ledger.core.state import Run, Step
from ledger.db.sql import Row, execute, leniently, prepared, query

_PAGE = 1_000
_STEPS = f"""
    SELECT run_id, name, length(declaration) > %s OR length(evidence) > %s FROM ledger_step
    WHERE (run_id, name) > (%s, %s) ORDER BY run_id, name LIMIT {_PAGE}
"""
_STEP = "SELECT declaration, evidence, evidence_seq, trail FROM ledger_step WHERE run_id = %s AND name = %s"
_EVENT = """
    SELECT e.record, p.text FROM ledger_event e LEFT JOIN ledger_payload p ON p.run_id = e.run_id AND p.seq = e.seq
    WHERE e.run_id = %s AND e.seq = %s
"""
_ABRIDGE = "UPDATE ledger_step SET declaration = %s, evidence = %s, title = %s WHERE run_id = %s AND name = %s"

Opened = tuple[Json, apply.EventContext]  # What an event changed of steps, and the event.


def abridge_steps(apps: Any, schema_editor: Any) -> None:
    opened = lru_cache(maxsize=8)(_opened)  # A plan is read once, and not once for each of its steps.
    with leniently():
        for run_id, name in _long_steps():
            with suppress(*UNREADABLE):  # It is damaged, and `verify` names it.
                _abridge(run_id, name, opened)


def _long_steps() -> Iterator[Row]:
    last: Row = (-1, "")
    while page := query(_STEPS, [long_values.LONGEST, long_values.LONGEST, *last]):
        yield from (row[:2] for row in page if row[2])
        last = page[-1][:2]


def _abridge(run_id: int, name: str, opened: Callable[[int, int], Opened]) -> None:
    """Only if the payloads give back all that the row has."""
    ((declaration, evidence, evidence_seq, trail),) = prepared(_STEP, [run_id, name])
    step = Step("", name, evidence_seq=evidence_seq)
    for seq in _seqs(run_id, name, trail):
        changes, event = opened(run_id, seq)
        apply.to_texts(event, step, changes.get(name, {}))
    whole = step.copy({})
    long_values.restore(
        [(run_id, whole)], lambda places: ((*at, _payload(opened(*at)[1])) for at in places), with_evidence=True
    )
    if (whole.declaration, whole.evidence) == (declaration, evidence):
        execute(_ABRIDGE, [step.declaration, step.evidence, step.title, run_id, name])


def _seqs(run_id: int, name: str, trail: str) -> list[int]:
    if not apply.is_cut(trail):
        return [int(seq) for seq in trail.split()]
    sql = "SELECT seq FROM ledger_event WHERE run_id = %s AND replace(record, %s, '') <> record ORDER BY seq"
    return [seq for (seq,) in query(sql, [run_id, f"{dumps(name)}:{{"])]


def _opened(run_id: int, seq: int) -> Opened:
    ((text, sent),) = prepared(_EVENT, [run_id, seq])
    record, payload = json.loads(text), json.loads(sent or "{}")
    content, findings = payload.get("content", {}), payload.get("findings", {}) | {"replayed": True}
    event = apply.EventContext(cast(Any, None), Run(""), seq, 0.0, record["type"], content, findings)
    return record["changes"].get("steps", {}), event


def _payload(event: apply.EventContext) -> Json:
    return {"content": event.content, "findings": event.findings}


class Migration(migrations.Migration):
    dependencies = (("ledger", "0013_secrets"),)

    operations = (migrations.RunPython(abridge_steps),)
