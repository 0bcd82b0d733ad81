"""What the seals say, on a scratch file, so that memory does not grow with the number of seals or runs."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from ledger.audit.proof.chains import KnownHead
from ledger.core.seals import Signed, Statement

_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE seal (
    project TEXT, number INT, hash TEXT, prev TEXT, sealed_at REAL, key TEXT, handed_over_by TEXT, whole INT,
    held INT, stored INT, anchored INT DEFAULT 0, PRIMARY KEY (project, number, hash)
) WITHOUT ROWID;
CREATE TABLE head (
    project TEXT, run BLOB, seq INT, number INT, seal TEXT, hash TEXT, PRIMARY KEY (project, run, seq, number, seal)
) WITHOUT ROWID;
CREATE TABLE met (project TEXT, run BLOB, PRIMARY KEY (project, run)) WITHOUT ROWID;
"""


class Link(NamedTuple):
    """A seal without its heads."""

    number: int
    hash: str
    prev: str
    sealed_at: float
    key: str
    handed_over_by: str | None
    whole: bool
    held: bool  # It was kept elsewhere.
    stored: bool  # It is in the ledger or the export that is being verified.


class SealIndex:
    def __init__(self) -> None:
        self._scratch = sqlite3.connect("")  # A private file, which SQLite deletes.
        self._scratch.executescript(_SCHEMA)

    def close(self) -> None:
        self._scratch.close()

    def add(self, signed: Signed, said: Statement, *, held: bool) -> None:
        link = (said.number, signed.hash, said.prev, said.sealed_at, said.key, said.handed_over_by, said.whole)
        self._scratch.execute(
            "INSERT INTO seal VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0) ON CONFLICT DO UPDATE"
            " SET held = held OR excluded.held, stored = stored OR excluded.stored",
            (said.project, *link, held, not held),
        )
        self._scratch.executemany(
            "INSERT OR IGNORE INTO head VALUES (?, ?, ?, ?, ?, ?)",
            ((said.project, _bytes(head.run), head.seq, said.number, signed.hash, head.hash) for head in said.heads),
        )

    def projects(self) -> list[str]:
        return [project for (project,) in self._scratch.execute("SELECT DISTINCT project FROM seal")]

    def links(self, project: str, order: str = "ASC") -> Iterator[Link]:
        sql = f"SELECT {', '.join(Link._fields)} FROM seal WHERE project = ? ORDER BY number {order}"
        return map(Link._make, self._scratch.execute(sql, [project]))

    def anchor(self, project: str) -> None:
        """A seal that was kept elsewhere vouches for every seal that it chains back to."""
        wanted = ""
        for link in self.links(project, "DESC"):
            if link.held or link.hash == wanted:
                wanted = link.prev
                self._scratch.execute(
                    "UPDATE seal SET anchored = 1 WHERE project = ? AND number = ? AND hash = ?",
                    (project, link.number, link.hash),
                )

    def vouching(self, project: str, run: str) -> Link | None:
        """The newest seal that lists the run, of those that were kept elsewhere or that such a seal chains back to."""
        row = self._scratch.execute(
            f"SELECT {', '.join(Link._fields)} FROM seal WHERE project = ?1 AND anchored"
            " AND (number, hash) IN (SELECT number, seal FROM head WHERE project = ?1 AND run = ?2)"
            " ORDER BY number DESC LIMIT 1",
            (project, _bytes(run)),
        ).fetchone()
        return Link._make(row) if row else None

    def meet(self, project: str, run: str) -> bool:
        """False if the run has been met before."""
        return bool(self._scratch.execute("INSERT OR IGNORE INTO met VALUES (?, ?)", (project, _bytes(run))).rowcount)

    def known_heads(self, project: str, run: str) -> Iterator[KnownHead]:
        rows = self._scratch.execute(
            "SELECT h.seq, h.hash, h.number, s.anchored FROM head h CROSS JOIN seal s"
            " ON (s.project, s.number, s.hash) = (h.project, h.number, h.seal)"
            " WHERE h.project = ? AND h.run = ? ORDER BY h.seq",
            (project, _bytes(run)),
        )
        return (KnownHead(seq, head, f"Seal {number}", anchored) for seq, head, number, anchored in rows)

    def unmet(self, project: str) -> Iterator[str]:
        """The runs that seals list, and that were not among the events."""
        sql = "SELECT run FROM head WHERE project = ?1 EXCEPT SELECT run FROM met WHERE project = ?1 ORDER BY 1"
        return (run.decode(errors="surrogatepass") for (run,) in self._scratch.execute(sql, [project]))


def _bytes(run: str) -> bytes:
    return run.encode(errors="surrogatepass")
