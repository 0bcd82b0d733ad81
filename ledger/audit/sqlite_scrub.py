"""Clears erased values out of SQLite's files.

`secure_delete` is not enough. When SQLite moves rows between pages, it leaves old copies in their unused space, where
no later DELETE looks. Only VACUUM drops those, and only a truncating checkpoint empties the write-ahead log.
"""

import time

from django.db import OperationalError, connection
from django.db.models import Max

from ledger.db.sql import execute, query
from ledger.models import Residue

PATIENCE = 10.0  # Seconds to wait for readers. A page or a request is done long before.
_BRIEF_BYTES = 64 << 20  # A database that is rewritten in a second or two.
_TRY_MILLISECONDS = 200  # Writers wait while a checkpoint does, so each try is short, with a pause after it.
_LATER = "The server's worker tries again every minute, and so does erasing again."


def clear(patience: float = PATIENCE) -> str:
    """Returns why erased values may still be in the files, or "" if none is."""
    last = Residue.objects.aggregate(last=Max("pk"))["last"]
    if last is None:
        return ""
    owed = Residue.objects.filter(pk__lte=last)  # An erasure that commits from here on keeps its row.
    try:
        if owed.filter(rewritten=False).exists():
            execute("VACUUM")
            owed.update(rewritten=True)
        if not empty_log(patience):
            return f"Another process, such as a backup, is still reading the old data. {_LATER}"
        owed.delete()
    except OperationalError as error:
        return f"The database could not be rewritten: {error}. {_LATER}"
    return ""


def clear_if_brief() -> str:
    """As `clear`, for a request. A large database is left to the worker, which serves many erasures with one pass."""
    if Residue.objects.exists() and query("PRAGMA page_count")[0][0] * query("PRAGMA page_size")[0][0] > _BRIEF_BYTES:
        return "The server's worker rewrites the database within two minutes."
    return clear()


def clear_if_due() -> str:
    return clear() if Residue.objects.filter(due_at__lte=time.time()).exists() else ""


def empty_log(patience: float) -> bool:
    """Moves the write-ahead log into the database, which a reader of an older state prevents."""
    deadline, usual = time.monotonic() + patience, query("PRAGMA busy_timeout")[0][0]
    query(f"PRAGMA busy_timeout = {_TRY_MILLISECONDS}")
    try:
        while query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            if time.monotonic() >= deadline:
                return False
            time.sleep(_TRY_MILLISECONDS / 1000)
    finally:
        query(f"PRAGMA busy_timeout = {usual:d}")
    return True


def beyond_reach() -> str:
    """What no erasure touches."""
    if connection.vendor == "postgresql":
        return "PostgreSQL keeps the old rows in its files until VACUUM FULL, and in its WAL, replicas and backups."
    return "Backups and exports made earlier still hold the values."
