"""What the events add up to, worked out on a scratch file, so that memory does not grow with a run or a project."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice, starmap
from typing import Any, NamedTuple

from django.db import connection

from ledger.audit import reading
from ledger.core import apply, state
from ledger.core.enums import ActionStatus
from ledger.core.json_text import Json, line
from ledger.core.memory_store import MemoryStore
from ledger.core.unit_of_work import UnitOfWork
from ledger.db.project_settings import settings_of
from ledger.db.sql import leniently
from ledger.db.tables import ACTIONS, APPROVALS, ATTEMPTS, GROUPS, HITS, KEYS, OF_A_RUN, RUNS, STEPS, T, Table
from ledger.models import Project

PAGE = 200  # Events or rows in memory at once. Each may hold megabytes.
_OPERATIONAL = ("lease_until", "next_timeout", "quiet_until", "due_at", "unsealed")
_OF_AN_ACTION = ("type", "step", "seq", "open")  # The rest changes with each delivery, which no event records.
_ENDED = (ActionStatus.SUCCEEDED, ActionStatus.FAILED, ActionStatus.CANCELLED)
_TABLES = {table.kind: table for table in (*OF_A_RUN, ACTIONS, KEYS)}
_MOST_HELD = 2_000  # Rows in memory. One record may change a thousand steps.
_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE thing (kind TEXT, name TEXT, seq INT, met INT, fields TEXT, PRIMARY KEY (kind, name));
CREATE TABLE replayed (run INTEGER PRIMARY KEY, seq INT);
"""


class Difference(NamedTuple):
    """Between a row and the events."""

    row: str  # Empty for the run's own.
    fault: str = ""  # Where the whole row is missing, or should be.
    field: str = ""
    stored: Any = None
    replayed: Any = None


