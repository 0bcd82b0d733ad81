"""The one statement that checks a request's guesses and, only if they all hold, writes the columns that it changed."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import compress
from operator import ne
from typing import Any, NamedTuple

from django.apps import apps
from django.db import connection

from ledger.core.state import Attempt, EffectKey, Pointer, Run, Step
from ledger.core.unit_of_work import UnitOfWork
from ledger.db import store
from ledger.db.guess.function import GUESSES, ROW_VERSION
from ledger.db.guess.memory import Kept
from ledger.db.guess.store import GuessingStore, Miss
from ledger.db.sql import Insert, as_json, only_statement, quoted
from ledger.db.tables import ATTEMPTS, KEYS, POINTERS, RUNS, STEPS, Table
from ledger.models import Key

Values = tuple[Any, ...]

_TABLES: dict[type, Table[Any]] = {Run: RUNS, Step: STEPS, Attempt: ATTEMPTS}
_BLANK_STEP = STEPS.values(Step("", ""))
_BLANK_ATTEMPT = ATTEMPTS.values(Attempt("", 0))  # An observed run's has no row until it first changes.
_MOST_PARTS = 6  # The run, its attempt, and steps. Each is a part of the statement's text.
_RUN = "(SELECT run FROM checked)"  # Null unless the guesses hold.
_ROW = {
    RUNS.name: f"t.id = {_RUN}",
    ATTEMPTS.name: f"t.run_id = {_RUN} AND t.number = (SELECT attempt FROM checked)",
    # `sql.each_named` says why a step is found in this way.
    STEPS.name: f"""t.ctid = (
        SELECT ctid FROM ledger_step WHERE (run_id, name) >= ({_RUN}, n.name) ORDER BY run_id, name LIMIT 1
    )""",
}


class _Columns(NamedTuple):
    table: Table[Any]
    is_new: bool
    names: tuple[str, ...]


# Each statement has all the columns that any has needed, so that few texts are prepared.
_needed: dict[tuple[str, bool], _Columns] = {}


def values_of(kept: Kept) -> dict[int, Values]:
    """By `id`. Take them before a rule changes any."""
    return {id(one): _TABLES[type(one)].values(one) for one in (kept.run, kept.attempt, *kept.steps)}


def commit(key: Key, kept: Kept, before: dict[int, Values], guessed: GuessingStore, work: UnitOfWork) -> str:
    """Returns the new version of the run's row."""
    parts: list[tuple[Insert | _Columns, object]] = [_changes(RUNS, kept.run, before[id(kept.run)])]
    pointers = []
    for thing in work.touched.values():
        if isinstance(thing, Pointer):
            pointers.append((kept.id, *POINTERS.values(thing)))
        elif isinstance(thing, Step) or (thing is kept.attempt and before[id(thing)] != _BLANK_ATTEMPT):
            parts.append(_changes(_TABLES[type(thing)], thing, before.get(id(thing))))
        elif not isinstance(thing, Run | EffectKey):
            raise Miss
    if len(parts) > _MOST_PARTS:
        raise Miss
    for into, rows in (
        *store.written_rows(key.project_id, {kept.run.name: kept.id}, work),
        (POINTERS.upsert, pointers),
    ):
        if rows:
            parts.append((into, [dict(zip(into.columns, row, strict=True)) for row in rows]))

    keys, locked = sorted(guessed.key_values), work.locked_keys
    guesses = guessed.guesses | {
        "keys": keys,
        "keys_were": [value for one in keys for value in guessed.key_values[one][1:]],
        "keys_are": [value for one in keys for value in KEYS.values(locked.get(one) or EffectKey(one))[1:]],
        "run": kept.id,
        "attempt": kept.attempt.number,
        "project": key.project_id,
        "api_key": key.pk,
        "run_version": kept.version,
        "caller_version": key.row_versions,
    }
    shape, values = zip(*parts, strict=True)
    if not (done := only_statement(_statement(shape), [as_json(one) for one in (guesses, *values)])):
        raise Miss
    return str(done[0][0])


def _changes(table: Table[Any], thing: object, before: Values | None) -> tuple[_Columns, dict[str, Any]]:
    is_new = before is None
    changed = set(compress(table.fields, map(ne, table.values(thing), before or _BLANK_STEP)))
    columns = _needed.get((table.name, is_new)) or _Columns(table, is_new, (table.fields[0],))
    if not changed.issubset(columns.names):
        columns = _needed[table.name, is_new] = columns._replace(names=tuple(sorted(changed.union(columns.names))))
    return columns, {name: getattr(thing, name) for name in columns.names}


@lru_cache(maxsize=100)
def _statement(shape: Sequence[Insert | _Columns]) -> str:
    guesses = ", ".join(f"{name} {kind}" for name, kind in GUESSES.items())
    check = f"""
        SELECT run, attempt FROM json_to_record(%s::json) g({guesses}, attempt bigint)
        WHERE ledger_guesses_hold({", ".join(GUESSES)})
    """
    run, *others = (_insert(one) if isinstance(one, Insert) else _write(one) for one in shape)
    parts = "".join(f", part_{number} AS ({other})" for number, other in enumerate(others))
    return (
        f"WITH checked AS MATERIALIZED ({check}), saved AS ({run} RETURNING {ROW_VERSION.format('t')}){parts}"
        " SELECT * FROM saved"
    )


def _insert(into: Insert) -> str:
    rows = f"json_populate_recordset(NULL::{into.table}, %s::json) n"
    return f"INSERT INTO {into.target} SELECT {quoted(into.columns, 'n.')} FROM checked, {rows} {into.on_conflict}"


def _write(columns: _Columns) -> str:
    table, names = columns.table, columns.names
    fields = next(one for one in apps.get_models() if one._meta.db_table == table.name)._meta
    types = ", ".join(f'"{name}" {fields.get_field(name).db_type(connection)}' for name in names)
    row = f"json_to_record(%s::json) n({types})"
    if columns.is_new:
        literal = connection.ops.compose_sql  # type: ignore[attr-defined]
        blank = dict(zip(table.fields, _BLANK_STEP, strict=True))
        values = ", ".join(f'n."{name}"' if name in names else literal("%s", [blank[name]]) for name in table.fields)
        return f"INSERT INTO {table.insert.target} SELECT checked.run, {values} FROM checked, {row}"
    changes = ", ".join(f'"{name}" = n."{name}"' for name in names)
    return f"UPDATE {table.name} t SET {changes} FROM {row} WHERE {_ROW[table.name]}"
