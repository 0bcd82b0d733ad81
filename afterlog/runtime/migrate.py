"""Keeps the database's tables and this version of Afterlog in step."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor

from afterlog.config import home
from ledger.atomic_file import locked
from ledger.core.errors import BadConfiguration

LOCK = int.from_bytes(b"afterlog")  # PostgreSQL's advisory locks are named by 64-bit numbers.


@dataclass(frozen=True, slots=True)
class Gap:
    missing: list[str]  # Migrations that this version has and the database lacks.
    unknown: list[str]  # Migrations that a later version applied.


def sqlite_file() -> Path | None:
    path = Path(connection.settings_dict["NAME"])
    return path if connection.vendor == "sqlite" and path.is_absolute() else None  # Any other is in memory.


def make_private() -> None:
    home.make_private(settings.AFTERLOG_HOME, sqlite_file())


def gap() -> Gap:
    """Only reads."""
    executor = MigrationExecutor(connection)
    loader = executor.loader
    # Other apps' tables may share the database.
    unknown = [
        key for key in loader.applied_migrations if key[0] in loader.migrated_apps and key not in loader.disk_migrations
    ]
    missing = [str(migration) for migration, _ in executor.migration_plan(loader.graph.leaf_nodes())]
    return Gap(missing, sorted(map(".".join, unknown)))


def migrate() -> None:
    """Bring the database up to date. Commands that start together take turns, on one machine or on many."""
    with alone():
        found = gap()
        if found.unknown:
            raise BadConfiguration(
                f"This Afterlog is older than its database, which has the migration {found.unknown[-1]}. "
                "Upgrade it to the version that the other machines run."
            )
        if found.missing:
            call_command("migrate", verbosity=0, interactive=False, skip_checks=True)


@contextmanager
def alone() -> Iterator[None]:
    if connection.vendor == "postgresql":
        # One transaction: its lock holds through PgBouncer, and no table is ever seen without its triggers.
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET LOCAL statement_timeout = 0")
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = '5min'")
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [LOCK])
            yield
    else:
        with locked(settings.AFTERLOG_HOME / "migrate.lock"):
            yield
