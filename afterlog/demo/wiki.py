"""A small wiki in a SQLite file. It refuses an edit to a page that has changed since the editor read it."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

_SCHEMA = """
    CREATE TABLE IF NOT EXISTS edits (page TEXT, team TEXT);
    CREATE TABLE IF NOT EXISTS sections (page TEXT, team TEXT, text TEXT);
"""


class Stale(Exception):
    """Someone else got there first, and nothing was changed."""


class Wiki:
    def __init__(self, name: str) -> None:
        self._path = Path(os.environ.get("DEMO_FILES", "."), "wikis", f"{name}.sqlite3")

    def create(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self._path)) as db:
            db.executescript(_SCHEMA)

    def versions(self, pages: Iterable[str]) -> dict[str, int]:
        with self._transaction() as db:
            return {page: _version(db, page) for page in pages}

    def sections(self, team: str) -> list[str]:
        """The pages that have a section by `team`, once for each such section."""
        with self._transaction() as db:
            return [page for (page,) in db.execute("SELECT page FROM sections WHERE team = ? ORDER BY page", [team])]

    def add(self, team: str, texts: Mapping[str, str], read_at: Mapping[str, int]) -> None:
        """A section on each page, or on none."""
        with self._transaction() as db:
            for page, text in texts.items():
                if _version(db, page) != read_at[page]:
                    raise Stale(f"{page} changed after it was read")
                db.execute("INSERT INTO sections VALUES (?, ?, ?)", [page, team, text])
                db.execute("INSERT INTO edits VALUES (?, ?)", [page, team])

    def remove(self, team: str, pages: Iterable[str]) -> None:
        with self._transaction() as db:
            for page in pages:
                if db.execute("DELETE FROM sections WHERE page = ? AND team = ?", [page, team]).rowcount:
                    db.execute("INSERT INTO edits VALUES (?, ?)", [page, team])

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path, timeout=20)) as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db


def _version(db: sqlite3.Connection, page: str) -> int:
    return 1 + int(db.execute("SELECT count(*) FROM edits WHERE page = ?", [page]).fetchone()[0])
