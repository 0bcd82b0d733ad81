"""Recomputes every projection from the events, and compares it with what is stored or puts it in its place."""

import time
from collections.abc import Iterator
from contextlib import closing

from django.db import connection, transaction

from ledger.audit import reading
from ledger.audit.replay import Difference, Replay
from ledger.core.json_text import line
from ledger.db.saving import save_state
from ledger.db.snapshot import snapshot
from ledger.db.sql import execute
from ledger.db.tables import KEYS, OF_A_RUN
from ledger.models import Project


def rebuild(check: bool) -> list[str]:
    """Returns the differences that it found. Unless `check` is set, it has also removed them."""
    with snapshot() if check else transaction.atomic():
        if not check and connection.vendor == "postgresql":
            execute("LOCK TABLE ledger_run IN EXCLUSIVE MODE")  # Every write begins by locking a run.
        return [found for project in Project.objects.order_by("slug") for found in _project(project, check=check)]


def _project(project: Project, *, check: bool) -> Iterator[str]:
    with closing(Replay(project)) as replay:
        for run_id, name, _, _ in reading.runs(project.pk):
            found = [_sentence(f"{project.slug}, run {name}", one) for one in replay.of_run(run_id, name)]
            if found and not check:
                run = replay.current
                run.next_timeout = run.due_at = time.time()  # The sweep works out the true deadlines.
                save_state(project.pk, {name: run_id}, [run])
                for table in OF_A_RUN:
                    execute(f"DELETE FROM {table.name} WHERE run_id = %s", [run_id])
                    for things in replay.things(table):
                        save_state(project.pk, {name: run_id}, things)
            yield from found

        found = [_sentence(project.slug, one) for one in replay.of_keys()]
        if found and not check:
            execute("DELETE FROM ledger_effectkey WHERE project_id = %s", [project.pk])
            for keys in replay.things(KEYS):
                save_state(project.pk, {}, keys)
        yield from found


def _sentence(where: str, found: Difference) -> str:
    stored, replayed = (line(str(value), 80) for value in (found.stored, found.replayed))
    fault = found.fault or f"{found.field} is {stored}, but the events give {replayed}"
    return f"{where}, {found.row}: {fault}" if found.row else f"{where}: {fault}"
