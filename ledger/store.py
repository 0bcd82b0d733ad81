"""The database behind a `Book`: takes the locks, answers the rules' look-ups, and saves what they changed."""

import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from django.db import connection

from ledger import pulse, wiping
from ledger.core.book import Book
from ledger.core.records import COPIES, Written, copies
from ledger.core.state import Action, Attempt, EffectKey, Group, Run, Step
from ledger.core.values import Json
from ledger.tables import ACTIONS, ATTEMPTS, GROUPS, KEYS, RUNS, STEPS, marks, query, quoted, write

_CHUNK = 900  # Values in one IN list: old SQLite builds take 999 parameters.
_STEP_FACTS = quoted(STEPS.fields[: STEPS.fields.index("trail")], "t.")
_UPDATE_RUN = f"""UPDATE ledger_run SET {", ".join(f'"{name}" = %s' for name in RUNS.fields[1:])} WHERE id = %s"""
_INSERT_EVENT = (
    f"INSERT INTO ledger_event (run_id, seq, project_id, {quoted(COPIES)}, hash, record) VALUES ({marks(12)})"
)
_INSERT_PAYLOAD = "INSERT INTO ledger_payload (run_id, seq, text) VALUES (%s, %s, %s)"


class Unlocked(Exception):
    """The rules need a lock that cannot be taken now without risking a deadlock. Start again, with it."""

    def __init__(self, runs: Iterable[str] = (), keys: Iterable[str] = ()) -> None:
        super().__init__()
        self.runs = set(runs)
        self.keys = set(keys)


