"""What a guarded step takes on disk, by table and index, on SQLite and on PostgreSQL."""

import argparse
import secrets
import sqlite3
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import psycopg

from afterlog_client import Afterlog
from tests.support import backend
from tests.support.server import Server
from tests.support.waiting import wait_for

STEPS = 10_000
LARGE = 20_000  # Characters, which each step divides differently between its arguments and its result.
LEAST_SHOWN = 10  # Bytes a step.
# A table's size includes its TOAST table and that one's index.
_POSTGRES = "SELECT relname, pg_table_size(oid) FROM pg_class WHERE relnamespace = 'public'::regnamespace"
_UNCOUNTED = """
    SELECT 1 FROM ledger_run r LEFT JOIN ledger_countedrun c ON c.run_id = r.id
    WHERE r.steps > 0 AND r.seq > COALESCE(c.seq, 0)
"""
_SQLITE = """
    SELECT name, SUM(pgsize) FROM dbstat GROUP BY name
    UNION SELECT 'free pages', freelist_count * page_size FROM pragma_freelist_count, pragma_page_size
"""


def tiny(order):
    return {"order": order}


def large(order):
    return {"order": noise(LARGE - len(order))}


def noise(characters):
    return secrets.token_urlsafe(characters)[:characters]


def query(server, sql):
    if url := server.env.get("DATABASE_URL"):
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("VACUUM")
            return connection.execute(sql).fetchall()
    with closing(sqlite3.connect(server.home / "afterlog.sqlite3")) as connection:
        return connection.execute(sql).fetchall()


def sizes(server):
    """Once the Overview has counted all. PostgreSQL's are as autovacuum leaves them: nothing is compacted."""
    wait_for(lambda: not query(server, _UNCOUNTED))
    return Counter(dict(query(server, _POSTGRES if server.env.get("DATABASE_URL") else _SQLITE)))


def per_step(project, function, orders):
    """In ten parts. The first is left out, as every table and index begins with a few pages."""
    log = Afterlog("bench", url=project.server.url, key=project.keys["agent"], spool=project.server.home / "spool")
    guarded, first = log.tool(name="nothing", repeat="execute")(function), len(orders) // 10
    taken = []
    with log.run(function.__name__):
        for start in range(0, len(orders), first):
            for order in orders[start : start + first]:
                guarded(order)
            log.flush()
            taken.append(sizes(project.server))
    return Counter({name: size / (len(orders) - first) for name, size in (taken[-1] - taken[0]).items()})


def measure(url, steps):
    with tempfile.TemporaryDirectory() as folder:
        env = {"DATABASE_URL": url} if url else {}
        server = Server(Path(folder, "home"), env)
        server.start()
        try:
            project = server.new_project()
            return (
                per_step(project, tiny, [f"12345-{number}" for number in range(steps)]),
                per_step(project, large, [noise(number * 7919 % LARGE) for number in range(steps // 10)]),
            )
        finally:
            server.stop()


def report(postgres, steps=STEPS):
    for database, url in (("SQLite", ""), ("PostgreSQL", postgres.new_database())):
        small, big = measure(url, steps)
        print(f"\n| Bytes a step, on {database} | A tiny step | With {LARGE // 1000} kB of values |\n|---|---|---|")
        for name, size in (small | big).most_common():
            if size >= LEAST_SHOWN:
                print(f"| `{name}` | {small[name]:,.0f} | {big[name]:,.0f} |")
        print(f"| In all | {small.total():,.0f} | {big.total():,.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=STEPS, help="tiny ones; a tenth as many are large")
    options = parser.parse_args()
    with closing(backend.Postgres()) as postgres:
        report(postgres, options.steps)


if __name__ == "__main__":
    main()
