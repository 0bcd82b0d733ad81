"""The database behind a `UnitOfWork`: takes the locks, answers the rules' look-ups, and saves what they changed."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from ledger import models
from ledger.core.gates.definitions import Controls
from ledger.core.json_text import Json
from ledger.core.requests import Request
from ledger.core.state import Action, Approval, Attempt, Doubt, EffectKey, Group, Hit, Item, Pointer, Run, Step
from ledger.core.store import LAST, Reuse, Taken
from ledger.core.unit_of_work import Preloaded, Thing, UnitOfWork
from ledger.db import controls, liveness, prefetch, saving
from ledger.db.guess.function import ROW_VERSION
from ledger.db.inserts import Rows, insert
from ledger.db.payloads import read as read_payloads
from ledger.db.sql import Row, execute, look_up, on_postgresql, prepared, query_each
from ledger.db.tables import (
    ACTIONS,
    APPROVALS,
    ATTEMPTS,
    DOUBTS,
    GROUPS,
    HITS,
    ITEMS,
    KEYS,
    POINTERS,
    RUNS,
    STEPS,
)
from ledger.models import packing

_ALL = 1 << 62  # The databases spell "no limit" differently.
_HEAD_START = 150  # Steps, which PostgreSQL stores while the rows of the others are made.
_RUN_NAME = ("project_id", "name")
_MARKED = "t.mark > 0.0"  # To the letter as in the indexes, or SQLite reads the whole table.
_STEP_FACTS = STEPS.selecting(STEPS.fields[: STEPS.fields.index("trail")])


class Unlocked(Exception):
    """The rules need a lock that cannot be taken now without risking a deadlock. Start again, with it."""

    def __init__(self, runs: Iterable[str] = (), keys: Iterable[str] = ()) -> None:
        super().__init__()
        self.runs = set(runs)
        self.keys = set(keys)


class DatabaseStore:
    """Every transaction locks its runs, its keys and then its limits, each in order, so none waits in a circle."""

    def __init__(
        self, project_id: int, runs: Collection[str], keys: Collection[str], wanted: prefetch.Wanted | None = None
    ) -> None:
        self.project_id = project_id
        self.ids: dict[str, int] = {}
        self._runs: dict[str, Run] = {}
        self._stored_texts: dict[int, dict[str, str]] = {}
        self._keys: dict[str, EffectKey] = {}
        self._last_key = ""
        self._requests: dict[str, dict[str, Request]] = {}
        self.preloaded: Preloaded | None = None
        self._lock_runs(sorted(runs), wanted)
        if keys:
            self.keys(keys)

    def _lock_runs(self, names: list[str], wanted: prefetch.Wanted | None) -> None:
        if len(names) == 1 and wanted and on_postgresql():
            rows, self.preloaded = prefetch.lock(self.project_id, names[0], wanted)
            self._adopt_runs(rows)
        elif len(names) == 1:  # One run that exists needs no write.
            lock = " FOR NO KEY UPDATE" if on_postgresql() else ""
            sql = f"SELECT id, {RUNS.columns} FROM ledger_run t WHERE project_id = %s AND name = %s{lock}"
            self._adopt_runs(prepared(sql, [self.project_id, *names]))
        if len(self._runs) < len(names):
            insert([(RUNS.lock, [(self.project_id, *RUNS.values(Run(name))) for name in names])])
            self._read_runs(names)

    def _read_runs(self, names: list[str]) -> None:
        self._adopt_runs(look_up(f"t.id, {RUNS.columns}", RUNS.name, _RUN_NAME, self.project_id, names))

    def _adopt_runs(self, rows: list[Row]) -> None:
        for run_id, *row in rows:
            run = Run(*row)
            self.ids[run.name], self._runs[run.name] = run_id, run
            self._stored_texts[id(run)] = {"labels": run.labels}

    def run(self, name: str) -> Run:
        if name not in self._runs:
            raise Unlocked(runs=[name], keys=self._keys)
        return self._runs[name]

    def need_runs(self, names: Collection[str]) -> None:
        if missing := set(names) - self._runs.keys():
            raise Unlocked(runs=missing, keys=self._keys)

    def keys(self, fingerprints: Collection[str]) -> list[EffectKey]:
        if missing := sorted(set(fingerprints) - self._keys.keys()):
            self._lock_keys(missing)
            self._keys.update((key.fingerprint, key) for key in KEYS.named(self.project_id, missing))
        return [self._keys[one] for one in fingerprints]

    def _lock_keys(self, missing: list[str]) -> None:
        if missing[0] < self._last_key:
            raise Unlocked(keys=[*self._keys, *missing])
        self._last_key = missing[-1]
        insert([(KEYS.lock, [(self.project_id, *KEYS.values(EffectKey(one))) for one in missing])])

    def steps(self, run: str, names: Collection[str]) -> list[Step]:
        if run not in self.ids:  # Another run's, which is read under its key's lock.
            others = look_up("t.id", RUNS.name, _RUN_NAME, self.project_id, [run])
            return STEPS.named(others[0][0], names) if others else []
        return STEPS.named(self.ids[run], names)

    def steps_where(self, run: str, field: str, value: object) -> list[Step]:
        # Each condition repeats that of a partial index, which the database does not otherwise see that it may use.
        if field == "watched":
            return STEPS.select("t.run_id = %s AND t.watched", [self.ids[run]])
        if field == "state":
            return STEPS.select("t.run_id = %s AND t.state = %s AND NOT t.state = 'committed'", [self.ids[run], value])
        return STEPS.select(f't.run_id = %s AND t."{field}" = %s AND t."{field}" > \'\'', [self.ids[run], value])

    def steps_with_keys(self, keys: Collection[str]) -> list[Step]:
        """A fingerprint is keyed by its project's secret, so it finds no other project's steps."""
        where = "t.key = n.value AND t.key > '' AND t.reused = %s AND (t.watched OR t.state = 'committed')"
        return STEPS.select_each(where, [False], keys)

    def reuses(self, field: str, values: Collection[str]) -> list[Reuse]:
        columns = "(SELECT name FROM ledger_run WHERE id = t.run_id) AS run, t.name, t.source_run, t.source_step"
        indexed = "t.key > ''" if field == "key" else "t.unanswered"
        where = f"t.{field} = n.value AND {indexed} AND t.reused = %s"
        return [Reuse(*row) for row in query_each(columns, STEPS.name, where, [True], values)]

    def doubts(self, run: str) -> list[Doubt]:
        return DOUBTS.select("t.run_id = %s AND t.open", [self.ids[run]])

    def orphans(self, run: str, tool: str, resource: str | None, most: int) -> list[Step]:
        where, params = "t.blocking AND t.state = 'orphaned' AND t.run_id = %s AND t.tool = %s", [self.ids[run], tool]
        if resource is not None:
            where, params = f"{where} AND t.resource = %s", [*params, resource]
        return STEPS.select(f"{where} ORDER BY t.position LIMIT %s", [*params, most])

    def twins(self, fingerprint: str) -> list[Step]:
        where = "t.twin = n.value AND t.unanswered"
        # There is seldom one, and a query for one column is quicker.
        is_any = query_each("t.name", STEPS.name, where, [], [fingerprint])
        return STEPS.select_each(where, [], [fingerprint]) if is_any else []

    def steps_by_sight(self, field: str, values: Collection[str], seen_in: range, most: int) -> list[Step]:
        """These fingerprints cover the run's name. Naming the run too would tempt the planner to read all of it."""
        order = "DESC" if seen_in.step < 0 else "ASC"
        where = f"""
            t.{field} = n.value AND t.{field} > '' {"AND t.stands" if field == "family" else ""}
            AND t.seen_in BETWEEN %s AND %s ORDER BY t.seen_in {order}, t.position {order} LIMIT %s
        """
        bounds = sorted((seen_in.start, seen_in.stop - seen_in.step))
        found = STEPS.select_each(where, [*bounds, most], values) if seen_in else []
        return sorted(found, key=lambda step: (step.seen_in, step.position), reverse=seen_in.step < 0)

    def outline(self, run: str, after: int = 0, until: int = LAST) -> list[Step]:
        if until == LAST:
            return STEPS.select("t.run_id = %s AND t.position > %s", [self.ids[run], after], _STEP_FACTS)
        # One by one, or PostgreSQL may read the whole run for each part of it: see `sql.each_named`.
        positions = range(after + 1, until + 1)
        rows = look_up(_STEP_FACTS, STEPS.name, ("run_id", "position"), self.ids[run], positions, "bigint")
        return [Step(run, *row) for row in rows]

    def marks(self, resource: str, commutes: bool, above: float, most: int) -> list[Step]:
        where = f"t.resource = n.value AND t.commutes = %s AND {_MARKED} AND t.mark > %s ORDER BY t.mark LIMIT %s"
        return sorted(STEPS.select_each(where, [commutes, above, most], [resource]), key=lambda step: step.mark)

    def all_marks(self, floors: Mapping[str, float]) -> list[Step]:
        resource, floor = "substr(n.value, 1, 32)", "CAST(substr(n.value, 33) AS DOUBLE PRECISION)"
        where = f"t.resource = {resource} AND t.commutes IN (FALSE, TRUE) AND {_MARKED} AND t.mark >= {floor}"
        # A second less, since the text of a time may not read back as the very same number.
        return STEPS.select_each(where, [], [f"{name}{low - 1}" for name, low in floors.items()], _STEP_FACTS)

    def unsettled(self, resource: str) -> list[Step]:
        return STEPS.select_each(f"t.resource = n.value AND t.watched AND {_MARKED}", [], [resource])

    def undone_since(self, resource: str, version: int, but_run: str) -> list[Step]:
        where = "t.resource = %s AND t.resource > '' AND t.undo_version > %s AND t.run_id <> %s"
        return STEPS.select(f"{where} ORDER BY t.undo_version LIMIT 1", [resource, version, self.ids[but_run]])

    def request(self, kind: str, subject: str) -> Request | None:
        if kind not in self._requests:
            rows = models.HttpRequest.objects.filter(project=self.project_id, kind=kind, current=True)
            self._requests[kind] = {row.subject: row.definition for row in rows}
        return self._requests[kind].get(subject)

    def phase(self, rollback: str) -> str:
        return str(prepared("SELECT phase FROM ledger_rollback WHERE id = %s", [rollback])[0][0])

    def items(self, run: str, names: Collection[str]) -> list[Item]:
        return ITEMS.named(self.ids[run], names)

    def items_ahead(self, rollback: str, kind: str, lane: int, stage: int, most: int) -> list[Item]:
        where = f't."rollback" = %s AND t.{kind}_lane = %s AND t.{kind}_lane > 0 AND t.{kind}_stage < %s'
        order = f"ORDER BY t.{kind}_stage, t.open, t.position LIMIT %s"
        return ITEMS.select(f"{where} {order}", [rollback, lane, stage, most])

    def attempt(self, run: str, number: int) -> Attempt | None:
        return ATTEMPTS.one(self.ids[run], number)

    def group(self, run: str, name: str) -> Group | None:
        return GROUPS.one(self.ids[run], name)

    def pointers(self, run: str, names: Collection[str]) -> list[Pointer]:
        return POINTERS.named(self.ids[run], names)

    def action(self, action_id: str) -> Action | None:
        where = "t.id = %s AND (SELECT project_id FROM ledger_run WHERE id = t.run_id) = %s"
        return next(iter(ACTIONS.select(where, [action_id, self.project_id])), None)

    def open_actions(self, run: str, kind: str, most: int | None) -> list[Action]:
        where = "t.run_id = %s AND t.type = %s AND t.open ORDER BY t.position LIMIT %s"
        return ACTIONS.select(where, [self.ids[run], kind, most or _ALL])

    def open_actions_of_step(self, run: str, step: str) -> list[Action]:
        return ACTIONS.select("t.run_id = %s AND t.step = %s AND t.open", [self.ids[run], step])

    def records(self, run: str, request_ids: Collection[str]) -> list[Json]:
        rows = look_up("t.record, t.packed", "ledger_event", ("run_id", "request"), self.ids[run], request_ids)
        return [json.loads(packing.whole(*row)) for row in rows]

    def payload(self, run: str, seq: int) -> str | None:
        sql = "SELECT text, packed FROM ledger_payload WHERE run_id = %s AND seq = %s"
        return next((packing.whole(*row) for row in prepared(sql, [self.ids[run], seq])), None)

    def payloads(self, places: Collection[tuple[str, int]]) -> Iterable[tuple[str, int, Json]]:
        runs = {run for run, _ in places}
        ids = {run: self.ids[run] for run in runs if run in self.ids}
        ids |= look_up("t.name, t.id", RUNS.name, _RUN_NAME, self.project_id, runs - ids.keys())
        names = {run_id: run for run, run_id in ids.items()}
        found = read_payloads([(ids[run], seq) for run, seq in places])
        return ((names[run_id], seq, payload) for run_id, seq, payload in found)

    def owner(self, run: str) -> str:
        if run in self._runs:
            return self._runs[run].owner
        ((first, latest),) = look_up("t.first_agent, t.agent", RUNS.name, _RUN_NAME, self.project_id, [run])
        return str(first or latest)

    def controls(self) -> Controls:
        return controls.read(self.project_id)

    def approval(self, run: str, name: str) -> Approval | None:
        return next(iter(APPROVALS.select("t.id = %s AND t.run_id = %s", [name, self.ids[run]])), None)

    def open_approvals(self, run: str) -> list[Approval]:
        return APPROVALS.select("t.run_id = %s AND t.open = TRUE", [self.ids[run]])

    def crowd(self, since: float) -> int:
        sql = (
            "SELECT COUNT(*) FROM ledger_approval a JOIN ledger_run r ON r.id = a.run_id"
            " WHERE a.state = 'pending' AND a.asked_at > %s AND r.status = 'active'"
        )
        return int(prepared(sql, [since])[0][0])

    def hit(self, run: str, name: str) -> Hit | None:
        return next(iter(HITS.named(self.ids[run], [name])), None)

    def last_hit(self, bucket: str) -> Hit | None:
        where = "t.bucket = n.value AND t.bucket > '' ORDER BY t.at DESC, t.number DESC LIMIT 1"
        return next(iter(HITS.select_each(where, [], [bucket])), None)

    def taken(self, bucket: str, since: float) -> list[Taken]:
        sql = "SELECT number, at, amount, kind FROM ledger_hit WHERE bucket = %s AND bucket > '' AND at > %s"
        return prepared(sql, [bucket, since])

    def up_since(self, now: float) -> float:
        return liveness.up_since(now)

    def version(self, run: str) -> str:
        """Of its row, on PostgreSQL."""
        rows = prepared(f"SELECT {ROW_VERSION.format('t')} FROM ledger_run t WHERE id = %s", [self.ids[run]])
        return rows[0][0] if rows else ""

    def stalled_until(self, now: float, longer_than: float, began_before: float) -> float:
        return liveness.stalled_until(now, longer_than, began_before)

    def save(self, work: UnitOfWork) -> None:
        new: list[Any] = []
        rest: list[Thing] = []
        for thing in work.touched.values():
            (new if id(thing) in work.new_steps else rest).append(thing)
        unlocked = {thing.run for thing in rest if isinstance(thing, Doubt)} - self.ids.keys()
        ids = self.ids | dict(look_up("t.name, t.id", RUNS.name, _RUN_NAME, self.project_id, unlocked))

        def batches() -> Iterator[Rows]:
            for steps in (new[:_HEAD_START], new[_HEAD_START:]):
                yield STEPS.insert, [(ids[step.run], *STEPS.values(step)) for step in steps]
            yield saving.event_rows(self.project_id, ids, work.written)
            yield saving.payload_rows(ids, work.written)
            yield from saving.state_rows(self.project_id, ids, rest, self._stored_texts | work.stored_texts)

        insert(batches())
        for written in work.written:
            if written.record["type"] == "erasure":  # No event with a payload follows it in its transaction.
                saving.erase_values(self.project_id, self.ids[written.record["run"]], written.record)
        for name, run in self._runs.items():
            if not run.seq:  # It was made only to be locked, for events that were all rejected.
                execute("DELETE FROM ledger_run WHERE id = %s", [self.ids[name]])


class ReadOnlyStore(DatabaseStore):
    """Takes no lock and is never saved. Use it inside a `snapshot`."""

    def _lock_runs(self, names: list[str], wanted: prefetch.Wanted | None) -> None:
        self._read_runs(names)

    def _lock_keys(self, missing: list[str]) -> None:
        self._keys.update((one, EffectKey(one)) for one in missing)
