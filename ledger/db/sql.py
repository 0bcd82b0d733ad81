"""Plain SQL on either database, for the write path: the ORM more than doubles the cost of a write.

On PostgreSQL, statements are prepared and their text does not depend on how many values they take. Lists travel as one
JSON value, since binding values one by one costs more than the database takes to store them.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from itertools import count
from typing import Any

from django.db import DEFAULT_DB_ALIAS, InterfaceError, OperationalError, connection, connections
from django.db.backends.utils import CursorWrapper
from pydantic_core import to_json

Row = tuple[Any, ...]


@cache
def on_postgresql() -> bool:
    return connection.vendor == "postgresql"


def quoted(names: Iterable[str], prefix: str = "") -> str:
    return ", ".join(f'{prefix}"{name}"' for name in names)


def query(sql: str, params: Sequence[Any] = ()) -> list[Row]:
    with connection.cursor() as cursor:
        cursor.execute(sql, params)
        rows: list[Row] = cursor.fetchall()
        return rows


def prepared(sql: str, params: Sequence[Any]) -> list[Row]:
    """As `query`, for one of a fixed number of texts whose best plan does not depend on the values."""
    if not on_postgresql():
        return query(sql, params)
    with _preparing_cursor() as cursor:
        cursor.execute(_numbered(sql), params)
        rows: list[Row] = cursor.fetchall()
        return rows


def first_query(sql: str, params: Sequence[Any]) -> list[Row]:
    """As `prepared`, for the read that opens a request. It takes the place of Django's test of a kept connection."""
    database = connections[DEFAULT_DB_ALIAS]
    if database.connection is None or database.in_atomic_block:
        return prepared(sql, params)
    database.health_check_done = True
    try:
        return prepared(sql, params)
    except (OperationalError, InterfaceError):  # The database has restarted since the connection was last used.
        database.close()
        return prepared(sql, params)


def send(sql: str, params: Sequence[Any]) -> None:
    """As `prepared`, on PostgreSQL, for a statement that numbers its parameters and gives no rows."""
    with _preparing_cursor() as cursor:
        cursor.execute(sql, params)


def query_each(columns: str, table: str, where: str, params: Sequence[Any], values: Collection[Any]) -> list[Row]:
    """One look-up for each value, which `where` calls `n.value`. It may end in ORDER BY and LIMIT. The table is `t`."""
    if not values:
        return []
    if on_postgresql():
        each = f"LATERAL (SELECT {columns} FROM {table} t WHERE {where} OFFSET 0) found"
        sql = f"SELECT found.* FROM json_array_elements_text(%s::json) n(value), {each}"
    else:
        each = f"t.rowid IN (SELECT t.rowid FROM {table} t WHERE {where})"
        sql = f"SELECT {columns} FROM json_each(%s) n CROSS JOIN {table} t WHERE {each}"
    return prepared(sql, [as_json(list(values)), *params])


def look_up(
    columns: str, table: str, unique: tuple[str, str], owner: int, names: Collection[Any], kind: str = "text"
) -> list[Row]:
    """The rows with these names, of this SQL type, through the index on an owner's id and a name. The table is `t`."""
    if on_postgresql() and names:
        each = each_named(table, unique, "(SELECT %s::bigint)", f"n.value::{kind}")
        return prepared(f"SELECT {columns} {each}", [as_json(list(names)), owner, owner])
    where = "t.{0} = %s AND t.{1} = n.value AND t.{1} IS NOT NULL".format(*unique)  # The index may be a partial one.
    return query_each(columns, table, where, [owner], names)


def each_named(table: str, unique: tuple[str, str], owner: str, value: str = "n.value") -> str:
    """PostgreSQL's FROM and WHERE for `look_up`. `owner` is SQL, and the names are a parameter that comes before it.

    Until its statistics catch up, the planner takes every run for a short one, and answers `=` through any index that
    begins with the run: each look-up then reads the whole run. Only the right index gives the order asked for here.
    The plan must be made without the owner's id: given a new run's, the planner expects one row, and sorts the run.
    """
    owner_column, name = (f"t.{column}" for column in unique)
    first = f"({owner_column}, {name}) >= ({owner}, {value}) AND {name} IS NOT NULL ORDER BY {owner_column}, {name}"
    return (
        f"FROM json_array_elements_text(%s::json) n(value), LATERAL (SELECT * FROM {table} t WHERE {first} LIMIT 1) t"
        f" WHERE {owner_column} = {owner} AND {name} = {value}"
    )


def execute(sql: str, params: Sequence[Any] = ()) -> None:
    with connection.cursor() as cursor:
        cursor.execute(sql, params)


def as_json(value: object) -> str:
    return to_json(value).decode()


@lru_cache(maxsize=500)
def _numbered(sql: str) -> str:
    numbers = count(1)
    return re.sub("%s", lambda _: f"${next(numbers)}", sql)


def _preparing_cursor() -> CursorWrapper:
    """Django's own cursors write the values into the statement, which PostgreSQL must then parse and plan each time."""
    database = connections[DEFAULT_DB_ALIAS]
    database.close_if_health_check_failed()
    if database.connection is None or database.closed_in_transaction:
        database.ensure_connection()
    wrap = database.make_debug_cursor if database.queries_logged else database.make_cursor
    with database.wrap_database_errors:
        return wrap(database.Database.RawCursor(database.connection))  # type: ignore[attr-defined]


@contextmanager
def leniently() -> Iterator[None]:
    """Otherwise SQLite's driver fails the whole query on text that is not UTF-8, with the error of an outage."""
    if on_postgresql():
        yield
        return
    connection.ensure_connection()
    driver = connection.connection
    strict, driver.text_factory = driver.text_factory, partial(str, encoding="utf-8", errors="surrogateescape")
    try:
        yield
    finally:
        driver.text_factory = strict
