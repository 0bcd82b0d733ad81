"""Compares the Overview, the run list and the inbox of a project with 10,000 steps and of one with 1,000,000.

Each project has a database and a process of its own, and they fetch each page in turns, so that a busy machine slows
both alike. One run of each kind is written through the ledger and counted, and its rows and what it added to the
figures are then copied. It exits with 1 if a bounded view takes more than twice as long in the large project.
"""

import argparse
import json
import multiprocessing
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any

import django

if TYPE_CHECKING:
    from ledger.models import Project

SMALL = 10_000  # Steps.
AGENTS = 12
STEPS = 5
DAYS = 3  # So a third of the runs ended in the last 24 hours.
# Of every 1,000 runs. The last three kinds need a person.
MIX = {
    "ok": 860,
    "error": 50,
    "closed": 30,
    "idle": 25,
    "active": 20,
    "held": 5,
    "halted": 4,
    "failed": 4,
    "unknown": 2,
}
SORTS = [sign + name for name in ("started", "status", "agent", "steps", "updated") for sign in ("", "-")]
BOUNDED = {
    **{f"Overview of the last {period}": f"overview?within={period}" for period in ("day", "week", "year")},
    **{f"Runs, `sort={sort}`": f"runs?sort={sort}" for sort in SORTS},
    "Runs by steps, a later page": "runs?sort=-steps&before=1000&at=5",
    "Runs, completed": "runs?status=completed",
    "Runs of one agent": "runs?agent=agent-3",
    "Runs of the last day": "runs?within=day",
    "Runs behind the writes": "runs?had=writes",
    "Runs behind a tool's failures": "runs?had=failures&had_part=tool:reserve_stock",
}
# These show more rows in the large project, or read rows one by one.
OTHERS = {
    "Overview of the last hour": "overview?within=hour",
    "Inbox": "",
    "Runs that need a person": "runs?status=attention",
    "One agent's runs by steps": "runs?agent=agent-3&sort=-steps",
    "Search, a common tool": "runs?q=reserve",
    "Search, an old run's id": "runs?q=run-7.",
    "Search, no match": "runs?q=absent",
    "Search of every run, no match": "runs?q=absent&all=1",
    "Label, no match": "runs?label=tier%3Dabsent",
}


def events(kind: str) -> Iterator[dict[str, Any]]:
    yield {"type": "start", "run": kind, "title": "Fulfil an order", "labels": {"tier": "gold"}, "lease": 3600}
    attempt = {"run": kind, "attempt": 1}
    for number in range(STEPS):
        step = {**attempt, "step": f"s{number}"}
        yield {"type": "intent", **step, "tool": "reserve_stock", "effect": "write" if number % 2 else "read"}
        trouble = {"unknown": "unknown", "closed": "unknown", "error": "error"}.get(kind) if number == 3 else None
        yield {"type": "receipt", **step, "outcome": trouble or "ok"}
    if kind == "held":
        yield {"type": "hold", **attempt, "reason": "Rate limited"}
    elif kind != "active":
        yield {
            "type": "finish",
            **attempt,
            "outcome": {"unknown": "failed", "closed": "failed", "error": "ok"}.get(kind, kind),
        }


