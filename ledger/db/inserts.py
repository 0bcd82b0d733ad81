"""Writes rows in as few statements as the database allows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import count
from typing import Any

from django.apps import apps
from django.db import connection

from ledger.db import arrays
from ledger.db.pipeline import Pipeline
from ledger.db.sql import Row, as_json, on_postgresql, quoted, send

_MANY = 30  # Rows. From here, PostgreSQL is sent an array for each column in place of an object for each row.


@dataclass(frozen=True, eq=False)
class Insert:
    table: str
    columns: Sequence[str]
    on_conflict: str = ""

    @cached_property
    def target(self) -> str:
        return f"{self.table} ({quoted(self.columns)})"

    def selecting(self, values: Iterable[str], source: str) -> str:
        typed = ", ".join(cast(self.table, name, value) for name, value in zip(self.columns, values, strict=True))
        return f"INSERT INTO {self.target} SELECT {typed} FROM {source} {self.on_conflict}"


Rows = tuple[Insert, Sequence[Row]]


def insert(batches: Iterable[Rows]) -> None:
    """Call it in a transaction. Each batch's rows go in their order. The batches must not depend on each other.

    PostgreSQL stores a large batch while the next is made, which must take no query.
    """
    waiting = (batch for batch in batches if batch[1])
    if not on_postgresql():
        with connection.cursor() as cursor:
            for into, rows in waiting:
                marks = ", ".join(["%s"] * len(into.columns))
                cursor.executemany(f"INSERT INTO {into.target} VALUES ({marks}) {into.on_conflict}", rows)
        return
    small: list[Rows] = []
    with connection.wrap_database_errors, Pipeline() as pipeline:
        for into, rows in waiting:
            if len(rows) < _MANY:
                small.append((into, rows))
            else:
                pipeline.send(*_by_column(into, rows))
        pipeline.result()
    if small:
        send(_by_row(tuple(into for into, _ in small)), [_as_objects(into, rows) for into, rows in small])


def together(statements: Sequence[str]) -> str:
    """As one statement, which returns what the last does."""
    *others, last = statements
    parts = ", ".join(f"part_{number} AS ({other})" for number, other in enumerate(others))
    return f"WITH {parts} {last}" if others else last


def parameters() -> Iterator[str]:
    return map("${}".format, count(1))


def cast(table: str, column: str, value: str) -> str:
    """PostgreSQL's expression for what the column stores, given one for the value or its text."""
    kind, blank = _column(table, column)
    return f"NULLIF({value}::{kind}, {blank})" if blank else f"{value}::{kind}"


@cache
def _column(table: str, name: str) -> tuple[str, str]:
    """Its type, and the value that it stores as null."""
    field: Any = next(one for one in apps.get_models() if one._meta.db_table == table)._meta.get_field(name)
    return field.cast_db_type(connection), getattr(field, "sql_blank", "")


def _as_objects(into: Insert, rows: Sequence[Row]) -> str:
    texts = ((f"\\x{value.hex()}" if type(value) is bytes else value for value in row) for row in rows)
    return as_json([dict(zip(into.columns, row, strict=True)) for row in texts])


@lru_cache(maxsize=200)
def _by_row(targets: tuple[Insert, ...]) -> str:
    return together(
        [
            into.selecting(
                (f'n."{name}"' for name in into.columns), f"json_populate_recordset(NULL::{into.table}, {mark}::json) n"
            )
            for into, mark in zip(targets, parameters(), strict=False)
        ]
    )


def _by_column(into: Insert, rows: Sequence[Row]) -> tuple[str, list[Any]]:
    """A column that is the same in every row is sent once."""
    params: list[Any] = []
    varying = []
    for name, values in zip(into.columns, zip(*rows, strict=True), strict=True):
        varying.append(varies := not params or values.count(values[0]) < len(rows))
        kind, first = _column(into.table, name)[0], values[0]
        if varies:
            params.append(arrays.encode(kind, values))
        else:  # libpq would end a text at a NUL, where PostgreSQL refuses it.
            params.append(first.encode() if kind == "text" and first else first)
    return _from_arrays(into, tuple(varying)), params


@lru_cache(maxsize=200)
def _from_arrays(into: Insert, varying: tuple[bool, ...]) -> str:
    values, each = [], []
    for name, varies, mark in zip(into.columns, varying, parameters(), strict=False):
        values.append(f'n."{name}"' if varies else mark)
        if varies:
            each.append(f'unnest({mark}::{_column(into.table, name)[0]}[]) AS "{name}"')
    return into.selecting(values, f"(SELECT {', '.join(each)}) n")