class Replay(MemoryStore):
    """Give it each run of a project in turn, and then ask about the keys, which they share."""

    def __init__(self, project: Project) -> None:
        super().__init__()
        self._project, self._settings = project, settings_of(project)
        self._scratch = sqlite3.connect("")  # A private file, which SQLite deletes.
        self._scratch.executescript(_SCHEMA)
        self.current = state.Run("")

    def close(self) -> None:
        self._scratch.close()

    def of_run(self, run_id: int, name: str) -> Iterator[Difference]:
        """Read it within one snapshot."""
        self._scratch.executemany("DELETE FROM thing WHERE kind = ?", [(table.name,) for table in (*OF_A_RUN, ACTIONS)])
        (stored,) = _owned(RUNS, "id", run_id)
        # Events in format 1 do not say whether they come from a log, so there the row's word stands.
        run = self.current = state.Run(name, from_log=stored.from_log)
        events = reading.events(self._project.pk, run_id)
        for first in events:
            work = UnitOfWork(self, self._settings, 0.0)
            for event in chain([first], islice(events, PAGE - 1)):
                record = json.loads(event.record)
                apply.replay(work, record, event.hash, json.loads(event.payload or "{}"))
                self._keep(self._actions(record))
                if len(work.touched) > _MOST_HELD:
                    break
            self._keep(work.touched.values())
        self._scratch.execute("INSERT INTO replayed VALUES (?, ?)", (run_id, run.seq))
        for field in _OPERATIONAL:
            setattr(run, field, getattr(stored, field))
        yield from _unequal("", RUNS.fields, stored, run)
        for table in OF_A_RUN:
            yield from self._compare(table, _owned(table, "run_id", run_id))

    def of_actions(self, run_id: int) -> Iterator[Difference]:
        """Those of the run that was replayed last, in the same snapshot."""
        return self._compare(ACTIONS, _owned(ACTIONS, "run_id", run_id), _OF_AN_ACTION)

    def of_keys(self) -> Iterator[Difference]:
        """Read it within one snapshot, which may be later than those of the runs."""
        self._catch_up()
        yield from self._compare(KEYS, filter(_is_changed, _owned(KEYS, "project_id", self._project.pk)))

    def things(self, table: Table[Any]) -> Iterator[list[Any]]:
        rows = self._scratch.execute("SELECT seq, fields FROM thing WHERE kind = ?", (table.name,))
        while page := rows.fetchmany(PAGE):
            yield [self._opened(table, *row) for row in page]

    # What `apply` asks of a store

    def run(self, name: str) -> state.Run:
        return self.current

    def keys(self, fingerprints: Collection[str]) -> list[state.EffectKey]:
        return [self._get(KEYS, one) or state.EffectKey(one) for one in fingerprints]

    def steps(self, run: str, names: Collection[str]) -> list[state.Step]:
        return [step for name in names if (step := self._get(STEPS, name))]

    def attempt(self, run: str, number: int) -> state.Attempt | None:
        return self._get(ATTEMPTS, number)

    def group(self, run: str, name: str) -> state.Group | None:
        return self._get(GROUPS, name)

    def approval(self, run: str, name: str) -> state.Approval | None:
        return self._get(APPROVALS, name)

    def hit(self, run: str, name: str) -> state.Hit | None:
        return self._get(HITS, name)

    def _actions(self, record: Json) -> Iterator[state.Action]:
        for name, said in record["facts"].get("actions", {}).items():
            made = state.Action(record["run"], name, said["type"], "", record["seq"], step=said["step"])
            action = self._get(ACTIONS, name) or made
            action.open = said["status"] not in _ENDED
            yield action

    def _catch_up(self) -> None:
        """With what runs have done to keys since they were replayed."""
        for run_id, _, seq, _ in reading.runs(self._project.pk):
            (seen,) = self._scratch.execute("SELECT seq FROM replayed WHERE run = ?", (run_id,)).fetchone() or (0,)
            for event in reading.events(self._project.pk, run_id, after=seen) if seen != seq else ():
                for fingerprint, facts in json.loads(event.record)["changes"].get("keys", {}).items():
                    if facts["version"] > self.keys([fingerprint])[0].version:
                        self._keep([state.EffectKey(fingerprint, **facts)])

    def _compare(self, table: Table[Any], rows: Iterable[Any], fields: Iterable[str] = ()) -> Iterator[Difference]:
        kind = table.kind.__name__.lower()
        for stored in rows:
            name = getattr(stored, table.fields[0])
            if replayed := self._get(table, name):
                self._scratch.execute("UPDATE thing SET met = 1 WHERE kind = ? AND name = ?", (table.name, repr(name)))
                yield from _unequal(f"{kind} {line(str(name))}", fields or table.fields, stored, replayed)
            else:
                yield Difference(f"{kind} {line(str(name))}", "is stored, but no event made it")
        for (text,) in self._scratch.execute("SELECT fields FROM thing WHERE kind = ? AND NOT met", (table.name,)):
            yield Difference(f"{kind} {json.loads(text)[0]}", "is missing")

    def _keep(self, things: Iterable[Any]) -> None:
        for thing in things:
            if table := _TABLES.get(type(thing)):
                values = table.values(thing)
                row = table.name, repr(values[0]), self.current.seq, json.dumps(values)
                self._scratch.execute("REPLACE INTO thing VALUES (?, ?, ?, 0, ?)", row)

    def _get(self, table: Table[T], name: object) -> T | None:
        sql = "SELECT seq, fields FROM thing WHERE kind = ? AND name = ?"
        row = self._scratch.execute(sql, (table.name, repr(name))).fetchone()
        return self._opened(table, *row) if row else None

    def _opened(self, table: Table[T], kept_at: int, text: str) -> T:
        values = json.loads(text)
        thing = table.kind(*(values if table.kind is state.EffectKey else [self.current.name, *values]))
        if kept_at < self.current.erased_seq and isinstance(thing, state.Step | state.Attempt):
            apply.erase_values([thing])
        return thing


def _is_changed(key: state.EffectKey) -> bool:
    """A key that no record has changed is only a lock."""
    return key != state.EffectKey(key.fingerprint)


def _unequal(row: str, fields: Iterable[str], stored: object, replayed: object) -> Iterator[Difference]:
    for field in fields:
        if getattr(stored, field) != getattr(replayed, field):
            yield Difference(row, "", field, getattr(stored, field), getattr(replayed, field))


def _owned(table: Table[T], owner: str, owner_id: int) -> Iterator[T]:
    """Many are read through a cursor. Until its statistics catch up, PostgreSQL would sort them all for each page."""
    where = f't.{owner} = %s ORDER BY t."{table.fields[0]}"'
    with leniently():
        few = table.select(f"{where} LIMIT {PAGE}", [owner_id])
    if len(few) < PAGE:
        yield from few
        return
    with connection.chunked_cursor() as cursor:
        cursor.execute(table.statement(where), [owner_id])
        while True:
            with leniently():
                page = cursor.fetchmany(PAGE)
            if not page:
                return
            yield from starmap(table.kind, page)