def fill(project: "Project", size: int) -> None:
    from django.db import connection, transaction

    from ledger import append, rollup
    from ledger.core.rules.recovery import decisions
    from ledger.db.sql import query
    from ledger.decisions import single
    from ledger.models import Attempt, CountedRun, Run, Step

    for kind in MIX:
        if any(result.status == "rejected" for result in append.submit(project, "bench", list(events(kind)))):
            sys.exit(f"The ledger refused an event of the {kind} run.")
    single.decide(Run.objects.get(name="closed"), decisions.close, "oncall", "Checked")
    rollup.count(project)
    originals = dict(Run.objects.of(project).values_list("name", "pk"))
    chance, now, first = random.Random(0), time.time(), max(originals.values()) + 1
    kinds = [kind for kind, share in MIX.items() for _ in range(share * size // 1_000)][len(MIX) :]
    chance.shuffle(kinds)
    copies = [
        (
            first + n,
            originals[kind],
            f"run-{n}.",
            f"agent-{chance.randrange(AGENTS)}",
            now - DAYS * 86400 * (1 - n / size),
        )
        for n, kind in enumerate(kinds)
    ]
    of_run = {"id": "c.id", "name": "c.name", "agent": "c.agent", "created_at": "c.at", "status_at": "c.at"}
    of_run |= {"started_at": "c.at", "updated_at": "c.at", "unsealed": "FALSE"}
    of_run["parent"] = "CASE WHEN c.id / 5 * 5 = c.id THEN 'run-' || (c.id - 20) || '.' ELSE '' END"  # One in five.
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("CREATE TEMP TABLE copies (id bigint, original bigint, name text, agent text, at float)")
        cursor.executemany("INSERT INTO copies VALUES (%s, %s, %s, %s, %s)", copies)
        of_a_part = {"run_id": "c.id"}
        tables = {Run: of_run, Step: of_a_part, Attempt: of_a_part, CountedRun: of_a_part | {"updated_at": "c.at"}}
        for model, changed in tables.items():
            table, columns = model._meta.db_table, [field.column for field in model._meta.fields if field.column]
            names = ", ".join(f'"{column}"' for column in columns)
            values = ", ".join(changed.get(column, f't."{column}"') for column in columns)
            source = f"copies c CROSS JOIN {table} t WHERE t.{next(iter(changed))} = c.original"
            cursor.execute(f"INSERT INTO {table} ({names}) SELECT {values} FROM {source}")
        count_copies(project, copies)
    Run.objects.filter(pk__lt=first).update(created_at=now - DAYS * 86400, started_at=now - DAYS * 86400)
    if connection.vendor == "postgresql":  # As autovacuum would have. Nothing analyses SQLite.
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")
    else:
        query("PRAGMA wal_checkpoint(TRUNCATE)")


def count_copies(project: "Project", copies: list[tuple[int, int, str, str, float]]) -> None:
    from ledger.core.counting import AGENT, Memory, Reader
    from ledger.models import Event, packing
    from ledger.rollup import Batch

    added = {}
    for original in {copy[1] for copy in copies}:
        reader = Reader(Memory(), {}, from_log=False)
        records = Event.objects.filter(run=original).order_by("seq").values_list(packing.Whole("record"), flat=True)
        added[original] = [one for record in records for one in reader.read(json.loads(record))]
    batch = Batch()
    for run, original, _, agent, at in copies:
        for one in added[original]:
            parts = tuple(AGENT + agent if part == AGENT else part for part in one.parts)
            batch.occurrences.append((run, one._replace(at=at, parts=parts)))
    batch.save(project)


def serve(pipe: Connection, home: str, database_url: str, steps: int) -> None:
    """Answers each address with the milliseconds that its page took."""
    for name in [name for name in os.environ if name.startswith(("AFTERLOG_", "CELERY_"))]:
        del os.environ[name]
    os.environ.update(AFTERLOG_HOME=home, DATABASE_URL=database_url, DJANGO_SETTINGS_MODULE="afterlog.settings")
    django.setup()
    from django.core.management import call_command
    from django.test import Client

    from ledger.accounts import members, projects, users

    call_command("migrate", verbosity=0)
    project, user = projects.ensure_project("bench", "bench"), users.ensure_user("oncall")
    members.add_member(project, user, "operator", "bench")
    fill(project, steps // STEPS)
    client = Client(headers={"Host": "127.0.0.1"})
    client.force_login(user)
    while True:
        url = f"/p/bench/{pipe.recv()}"
        began = time.perf_counter()
        if (status := client.get(url).status_code) != 200:
            sys.exit(f"{url} answered {status}.")
        pipe.send(1000 * (time.perf_counter() - began))


def compare(pipes: list[Connection], turns: int) -> bool:
    def fetch(pipe: Connection, address: str) -> float:
        pipe.send(address)
        return float(pipe.recv())

    within = True
    print("| View | ms, small | ms, large | Ratio |\n" + "|---" * 4 + "|")
    for view, address in (BOUNDED | OTHERS).items():
        taken = [[fetch(pipe, address) for pipe in pipes] for _ in range(1 + (turns if view in BOUNDED else 3))]
        small, large = map(statistics.median, zip(*taken[1:], strict=True))  # The first turn warms the caches.
        print(f"| {view} | {small:,.0f} | {large:,.0f} | {large / small:.2f} |", flush=True)
        within &= large <= 2 * small or view in OTHERS
    return within


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database-urls", nargs=2, default=["", ""], help="empty PostgreSQL databases; else SQLite")
    parser.add_argument("--steps", type=int, default=1_000_000, help="of the large project")
    parser.add_argument("--turns", type=int, default=9)
    arguments = parser.parse_args()
    if arguments.steps < SMALL or arguments.turns < 1:
        parser.error(f"--steps must be at least {SMALL}, and --turns at least 1.")
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        pipes = []
        for project in zip((small, large), arguments.database_urls, (SMALL, arguments.steps), strict=True):
            ours, theirs = multiprocessing.Pipe()
            multiprocessing.Process(target=serve, args=(theirs, *project), daemon=True).start()
            theirs.close()  # Or a process that dies would be waited for for ever.
            pipes.append(ours)
        within = compare(pipes, arguments.turns)
    sys.exit(0 if within else 1)


if __name__ == "__main__":
    main()
