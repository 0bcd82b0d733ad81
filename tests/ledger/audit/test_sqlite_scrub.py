"""No erased value stays in SQLite's files, and clearing them harms no other."""

import json
import random
import re
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from django.core.management import call_command
from django.db import connection

from afterlog.config.environment import SQLITE_PRAGMAS
from ledger.audit import sqlite_gaps, sqlite_scrub
from ledger.audit.erase import erase_run
from ledger.db.sql import execute, query
from ledger.models import Project, Residue
from tests.support.desk import Clock, Desk
from tests.support.scenes import call

pytestmark = pytest.mark.sqlite_only


def marks_in(path):
    """Read by another process: to close the file in this one would drop its connections' locks."""
    held = subprocess.check_output(["cat", path, f"{path}-wal"])
    return {int(number) for number in re.findall(rb"<(\d{6})>", held)}


class Table:
    """Rows that come, grow and go at random, each with a mark of its own."""

    def __init__(self, path, seed, page_size=4096):
        self.path, self.chance, self.rows, self.gone, self.made = str(path), random.Random(seed), {}, set(), 0
        self.database = sqlite3.connect(path, 30, isolation_level=None, check_same_thread=False)
        self.database.executescript(
            f"""PRAGMA page_size={page_size}; {SQLITE_PRAGMAS} PRAGMA synchronous=OFF;
            CREATE TABLE t (id INTEGER PRIMARY KEY, text); CREATE INDEX by_text ON t (text)"""
        )

    def close(self):
        self.database.close()

    def churn(self, changes):
        self.database.execute("BEGIN IMMEDIATE")
        for _ in range(changes):
            row = self.chance.randrange(3_000)
            if row in self.rows and self.chance.random() < 0.5:
                self.gone.add(self.rows.pop(row)[0])
                self.database.execute("DELETE FROM t WHERE id = ?", [row])
                continue
            self.made += 1
            mark = self.rows[row][0] if row in self.rows else self.made
            self.rows[row] = mark, f"<{mark:06}>" * self.chance.choice([1, 3, 10, 30, 30, 60, 600])
            self.database.execute("REPLACE INTO t VALUES (?, ?)", [row, self.rows[row][1]])
        self.database.execute("COMMIT")

    def left(self, gone):
        assert self.database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0
        return gone & marks_in(self.path)

    def assert_whole(self):
        assert self.database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert dict(self.database.execute("SELECT * FROM t")) == {row: text for row, (_, text) in self.rows.items()}


def zero(path, patience=0):
    with ExitStack() as stack:
        sqlite_gaps.Gaps(path, stack).zero(patience)


def zero_elsewhere(path):
    subprocess.run([sys.executable, "-I", "-S", sqlite_gaps.__file__, path, "60"], check=True)


@pytest.mark.parametrize(
    "page_size", [4096, *(pytest.param(size, marks=pytest.mark.extended) for size in (512, 65_536))]
)
def test_the_copies_that_secure_delete_leaves_are_zeroed_and_no_cache_brings_them_back(tmp_path, page_size):
    with closing(Table(tmp_path / "db", 1, page_size)) as table:
        table.database.execute("PRAGMA cache_size = -100000")
        table.churn(6_000)
        gone = set(table.gone)
        assert table.left(gone)
        table.assert_whole()  # Every page is now in its cache.
        zero_elsewhere(table.path)
        table.churn(300)
        assert not table.left(gone)
        table.assert_whole()


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.extended) for seed in range(1, 8))])
def test_no_copy_escapes_in_a_page_that_is_written_or_renumbered_between_pieces(tmp_path, monkeypatch, seed):
    with closing(Table(tmp_path / "db", seed)) as table:
        table.churn(6_000)
        gone = set(table.gone)
        assert table.left(gone)
        monkeypatch.setattr(sqlite_gaps, "READ_PAGES", 150)
        monkeypatch.setattr(sqlite_gaps.time, "sleep", lambda _: table.churn(100))
        zero(table.path)
        assert not table.left(gone)
        table.assert_whole()


@pytest.mark.extended
def test_a_writer_in_another_process_loses_nothing(tmp_path):
    with closing(Table(tmp_path / "db", 2)) as table, ThreadPoolExecutor(1) as pool:
        table.database.execute("PRAGMA wal_autocheckpoint = 20")
        table.churn(6_000)
        for _ in range(10):
            gone, zeroing = set(table.gone), pool.submit(zero_elsewhere, table.path)
            while not zeroing.done():
                table.churn(20)
                table.database.execute("SELECT sum(length(text)) FROM t").fetchall()  # With the lock free.
            zeroing.result()
            assert not table.left(gone)
        table.assert_whole()


def test_nothing_is_written_while_a_reader_keeps_part_of_the_log_out_of_the_file(tmp_path):
    with closing(Table(tmp_path / "db", 3)) as table, closing(sqlite3.connect(table.path)) as reader:
        table.churn(3_000)
        table.left(set())
        reader.executescript("BEGIN; SELECT count(*) FROM t")
        table.churn(10)
        before = Path(table.path).read_bytes()
        with pytest.raises(sqlite_gaps.Blocked):
            zero(table.path)
        assert Path(table.path).read_bytes() == before


@pytest.fixture
def committing(django_db_blocker, tmp_path, monkeypatch):
    """A desk on a database of its own, outside any transaction."""
    with django_db_blocker.unblock():
        connection.close()
        monkeypatch.setitem(connection.settings_dict, "NAME", str(tmp_path / "db"))
        call_command("migrate", verbosity=0)
        yield Desk(Project.objects.create(slug="shop"), Clock())
        connection.close()


@pytest.mark.extended
@pytest.mark.parametrize(("auto_vacuum", "turns"), [("NONE", 8), ("FULL", 3)])
def test_many_runs_are_erased_among_other_writes_and_no_file_holds_their_values(committing, auto_vacuum, turns):
    desk = committing
    execute(f"PRAGMA auto_vacuum = {auto_vacuum}")
    execute("VACUUM")
    path, chance, live, gone, strays = connection.settings_dict["NAME"], random.Random(17), [], set(), set()
    for turn in range(turns):
        live += range(turn * 80, turn * 80 + 80)
        for step in range(3):
            calls = []
            for number in chance.sample(live, 80):
                mark = f"<{number:06}>"
                text = mark * chance.choice([1, 3, 10, 30, 1_000])
                told = {"args": {"to": text}, "key": f"{mark}{turn}{step}", "resource": mark, "title": text[:150]}
                about = {"run_title": text[:150], "labels": {"customer": mark}}
                calls.append(call(f"run-{number}", f"s{turn}-{step}", result=text, **told, **about))
            for events in zip(*calls, strict=True):
                assert "rejected" not in json.dumps(desk.send(*events))
        kept = marks_in(path)
        for number in chance.sample(sorted(kept), 40):
            erase_run(desk.observed(f"run-{number}").row, "admin", "Asked")
            live.remove(number)
            gone.add(number)
        assert sqlite_scrub.empty_log(0)
        strays |= gone & marks_in(path)
        assert sqlite_scrub.clear() == ""
        assert marks_in(path) == kept - gone
    assert strays  # Or this would pass with nothing but `secure_delete`.
    assert not Residue.objects.exists()
    assert query("PRAGMA integrity_check") == [("ok",)]
