"""Maps the core's state classes to their tables, in plain SQL: the ORM more than doubles the cost of a write."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from operator import attrgetter
from typing import Any, Generic, TypeVar

from django.db import connection

from ledger.core import state

T = TypeVar("T", state.Run, state.Step, state.Attempt, state.Group, state.EffectKey, state.Action)


def query(sql: str, params: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(sql, params)
        rows: list[tuple[Any, ...]] = cursor.fetchall()
        return rows


def write(sql: str, rows: Sequence[Sequence[Any]]) -> None:
    if not rows:
        return
    with connection.cursor() as cursor:
        if len(rows) == 1:
            cursor.execute(sql, rows[0])
        else:
            cursor.executemany(sql, rows)


def marks(count: int) -> str:
    return ", ".join(["%s"] * count)


def quoted(names: Iterable[str], prefix: str = "") -> str:
    return ", ".join(f'{prefix}"{name}"' for name in names)


class Table(Generic[T]):
    """Each row belongs to an `owner`, a run or a project, whose id is its first column."""

    def __init__(self, kind: type[T], name: str, owner: str, unique: Sequence[str]) -> None:
        self.kind: type[T] = kind
        self.name = name
        self.fields = [field.name for field in fields(kind) if field.name != "run"]
        self.values = attrgetter(*self.fields)
        self.columns = quoted(self.fields, "t.")
        self._in_run = owner == "run_id"
        insert = f"INSERT INTO {name} ({owner}, {quoted(self.fields)}) VALUES ({marks(len(self.fields) + 1)})"
        conflict = f"{insert} ON CONFLICT ({quoted(unique)}) DO UPDATE SET "
        self.upsert = conflict + ", ".join(f'"{one}" = excluded."{one}"' for one in self.fields if one not in unique)
        # Takes the row's lock whether or not it exists yet, and changes nothing.
        self.lock = conflict + f'"{self.fields[-1]}" = {name}."{self.fields[-1]}"'

    def select(self, where: str, params: Sequence[Any], columns: str = "") -> list[T]:
        """The table is `t` in `where`, and its run `r`."""
        if self._in_run:
            sql = f"SELECT r.name, {columns or self.columns} FROM {self.name} t JOIN ledger_run r ON r.id = t.run_id"
        else:
            sql = f"SELECT {self.columns} FROM {self.name} t"
        return [self.kind(*row) for row in query(f"{sql} WHERE {where}", params)]


RUNS = Table(state.Run, "ledger_run", "project_id", ("project_id", "name"))
STEPS = Table(state.Step, "ledger_step", "run_id", ("run_id", "name"))
ATTEMPTS = Table(state.Attempt, "ledger_attempt", "run_id", ("run_id", "number"))
GROUPS = Table(state.Group, "ledger_group", "run_id", ("run_id", "name"))
KEYS = Table(state.EffectKey, "ledger_effectkey", "project_id", ("project_id", "fingerprint"))
ACTIONS = Table(state.Action, "ledger_action", "run_id", ("id",))