class Store:
    """Every transaction locks its runs in order and then its keys in order, so none waits for another in a circle."""

    def __init__(self, project_id: int, runs: Collection[str], keys: Collection[str]) -> None:
        self.project_id = project_id
        self.ids: dict[str, int] = {}
        self._runs: dict[str, Run] = {}
        self._keys: dict[str, EffectKey] = {}
        self._last_key = ""
        self._lock_runs(sorted(runs))
        if keys:
            self.keys(keys)

    def _lock_runs(self, names: list[str]) -> None:
        if len(names) == 1:  # The usual case needs no write.
            self._read_runs(names, " FOR NO KEY UPDATE" if connection.vendor == "postgresql" else "")
        if len(self._runs) < len(names):
            write(RUNS.lock, [(self.project_id, *RUNS.values(Run(name))) for name in names])
            for chunk in _chunks(names):
                self._read_runs(chunk)

    def _read_runs(self, names: list[str], lock: str = "") -> None:
        where = f"project_id = %s AND name IN ({marks(len(names))}){lock}"
        for run_id, *row in query(
            f"SELECT id, {RUNS.columns} FROM ledger_run t WHERE {where}", [self.project_id, *names]
        ):
            run = Run(*row)
            self.ids[run.name], self._runs[run.name] = run_id, run

    def run(self, name: str) -> Run:
        if name not in self._runs:
            raise Unlocked(runs=[name], keys=self._keys)
        return self._runs[name]

    def keys(self, fingerprints: Collection[str]) -> list[EffectKey]:
        if missing := sorted(set(fingerprints) - self._keys.keys()):
            if missing[0] < self._last_key:
                raise Unlocked(keys=[*self._keys, *missing])
            self._last_key = missing[-1]
            write(KEYS.lock, [(self.project_id, *KEYS.values(EffectKey(one))) for one in missing])
            for chunk in _chunks(missing):
                found = KEYS.select(
                    f"project_id = %s AND fingerprint IN ({marks(len(chunk))})", [self.project_id, *chunk]
                )
                self._keys.update((key.fingerprint, key) for key in found)
        return [self._keys[one] for one in fingerprints]

    def steps(self, run: str, names: Collection[str]) -> list[Step]:
        found = []
        for chunk in _chunks(names):
            where = f"r.project_id = %s AND r.name = %s AND t.name IN ({marks(len(chunk))})"
            found += STEPS.select(where, [self.project_id, run, *chunk])
        return found

    def steps_where(self, run: str, field: str, value: object) -> list[Step]:
        # Each condition repeats that of a partial index, which the database does not otherwise see that it may use.
        if field == "watched":
            return STEPS.select("t.run_id = %s AND t.watched", [self.ids[run]])
        return STEPS.select(f't.run_id = %s AND t."{field}" = %s AND t."{field}" > \'\'', [self.ids[run], value])

    def bearers(self, keys: Collection[str], reused: bool) -> list[Step]:
        """A fingerprint is keyed by its project's secret, so it finds no other project's steps."""
        found = []
        for chunk in _chunks(keys):
            where = f"t.key IN ({marks(len(chunk))}) AND t.key > '' AND t.reused = %s"
            found += STEPS.select(f"{where} AND (t.watched OR t.state = 'committed')", [*chunk, reused])
        return found

    def outline(self, run: str) -> list[Step]:
        return STEPS.select("t.run_id = %s", [self.ids[run]], _STEP_FACTS)

    def later_writes(self, run: str) -> list[Step]:
        where = """
            t.resource > '' AND t.effect <> 'read' AND NOT t.reused AND t.undoes = ''
            AND t.state IN ('running', 'committed', 'orphaned')
            AND t.resource IN (SELECT resource FROM ledger_step WHERE run_id = %s AND stands)
            AND t.granted_at > (SELECT MIN(granted_at) FROM ledger_step WHERE run_id = %s AND stands)
        """
        return STEPS.select(where, [self.ids[run]] * 2, _STEP_FACTS)

    def attempt(self, run: str, number: int) -> Attempt | None:
        return next(iter(ATTEMPTS.select("t.run_id = %s AND t.number = %s", [self.ids[run], number])), None)

    def group(self, run: str, name: str) -> Group | None:
        return next(iter(GROUPS.select("t.run_id = %s AND t.name = %s", [self.ids[run], name])), None)

    def action(self, action_id: str) -> Action | None:
        return next(iter(ACTIONS.select("t.id = %s AND r.project_id = %s", [action_id, self.project_id])), None)

    def open_actions(self, run: str, kind: str, most: int | None) -> list[Action]:
        limit = f" LIMIT {most:d}" if most else ""
        return ACTIONS.select(
            f"t.run_id = %s AND t.type = %s AND t.open ORDER BY t.position{limit}", [self.ids[run], kind]
        )

    def records(self, run: str, request_ids: Collection[str]) -> list[Json]:
        found = []
        for chunk in _chunks(request_ids):
            sql = f"SELECT record FROM ledger_event WHERE run_id = %s AND request IN ({marks(len(chunk))})"
            found += [json.loads(text) for (text,) in query(f"{sql} AND request IS NOT NULL", [self.ids[run], *chunk])]
        return found

    def content(self, run: str, seq: int) -> Json | None:
        rows = query("SELECT text FROM ledger_payload WHERE run_id = %s AND seq = %s", [self.ids[run], seq])
        return json.loads(rows[0][0])["content"] if rows else None

    def up_since(self, now: float) -> float:
        return pulse.up_since(now)

    def save(self, book: Book) -> None:
        write(_INSERT_EVENT, [self._event_row(one) for one in book.written])
        payloads = [
            (self.ids[one.record["run"]], one.record["seq"], one.payload) for one in book.written if one.payload
        ]
        write(_INSERT_PAYLOAD, payloads)
        save_state(self.project_id, self.ids, book.touched.values())
        for written in book.written:
            if written.record["type"] == "erasure":  # No event with a payload follows it in its transaction.
                wiping.wipe(self.project_id, self.ids[written.record["run"]], written.record)
        # A run that was made only to be locked, for events that were all rejected.
        write(
            "DELETE FROM ledger_run WHERE id = %s",
            [(self.ids[run.name],) for run in self._runs.values() if not run.seq],
        )

    def _event_row(self, written: Written) -> tuple[Any, ...]:
        record = written.record
        return self.ids[record["run"]], record["seq"], self.project_id, *copies(record), written.hash, written.text


def save_state(project_id: int, ids: dict[str, int], things: Iterable[Any]) -> None:
    by_kind: dict[type, list[Any]] = {}
    for thing in things:
        by_kind.setdefault(type(thing), []).append(thing)
    write(_UPDATE_RUN, [(*RUNS.values(run)[1:], ids[run.name]) for run in by_kind.get(Run, ())])
    write(KEYS.upsert, [(project_id, *KEYS.values(key)) for key in by_kind.get(EffectKey, ())])
    for table in (STEPS, ATTEMPTS, GROUPS, ACTIONS):
        write(table.upsert, [(ids[thing.run], *table.values(thing)) for thing in by_kind.get(table.kind, ())])


def _chunks(values: Iterable[str]) -> Iterator[list[str]]:
    listed = list(values)
    return (listed[start : start + _CHUNK] for start in range(0, len(listed), _CHUNK))
