"""Turns what the rules wrote and changed into rows."""

from collections.abc import Iterable, Mapping
from typing import Any

from django.db import connection

from ledger import models
from ledger.core import long_values, payload_fields
from ledger.core.json_text import Json
from ledger.core.records import COPIES, Written, copies
from ledger.core.rules.erasure import By
from ledger.core.state import EffectKey, Run
from ledger.db.inserts import Insert, Rows, insert
from ledger.db.sql import Row
from ledger.db.tables import (
    ACTIONS,
    DOUBTS,
    ITEMS,
    KEYS,
    OF_A_RUN,
    RUNS,
    Table,
    overwriting,
)
from ledger.models.packing import is_packable, pack
from ledger.models.spans import ERASED_LINK

_EVENTS = Insert("ledger_event", ("run_id", "seq", "project_id", *COPIES, "hash", "record", "packed"))
_PAYLOADS = Insert("ledger_payload", ("run_id", "seq", "text", "packed"))
_RUN_UPDATES = Insert(
    "ledger_run", ("id", "project_id", *RUNS.fields), overwriting("ledger_run", RUNS.fields[1:], ["id"])
)


def event_rows(project_id: int, ids: Mapping[str, int], written: Iterable[Written]) -> Rows:
    rows: list[Row] = []
    for record, text, digest, _ in written:
        is_packed = is_packable(record["type"], "milestone" in record, text)
        stored = ("", "", pack(text, checksum=True)) if is_packed else (digest, text, None)
        rows.append((ids[record["run"]], record["seq"], project_id, *copies(record), *stored))
    return _EVENTS, rows


def payload_rows(ids: Mapping[str, int], written: Iterable[Written]) -> Rows:
    rows: list[Row] = []
    for record, _, _, payload in written:
        if payload and is_packable(record["type"], "milestone" in record, payload):
            rows.append((ids[record["run"]], record["seq"], "", pack(payload)))
        elif payload:
            rows.append((ids[record["run"]], record["seq"], payload, None))
    return _PAYLOADS, rows


def save_state(project_id: int, ids: dict[str, int], things: Iterable[Any]) -> None:
    insert(state_rows(project_id, ids, things, {}))


def state_rows(
    project_id: int, ids: dict[str, int], things: Iterable[Any], stored: Mapping[int, Mapping[str, str]]
) -> list[Rows]:
    def values(table: Table[Any], thing: Any) -> list[Any]:
        return table.changed_values(thing, stored.get(id(thing), {}))

    by_kind: dict[type, list[Any]] = {}
    for thing in things:
        by_kind.setdefault(type(thing), []).append(thing)
    return [
        (_RUN_UPDATES, [(ids[run.name], project_id, *values(RUNS, run)) for run in by_kind.get(Run, ())]),
        (KEYS.upsert, [(project_id, *KEYS.values(key)) for key in by_kind.get(EffectKey, ())]),
        *(
            (table.upsert, [(ids[thing.run], *values(table, thing)) for thing in by_kind.get(table.kind, ())])
            for table in (*OF_A_RUN, ACTIONS, ITEMS, DOUBTS)
        ),
    ]


# Seconds until the worker clears SQLite's files. Whoever asks for an erasure usually does that first. Retention
# erases all day long, and must not have the whole file searched each time.
_REQUESTED, _RETENTION = 30, 86_400


def erase_values(project_id: int, run_id: int, record: Json) -> None:
    """The counterpart of `apply.erase_values`, for the rows that the transaction did not load."""
    models.Payload.objects.filter(run=run_id, seq__lt=record["seq"]).delete()
    steps = models.Step.objects.filter(run=run_id)
    steps.filter(evidence_seq=0).update(**payload_fields.ERASED_STEP, evidence="{}")
    steps.filter(evidence_seq__gt=0).update(**payload_fields.ERASED_STEP, evidence=long_values.NO_EVIDENCE)
    models.Attempt.objects.filter(run=run_id).update(**payload_fields.ERASED_ATTEMPT)
    models.Action.objects.filter(run=run_id).exclude(last_error="").update(last_error="")
    of_trace = {"project": project_id, "trace": record["run"]}
    models.SpanLink.objects.filter(**of_trace).update(**ERASED_LINK)
    models.SpanMessage.objects.filter(**of_trace).delete()
    if connection.vendor == "sqlite":
        wait = _RETENTION if record["facts"]["by"] == By.RETENTION else _REQUESTED
        models.Residue.objects.create(due_at=record["recorded_at"] + wait)
