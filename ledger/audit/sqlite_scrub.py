"""Clears erased values out of SQLite's files.

`secure_delete` zeroes deleted rows and freed pages, which is not enough. When SQLite moves rows between pages, it
leaves old copies in their unused middle, where no later DELETE looks. `sqlite_gaps` zeroes those while writers go on,
and a truncating checkpoint empties the write-ahead log.
"""

import subprocess
import sys
import time

from django.conf import settings
from django.db import OperationalError, connection
from django.db.models import Max

from ledger.atomic_file import locked
from ledger.audit import sqlite_gaps
from ledger.db.sql import execute, query
from ledger.models import Residue

PATIENCE = 10.0  # Seconds to wait for readers. A page or a request is done long before.
_BRIEF_BYTES = 64 << 20  # A database that is searched within a second.
_TRY_MILLISECONDS = 50  # Writers wait while a checkpoint does, so each try is short, with a longer pause after it.
# A page that is no b-tree's starts with a page number. From twice this on, its first byte could be a b-tree's.
_MOST_PAGES = 1 << 24
_LATER = "The server's worker tries again every minute, and so does erasing again."


def clear(patience: float = PATIENCE) -> str:
    """Returns why erased values may still be in the files, or "" if none is."""
    if not Residue.objects.exists():
        return ""
    with locked(settings.AFTERLOG_HOME / "clearing.lock"):  # Each would be the other's reader of an older state.
        return _clear(patience)


def _clear(patience: float) -> str:
    last = Residue.objects.aggregate(last=Max("pk"))["last"]
    if last is None:
        return ""
    owed = Residue.objects.filter(pk__lte=last)  # An erasure that commits from here on keeps its row.
    try:
        if _has_plain_pages():
            # All three or none: after a crash, a log that was not emptied would bring the old gaps back.
            is_clear = empty_log(patience) and _zero_gaps(patience) and empty_log(patience)
        else:
            if owed.filter(rewritten=False).exists():
                execute("VACUUM")
                owed.update(rewritten=True)
            is_clear = empty_log(patience)
        if not is_clear:
            return f"Another process, such as a backup, is still reading the old data. {_LATER}"
        owed.delete()
    except OperationalError as error:
        return f"The database's files could not be cleared: {error}. {_LATER}"
    return ""


def _has_plain_pages() -> bool:
    """Whether its first byte tells a b-tree's page from any other. The maps of `auto_vacuum` start alike."""
    return not _pragma("auto_vacuum") and _pragma("page_count") < _MOST_PAGES


def _zero_gaps(patience: float) -> bool:
    path = query("PRAGMA database_list")[0][2]  # With links followed, so the log lies beside it.
    command = [sys.executable, "-I", "-S", sqlite_gaps.__file__, path, str(patience)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode not in (0, sqlite_gaps.BLOCKED):
        raise OperationalError(done.stderr.strip() or f"its process ended with status {done.returncode}")
    return done.returncode == 0


def _pragma(name: str) -> int:
    return int(query(f"PRAGMA {name}")[0][0])


def clear_if_brief() -> str:
    """As `clear`, for a request. A large database is left to the worker, which serves many erasures with one pass."""
    if Residue.objects.exists() and _pragma("page_count") * _pragma("page_size") > _BRIEF_BYTES:
        return "The server's worker clears them within about two minutes."
    return clear()


def clear_if_due() -> str:
    return clear() if Residue.objects.filter(due_at__lte=time.time()).exists() else ""


def empty_log(patience: float) -> bool:
    """Moves the write-ahead log into the database, which a reader of an older state prevents."""
    deadline, usual = time.monotonic() + patience, _pragma("busy_timeout")
    query(f"PRAGMA busy_timeout = {_TRY_MILLISECONDS}")
    try:
        while query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            if time.monotonic() >= deadline:
                return False
            time.sleep(4 * _TRY_MILLISECONDS / 1000)
    finally:
        query(f"PRAGMA busy_timeout = {usual:d}")
    return True


def beyond_reach() -> str:
    """What no erasure touches."""
    if connection.vendor == "postgresql":
        return "PostgreSQL keeps the old rows in its files until VACUUM FULL, and in its WAL, replicas and backups."
    return "Backups and exports made earlier still hold the values."
