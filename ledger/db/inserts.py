"""Writes rows in as few statements as the database allows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import count
from typing import Any

from django.apps import apps
from django.db import connection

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


def insert(*batches: tuple[Insert, Sequence[Row]]) -> None:
    """Each batch's rows go in their order. The batches must not depend on each other."""
    waiting = [(into, rows) for into, rows in batches if rows]
    if not on_postgresql():
        with connection.cursor() as cursor:
            for into, rows in waiting:
                marks = ", ".join(["%s"] * len(into.columns))
                cursor.executemany(f"INSERT INTO {into.target} VALUES ({marks}) {into.on_conflict}", rows)
        return
    shape: list[tuple[Insert, tuple[bool, ...]]] = []
    params: list[Any] = []
    for into, rows in waiting:
        if len(rows) < _MANY:
            shape.append((into, ()))
            params.append(as_json([dict(zip(into.columns, row, strict=True)) for row in rows]))
        else:
            columns = list(zip(*rows, strict=True))
            varying = (True, *(column.count(column[0]) < len(rows) for column in columns[1:]))
            shape.append((into, varying))
            params += (as_json(one) if varies else one[0] for one, varies in zip(columns, varying, strict=True))
    if shape:
        send(_statement(tuple(shape)), as_texts(params))


def binary(value: bytes) -> bytes | str:
    """As a row takes it."""
    return f"\\x{value.hex()}" if on_postgresql() else value


def as_texts(values: Iterable[Any]) -> list[str | None]:
    """For parameters. The driver would prepare a statement anew for each mix of their Python types."""
    return [value if value is None else str(value) for value in values]


def parameters() -> Iterator[str]:
    return map("${}".format, count(1))


def cast(table: str, column: str, value: str) -> str:
    """PostgreSQL's expression for what the column stores, given one for the value or its text."""
    field = _model(table)._meta.get_field(column)
    typed = f"{value}::{field.cast_db_type(connection)}"
    return f"NULLIF({typed}, {field.sql_blank})" if hasattr(field, "sql_blank") else typed


@cache
def _model(table: str) -> Any:
    return next(one for one in apps.get_models() if one._meta.db_table == table)


@lru_cache(maxsize=200)
def _statement(shape: tuple[tuple[Insert, tuple[bool, ...]], ...]) -> str:
    marks = parameters()
    *others, last = (f"INSERT INTO {into.target} {_rows(into, how, marks)} {into.on_conflict}" for into, how in shape)
    parts = ", ".join(f"part_{number} AS ({other})" for number, other in enumerate(others))
    return f"WITH {parts} {last}" if others else last


def _rows(into: Insert, varying: tuple[bool, ...], marks: Iterator[str]) -> str:
    values = {name: f'n."{name}"' for name in into.columns}
    if varying:
        arrays: dict[str, str] = {}
        for name, varies in zip(into.columns, varying, strict=True):
            (arrays if varies else values)[name] = next(marks)
        each = ", ".join(f"json_array_elements_text({mark}::json)" for mark in arrays.values())
        source = f"ROWS FROM ({each}) n({quoted(arrays)})"
    else:
        source = f"json_populate_recordset(NULL::{into.table}, {next(marks)}::json) n"
    return f"SELECT {', '.join(cast(into.table, name, value) for name, value in values.items())} FROM {source}"
