"""An upgrade from the first release happens wholly or not at all."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.released.test_formats import FOLDERS, restored
from tests.support import backend
from tests.support.server import Installation

pytestmark = pytest.mark.extended

# Runs a command, and kills it as it is about to send a statement that has a text in it or in its parameters.
KILLED = """
import os, signal, sys
from django.db.backends.signals import connection_created
from afterlog.cli import main

text = sys.argv.pop(1)

def watch(execute, sql, params, many, context):
    if text in f"{sql} {params}":
        os.kill(os.getpid(), signal.SIGKILL)
    return execute(sql, params, many, context)

connection_created.connect(lambda connection, **_: connection.execute_wrappers.append(watch), weak=False)
main()
"""


@pytest.fixture
def old(tmp_path, database_env):
    return Installation(tmp_path / "home", restored(FOLDERS[0], tmp_path, database_env))


def sql(installation, statement):
    url = installation.env["DATABASE_URL"]
    if backend.ON_POSTGRES:
        subprocess.run([backend.postgres_folder() / "psql", "-qXc", statement, url], check=True)
        return
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as database, database:
        database.execute(statement)


def contents(installation):
    url = installation.env["DATABASE_URL"]
    if backend.ON_POSTGRES:
        lines = subprocess.check_output([backend.postgres_folder() / "pg_dump", url], text=True).splitlines()
        # Sequences are outside transactions, and a dump's psql commands have a random key.
        return [line for line in lines if "setval(" not in line and not line.startswith("\\")]
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as database:
        return list(database.iterdump())


def assert_intact(installation):
    assert "is intact" in installation.cli("verify", "--seal", FOLDERS[0] / "seal.json")


@pytest.mark.parametrize("command", [["migrate"], ["rebuild", "--check"]], ids=" ".join)
def test_a_killed_upgrade_changes_nothing_and_the_next_one_ends(old, command):
    before = contents(old)
    for moment in ("0004_gates", "0014_long_values"):  # As it notes that the migration is done.
        killed = subprocess.run([sys.executable, "-c", KILLED, moment, *command], env=old.env, check=False)
        assert killed.returncode == -signal.SIGKILL
        assert contents(old) == before
    old.cli(*command)
    assert contents(old) != before
    assert_intact(old)


def test_a_run_that_several_migrations_change_is_upgraded(old):
    """PostgreSQL would keep a check of its foreign key for the commit, and so refuse the next index."""
    sql(old, """UPDATE ledger_run SET labels = '{"source":"claude-code-hook"}' WHERE name = 'interrupted'""")
    old.cli("seal", "--project", "shop")
    sql(old, "UPDATE ledger_run SET labels = '{}' WHERE from_log")
    assert_intact(old)
