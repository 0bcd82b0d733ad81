"""Pipelined transactions, most of them as a web process makes them: with none around them."""

from unittest.mock import patch

import psycopg
import pytest
from django.db import connection

from ledger.db.pipeline import Pipeline, Transaction
from ledger.db.sql import query
from tests.support.waiting import wait_for

pytestmark = pytest.mark.postgres_only
in_each_way = pytest.mark.parametrize(
    ("overlaps", "text"), [(True, "a"), (False, "a"), (False, "a" * 9000)], ids=range(3)
)

ADD = "INSERT INTO note VALUES ($1) RETURNING 'added'"


@pytest.fixture
def notes(in_no_transaction):
    """Gives those that are committed."""
    connection.cursor().execute("CREATE TEMPORARY TABLE note (text text CHECK (text <> 'bad'))")

    def committed():
        assert connection.connection.info.transaction_status.name == "IDLE"
        return [text for (text,) in connection.connection.execute("SELECT text FROM note")]

    return committed


def add(overlaps, first, last, sql=ADD):
    with Transaction(overlaps=overlaps) as pipeline:
        pipeline.send(ADD, [first])
        pipeline.commit(sql, [last])
        return pipeline.committed()


@in_each_way
def test_it_gives_the_last_statement_s_value_and_never_an_earlier_one(notes, overlaps, text):
    assert add(overlaps, text, "b") == "added"
    assert add(overlaps, text, "c", "SELECT $1::text WHERE false") is None
    assert notes() == [text, "b", text]


@in_each_way
def test_a_statement_that_fails_takes_the_earlier_ones_with_it(notes, overlaps, text):
    with pytest.raises(psycopg.errors.CheckViolation):
        add(overlaps, text, "bad")
    assert notes() == []


@in_each_way
def test_a_failure_leaves_the_driver_s_prepared_statements_usable(notes, overlaps, text):
    def prepared():
        return psycopg.Cursor(connection.connection).execute("SELECT %s::int", [1], prepare=True).fetchall()

    prepared()
    with pytest.raises(psycopg.errors.CheckViolation):
        add(overlaps, text, "bad")
    assert prepared() == [(1,)]


@in_each_way
def test_within_a_transaction_a_failure_takes_only_its_own_statements(db, overlaps, text):
    connection.cursor().execute("CREATE TEMPORARY TABLE note (text text CHECK (text <> 'bad'))")
    add(overlaps, text, "b")
    with pytest.raises(psycopg.errors.CheckViolation):
        add(overlaps, "c", "bad")
    assert query("SELECT text FROM note", []) == [(text,), ("b",)]


@in_each_way
def test_a_commit_that_fails_is_an_error(notes, overlaps, text):
    connection.cursor().execute("ALTER TABLE note ADD UNIQUE (text) DEFERRABLE INITIALLY DEFERRED")
    with pytest.raises(psycopg.errors.UniqueViolation):
        add(overlaps, text, text)
    assert notes() == []


@in_each_way
def test_one_that_is_not_committed_leaves_nothing(notes, overlaps, text):
    with Transaction(overlaps=overlaps) as pipeline:
        pipeline.send(ADD, [text])
    assert notes() == []


@in_each_way
def test_it_is_made_once_when_its_prepared_statements_were_lost(notes, overlaps, text):
    add(overlaps, text, "b")
    connection.connection.execute("DEALLOCATE ALL")
    assert add(overlaps, text, "c", f"{ADD}, 'not prepared before'") == "added"
    assert notes() == [text, "b", text, "c"]


@pytest.mark.parametrize(("size", "syncs"), [(7_000, 1), (8_000, 2)])
def test_only_what_is_sent_in_one_piece_goes_without_a_sync_between(notes, size, syncs):
    with patch.object(Pipeline, "_sync", autospec=True, side_effect=Pipeline._sync) as sync:
        add(False, "a", "b" * size)
    assert sync.call_count == syncs


def test_postgresql_can_take_the_locks_from_a_process_that_froze_between_statements(in_no_transaction):
    with connection.cursor() as cursor:
        cursor.execute("SET idle_in_transaction_session_timeout = '50ms'")
    with psycopg.connect(**connection.get_connection_params(), autocommit=True) as other, Transaction() as pipeline:
        other.execute("SELECT pg_advisory_lock(2)")
        pipeline.send("SELECT pg_advisory_xact_lock(1), pg_advisory_xact_lock(2)", [])
        wait_for(lambda: other.execute("SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted").rowcount)
        other.execute("SELECT pg_advisory_unlock(2)")
        other.execute("SELECT pg_advisory_lock(1)")
    assert connection.connection is None
