"""Writes what a guess has changed, column by column. Its statements do nothing unless the guesses hold."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, compress, count, islice
from operator import itemgetter, ne
from typing import Any, NamedTuple

from django.db import connection

from ledger.core.state import Attempt, EffectKey, Pointer, Run, Step
from ledger.core.unit_of_work import UnitOfWork
from ledger.db import saving
from ledger.db.guess.function import HOLD, ROW_VERSION
from ledger.db.guess.memory import Kept
from ledger.db.guess.store import Miss
from ledger.db.inserts import Insert, cast, parameters, together
from ledger.db.pipeline import Transaction
from ledger.db.sql import Row
from ledger.db.tables import ATTEMPTS, KEYS, POINTERS, RUNS, STEPS, Table

_TABLES: dict[type, Table[Any]] = {Run: RUNS, Step: STEPS, Attempt: ATTEMPTS, Pointer: POINTERS}
_BLANK_STEP = STEPS.values(Step("", ""))
_BLANK_ATTEMPT = ATTEMPTS.values(Attempt("", 0))  # An observed run's has no row until it first changes.
_BLANK_POINTER = (None,) * len(POINTERS.fields)
_MOST_ROWS = 8  # Of one kind. Each is a part of the statement's text.
_RUN = "$1::bigint"
# Each takes the row's name. `sql.each_named` says why a step is found in this way.
_ROW = {
    RUNS: f"t.id = {_RUN} AND t.name = {{}}",
    ATTEMPTS: f"t.run_id = {_RUN} AND t.number = {{}}",
    POINTERS: f"t.run_id = {_RUN} AND t.name = {{}}",
    STEPS: f"""t.ctid = (
        SELECT ctid FROM ledger_step WHERE (run_id, name) >= ({_RUN}, {{}}) ORDER BY run_id, name LIMIT 1
    )""",
}


class _Change:
    def __init__(self, table: Table[Any], is_new: bool, places: list[int]) -> None:
        self.table, self.is_new = table, is_new
        self.places = places  # Of the columns that are written. The first has the row's name.
        others = [place for place in range(len(table.fields)) if place not in places]
        self.of_others: Callable[[Row], object] = itemgetter(*others) if others else len


class _Rows(NamedTuple):
    into: Insert
    rows: int


# Each statement has all the columns that any has needed, so that few texts are prepared.
_needed: dict[tuple[Table[Any], bool], _Change] = {}


def send(pipeline: Transaction, project_id: int, kept: Kept, work: UnitOfWork) -> None:
    """Call it after the last check. It commits too, and its last statement returns the run's new version."""
    before = dict(zip(map(id, (kept.run, kept.attempt, *kept.steps)), kept.values, strict=True))
    steps = [one for one in work.touched.values() if type(one) is Step]
    if max(len(steps), len(work.written)) > _MOST_ROWS:
        raise Miss
    params: list[Any] = [kept.id]
    shape: list[_Change | _Rows] = [_change(step, before.get(id(step)), params) for step in steps]
    if steps and pipeline.overlaps:  # With their many indexes, they take PostgreSQL as long as the rest takes to make.
        pipeline.send(_text(tuple(shape)), params)
        params, shape = [kept.id], []
    pointers: list[Row] = []
    keys: list[Row] = []
    for thing in work.touched.values():
        kind: type = type(thing)
        if thing is kept.attempt and before[id(thing)] != _BLANK_ATTEMPT:
            shape.append(_change(thing, before[id(thing)], params))
        elif isinstance(thing, Pointer) and thing.name in kept.pointers:  # An update costs half of an upsert.
            shape.append(_change(thing, _BLANK_POINTER, params))
        elif kind is Pointer:
            pointers.append((kept.id, *POINTERS.values(thing)))
        elif kind is EffectKey:
            keys.append((project_id, *KEYS.values(thing)))
        elif kind is not Run and kind is not Step:
            raise Miss
    if max(len(shape), len(pointers), len(keys)) > _MOST_ROWS:
        raise Miss
    ids = {kept.run.name: kept.id}
    written = saving.event_rows(project_id, ids, work.written), saving.payload_rows(ids, work.written)
    for into, rows in (*written, (POINTERS.upsert, pointers), (KEYS.upsert, keys)):
        if rows:
            shape.append(_Rows(into, len(rows)))
            params += chain.from_iterable(rows)
    shape.append(_change(kept.run, before[id(kept.run)], params))
    pipeline.commit(_text(tuple(shape)), params)


def _change(thing: object, before: Row | None, params: list[Any]) -> _Change:
    """Adds its values to `params`."""
    table = _TABLES[type(thing)]
    is_new, now, was = before is None, table.values(thing), before or _BLANK_STEP
    change = _needed.get((table, is_new))
    if not change or change.of_others(now) != change.of_others(was):
        places = {0, *(change.places if change else ()), *compress(count(), map(ne, now, was))}
        change = _needed[table, is_new] = _Change(table, is_new, sorted(places))
    params += map(now.__getitem__, change.places)
    return change


@lru_cache(maxsize=200)
def _text(shape: Sequence[_Change | _Rows]) -> str:
    marks = islice(parameters(), 1, None)  # The first is the run's id.
    return together([_insert(one, marks) if isinstance(one, _Rows) else _write(one, marks) for one in shape])


def _insert(part: _Rows, marks: Iterator[str]) -> str:
    into = part.into
    rows = (", ".join(cast(into.table, name, next(marks)) for name in into.columns) for _ in range(part.rows))
    values = ", ".join(f"({row})" for row in rows)
    return f"INSERT INTO {into.target} SELECT * FROM (VALUES {values}) n WHERE {HOLD} {into.on_conflict}"


def _write(change: _Change, marks: Iterator[str]) -> str:
    table = change.table
    given = {name: cast(table.name, name, next(marks)) for name in map(table.fields.__getitem__, change.places)}
    if change.is_new:
        literal = connection.ops.compose_sql  # type: ignore[attr-defined]
        blanks = zip(table.fields, _BLANK_STEP, strict=True)
        values = (given.get(name) or cast(table.name, name, literal("%s", [blank])) for name, blank in blanks)
        return f"INSERT INTO {table.insert.target} SELECT {_RUN}, {', '.join(values)} WHERE {HOLD}"
    row = _ROW[table].format(named := given.pop(table.fields[0]))
    changes = ", ".join(f'"{name}" = {value}' for name, value in (given or {table.fields[0]: named}).items())
    returning = f"RETURNING {ROW_VERSION.format('t')}" if table is RUNS else ""
    return f"UPDATE {table.name} t SET {changes} WHERE {HOLD} AND {row} {returning}"
