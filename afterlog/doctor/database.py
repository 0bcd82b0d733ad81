"""Checks of the database and how it is set up."""

import time
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import DatabaseError, connection

from afterlog.doctor.findings import Findings, fault, ok, warning
from afterlog.runtime import migrate
from ledger.db import liveness, sql, triggers

SKEW_SECONDS = 1.0  # The shortest lease. Each process judges leases by its own clock.
CROWDED = 0.8


def reachable() -> Findings:
    name = connection.settings_dict["NAME"]
    if connection.vendor == "sqlite" and not Path(name).exists():  # Connecting would make it.
        yield fault(f"There is no database at {name}.", "Set AFTERLOG_HOME or DATABASE_URL, or run `afterlog up`.")
        return
    try:
        version = ".".join(map(str, connection.get_database_version()))
        _row("SELECT count(*) FROM sqlite_master" if connection.vendor == "sqlite" else "SELECT 1")
    except DatabaseError as error:
        mend = "Start it and check DATABASE_URL, or restore a backup if it is damaged."
        yield fault(f"Cannot use {name}: {' '.join(str(error).split())}", mend)
        return
    yield ok(f"{connection.display_name} {version} answers for {name}.")


def encoding() -> Findings:
    name = _row("PRAGMA encoding")[0] if connection.vendor == "sqlite" else _setting("server_encoding")
    if name in ("UTF8", "UTF-8"):
        yield ok("It is UTF-8.")
    else:
        yield fault(f"It is {name}.", "Move to a database made with `createdb -E UTF8 -T template0`.")


def durability() -> Findings:
    lost = "so a crash can lose writes that were acknowledged"
    if connection.vendor == "sqlite":
        full = _row("PRAGMA synchronous")[0] >= 2
        found = [] if full else [fault(f"`synchronous` is below FULL, {lost}.", "Take the options off DATABASE_URL.")]
    else:
        found = [
            fault(f"{name} is off, {lost}.", "Turn it on in postgresql.conf, and for this role and database.")
            for name in ("fsync", "synchronous_commit", "full_page_writes")
            if _setting(name) == "off"
        ]
        if _setting("transaction_read_only") == "on":
            found.append(fault("The database is read-only, as a standby is.", "Point DATABASE_URL at the primary."))
        if _setting("idle_in_transaction_session_timeout") == "0":
            mend = "ALTER ROLE CURRENT_USER SET idle_in_transaction_session_timeout = '60s'"
            found.append(warning("A process that freezes in mid-write would keep its runs locked.", mend))
    yield from found or [ok("A commit is on the disk before it is acknowledged.")]


def connections() -> Findings:
    if connection.vendor == "sqlite":
        return
    room = int(_setting("max_connections")) - int(_setting("superuser_reserved_connections"))
    (used,) = _row("SELECT count(*) FROM pg_stat_activity WHERE datname IS NOT NULL")
    # Each web process has one more for its pulse, and each worker one for the sweep.
    need = (
        settings.AFTERLOG_WEB_PROCESSES * (settings.AFTERLOG_WEB_THREADS + 1) + settings.CELERY_WORKER_CONCURRENCY + 1
    )
    text = f"{used} of {room} are in use. One web and one worker, as set here, can take {need}."
    mend = "Raise max_connections, lower the numbers of processes and threads, or use PgBouncer."
    yield fault(text, mend) if used >= room else warning(text, mend) if max(used, need) > CROWDED * room else ok(text)


def clock() -> Findings:
    if connection.vendor == "sqlite":
        return
    before = time.time()
    theirs = float(_row("SELECT extract(epoch FROM clock_timestamp())")[0])
    skew = max(before - theirs, theirs - time.time(), 0.0)  # What the round trip cannot explain.
    if skew < SKEW_SECONDS:
        yield ok("This machine and the database agree on the time.")
    else:
        grade = warning if skew < liveness.GAP / 2 else fault
        yield grade(f"This machine and the database differ by {skew:.1f} s.", "Run NTP on every machine.")


def migrations() -> Findings:
    gap = migrate.gap()
    if gap.unknown:
        yield fault(f"This Afterlog is older than its database, which has {gap.unknown[-1]}.", "Upgrade it.")
    elif gap.missing:
        yield fault(f"The database lacks {len(gap.missing)} of them.", "Start `afterlog web` or `up`, which migrate.")
    else:
        yield ok("The database is up to date.")


def append_only() -> Findings:
    if missing := triggers.missing():
        mend = "Put them back with `afterlog migrate`, then run `afterlog verify` against a seal kept elsewhere."
        yield fault(f"These are missing or disabled: {', '.join(missing)}.", mend)
    else:
        yield ok("Events, payloads and seals are append-only.")


def _setting(name: str) -> str:
    return str(_row("SELECT current_setting(%s)", name)[0])


def _row(query: str, *parameters: str) -> Any:
    return sql.query(query, parameters)[0]
