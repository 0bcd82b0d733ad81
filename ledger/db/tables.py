"""Maps the core's state classes to their tables."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields
from operator import attrgetter
from typing import Any, Generic, TypeVar

from ledger.core import state
from ledger.core.unit_of_work import Thing
from ledger.db.inserts import Insert
from ledger.db.sql import look_up, prepared, query, query_each, quoted
from ledger.models.columns import SPARSE, SPARSE_COLUMNS

T = TypeVar("T", bound=Thing)


# These hold JSON that may be large and seldom changes. In an upsert, an empty text leaves one as it is.
_LARGE = ("declaration", "evidence", "labels")
_BLANKS = {one.name: SPARSE_COLUMNS[one.type].sql_blank for one in fields(state.Step) if one.name in SPARSE}


def overwriting(table: str, names: Sequence[str], unique: Sequence[str]) -> str:
    def value(name: str) -> str:
        return f"COALESCE(NULLIF(excluded.{name}, ''), {table}.{name})" if name in _LARGE else f'excluded."{name}"'

    changed = ", ".join(f'"{name}" = {value(name)}' for name in names if name not in unique)
    return f"ON CONFLICT ({quoted(unique)}) DO UPDATE SET {changed}"


class Table(Generic[T]):
    """Each row belongs to an `owner`, a run or a project, whose id is its first column."""

    def __init__(self, kind: type[T], name: str, owner: str, unique: Sequence[str]) -> None:
        self.kind: type[T] = kind
        self.name = name
        self.fields = [field.name for field in fields(kind) if field.name != "run"]
        self.values = attrgetter(*self.fields)
        self.columns = self.selecting(self.fields)
        columns = (owner, *self.fields)
        self.insert = Insert(name, columns)
        self.upsert = Insert(name, columns, overwriting(name, self.fields, unique))
        # Takes the row's lock whether or not it exists yet, and changes nothing.
        last = self.fields[-1]
        self.lock = Insert(name, columns, f'ON CONFLICT ({quoted(unique)}) DO UPDATE SET "{last}" = {name}."{last}"')
        self._run = "(SELECT name FROM ledger_run WHERE id = t.run_id), " if owner == "run_id" else ""
        self._name = (owner, self.fields[0])

    def selecting(self, names: Sequence[str]) -> str:
        sparse = _BLANKS if self.kind is state.Step else {}
        return ", ".join(
            f'COALESCE(t."{name}", {sparse[name]}) AS "{name}"' if name in sparse else f't."{name}"' for name in names
        )

    def changed_values(self, thing: T, stored: Mapping[str, str]) -> list[Any]:
        """For an upsert. `stored` has the large texts of its row."""
        values = list(self.values(thing))
        for name, text in stored.items():
            if getattr(thing, name) == text:
                values[self.fields.index(name)] = ""
        return values

    def select(self, where: str, params: Sequence[Any], columns: str = "") -> list[T]:
        """The table is `t` in `where`. Planned each time, as the best way through a run depends on its length."""
        return [self.kind(*row) for row in query(self.statement(where, columns), params)]

    def statement(self, where: str, columns: str = "") -> str:
        return f"SELECT {self._run}{columns or self.columns} FROM {self.name} t WHERE {where}"

    def one(self, owner: int, name: object) -> T | None:
        """For a table whose only index is its key."""
        where = 't.{} = %s AND t."{}" = %s'.format(*self._name)
        rows = prepared(self.statement(where), [owner, name])
        return self.kind(*rows[0]) if rows else None

    def named(self, owner: int, names: Collection[str]) -> list[T]:
        return [self.kind(*row) for row in look_up(self._run + self.columns, self.name, self._name, owner, names)]

    def select_each(self, where: str, params: Sequence[Any], values: Collection[str], columns: str = "") -> list[T]:
        rows = query_each(self._run + (columns or self.columns), self.name, where, params, values)
        return [self.kind(*row) for row in rows]


RUNS = Table(state.Run, "ledger_run", "project_id", ("project_id", "name"))
STEPS = Table(state.Step, "ledger_step", "run_id", ("run_id", "name"))
ATTEMPTS = Table(state.Attempt, "ledger_attempt", "run_id", ("run_id", "number"))
GROUPS = Table(state.Group, "ledger_group", "run_id", ("run_id", "name"))
POINTERS = Table(state.Pointer, "ledger_pointer", "run_id", ("run_id", "name"))
KEYS = Table(state.EffectKey, "ledger_effectkey", "project_id", ("project_id", "fingerprint"))
ACTIONS = Table(state.Action, "ledger_action", "run_id", ("id",))
APPROVALS = Table(state.Approval, "ledger_approval", "run_id", ("id",))
HITS = Table(state.Hit, "ledger_hit", "run_id", ("run_id", "name"))
ITEMS = Table(state.Item, "ledger_item", "run_id", ("run_id", "name"))
DOUBTS = Table(state.Doubt, "ledger_doubt", "run_id", ("run_id", "name"))
OF_A_RUN: tuple[Table[Any], ...] = (STEPS, ATTEMPTS, GROUPS, POINTERS, APPROVALS, HITS)  # What its events add up to.
