"""Recomputes every projection from the events, and compares it with what is stored or puts it in its place."""

import json
import time
from collections.abc import Iterator
from typing import Any

from django.db import connection, transaction

from ledger.append import settings_of
from ledger.audit import reading
from ledger.core import apply, state
from ledger.core.json_text import line, sha256
from ledger.core.memory_store import MemoryStore
from ledger.core.unit_of_work import UnitOfWork
from ledger.db.snapshot import snapshot
from ledger.db.sql import execute
from ledger.db.store import save_state
from ledger.db.tables import KEYS, OF_A_RUN, RUNS, Table
from ledger.models import Project

_OPERATIONAL = ("lease_until", "next_timeout", "quiet_until", "due_at", "unsealed")


def rebuild(check: bool) -> list[str]:
    """Returns the differences that it found. Unless `check` is set, it has also removed them."""
    with snapshot() if check else transaction.atomic():
        if not check and connection.vendor == "postgresql":
            execute("LOCK TABLE ledger_run IN EXCLUSIVE MODE")  # Every write begins by locking a run.
        return [found for project in Project.objects.order_by("slug") for found in _project(project, check=check)]


def _project(project: Project, *, check: bool) -> Iterator[str]:
    keys: dict[str, state.EffectKey] = {}
    for run_id, name, _, _ in reading.runs(project.pk):
        work = UnitOfWork(MemoryStore(keys), settings_of(project), time.time())
        (stored,) = RUNS.select("t.id = %s", [run_id])
        work.run(name).from_log = stored.from_log  # Events in format 1 do not say, so there the row's word stands.
        for event in reading.events(project.pk, run_id):
            apply.replay(work, json.loads(event.record), sha256(event.record), json.loads(event.payload or "{}"))
        run, things = work.run(name), list(work.touched.values())
        for field in _OPERATIONAL:
            setattr(run, field, getattr(stored, field))

        where = f"{project.slug}, run {name}"
        found = list(_differences(where, RUNS, [stored], [run]))
        for table in OF_A_RUN:
            replayed = [thing for thing in things if isinstance(thing, table.kind)]
            found += _differences(where, table, table.select("t.run_id = %s", [run_id]), replayed)
        if found and not check:
            for table in OF_A_RUN:
                execute(f"DELETE FROM {table.name} WHERE run_id = %s", [run_id])
            run.next_timeout = run.due_at = work.now  # The sweep works out the true deadlines.
            save_state(project.pk, {name: run_id}, [one for one in things if not isinstance(one, state.EffectKey)])
        yield from found

    # A key that no record has changed is only a lock.
    changed = [key for key in keys.values() if key.version]
    stored_keys = [
        key for key in KEYS.select("project_id = %s", [project.pk]) if key != state.EffectKey(key.fingerprint)
    ]
    found = list(_differences(project.slug, KEYS, stored_keys, changed))
    if found and not check:
        execute("DELETE FROM ledger_effectkey WHERE project_id = %s", [project.pk])
        save_state(project.pk, {}, changed)
    yield from found


def _differences(where: str, table: Table[Any], stored: list[Any], replayed: list[Any]) -> Iterator[str]:
    have, want = ({table.values(thing)[0]: table.values(thing) for thing in side} for side in (stored, replayed))
    for name in have | want:
        what = where if table is RUNS else f"{where}, {table.kind.__name__.lower()} {name}"
        if name not in want:
            yield f"{what}: is stored, but no event made it"
        elif name not in have:
            yield f"{what}: is missing"
        elif have[name] != want[name]:
            for field, was, right in zip(table.fields, have[name], want[name], strict=True):
                if was != right:
                    yield f"{what}: {field} is {line(was, 80)}, but the events give {line(right, 80)}"
