"""What lies outside the ledger: a service that counts effects, and the agents' job queue.

It is one SQLite file, which every process opens and no fault touches.
"""

import os
import signal
import sqlite3
import threading
from dataclasses import dataclass

SCHEMA = """
PRAGMA journal_mode=WAL;
CREATE TABLE deed (name, run, step, change, undo_key UNIQUE);
CREATE INDEX deed_of_step ON deed (run, step);
CREATE TABLE repeated_undo (undo_key);
CREATE TABLE consent (approval UNIQUE, name, deeds);
CREATE TABLE job (id INTEGER PRIMARY KEY AUTOINCREMENT, number, owner);
CREATE TABLE orders (issued, open);
INSERT INTO orders VALUES (0, 1);
"""


@dataclass(frozen=True)
class Deed:
    name: str
    run: str
    step: str
    change: int  # 1 for an effect, and -1 for an undo


class World:
    def __init__(self, folder):
        self.folder = folder
        self._lock = threading.Lock()
        self._db = sqlite3.connect(folder / "world.sqlite3", timeout=60, isolation_level=None, check_same_thread=False)
        self._db.execute("PRAGMA synchronous=OFF")  # Processes die here, and the machine does not.

    def create(self):
        self._db.executescript(SCHEMA)

    def close(self):
        self._db.close()

    def _sql(self, statement, *values):
        with self._lock:
            return self._db.execute(statement, values).fetchall()

    def apply(self, name, run, step):
        """It takes no idempotency key: asked twice, it acts twice."""
        self._sql("INSERT INTO deed VALUES (?, ?, ?, 1, NULL)", name, run, step)

    def undo(self, name, run, step, key):
        """It acts once for each key, whether or not there is anything to take back."""
        if not self._sql("INSERT OR IGNORE INTO deed VALUES (?, ?, ?, -1, ?) RETURNING 1", name, run, step, key):
            self._sql("INSERT INTO repeated_undo VALUES (?)", key)

    def verdict(self, run, step):
        """The truth about what one step did itself, in the words of a repair."""
        changes = [change for (change,) in self._sql("SELECT change FROM deed WHERE run = ? AND step = ?", run, step)]
        return "applied" if sum(changes) > 0 else "undone" if changes else "not_applied"

    def deeds(self):
        return [Deed(*row) for row in self._sql("SELECT name, run, step, change FROM deed ORDER BY rowid")]

    def consent(self, approval, name):
        """The operator is about to approve this request for an effect."""
        self._sql("INSERT OR IGNORE INTO consent SELECT ?, ?, count(*) FROM deed", approval, name)

    def consents(self):
        """For each, the effect's name and how many deeds came before it."""
        return self._sql("SELECT name, deeds FROM consent")

    def repeated_undos(self):
        return self._sql("SELECT count(*) FROM repeated_undo")[0][0]

    def add_job(self, number):
        self._sql("INSERT INTO job (number) VALUES (?)", number)

    def take_job(self):
        """The id and run number of the oldest job that waits, or else of a new one; None once orders have closed."""
        with self._lock, self._db:
            self._db.execute("BEGIN IMMEDIATE")
            take = "UPDATE job SET owner = ? WHERE id = (SELECT min(id) FROM job WHERE owner IS NULL)"
            if taken := self._db.execute(f"{take} RETURNING id, number", [os.getpid()]).fetchall():
                return taken[0]
            issued = self._db.execute("UPDATE orders SET issued = issued + 1 WHERE open RETURNING issued").fetchall()
            if not issued:
                return None
            [(number,)] = issued
            return self._db.execute("INSERT INTO job VALUES (NULL, ?, ?)", [number, os.getpid()]).lastrowid, number

    def end_job(self, job):
        self._sql("DELETE FROM job WHERE id = ?", job)

    def release_jobs(self, owner):
        self._sql("UPDATE job SET owner = NULL WHERE owner = ?", owner)

    def is_attended(self, number):
        """Whether a living agent has this run in hand, and so may be about to act."""
        return bool(self._sql("SELECT 1 FROM job WHERE number = ? AND owner IS NOT NULL", number))

    def jobs(self):
        return self._sql("SELECT count(*) FROM job")[0][0]

    def close_orders(self):
        self._sql("UPDATE orders SET open = 0")

    def takes_orders(self):
        return bool(self._sql("SELECT open FROM orders")[0][0])

    def issued(self):
        return self._sql("SELECT issued FROM orders")[0][0]

    def set_trap(self, name):
        """The next process to pass `spring(name)` dies there."""
        (self.folder / name).touch()

    def spring(self, name):
        try:
            (self.folder / name).unlink()
        except FileNotFoundError:
            return
        os.kill(os.getpid(), signal.SIGKILL)
