"""Many rows reach PostgreSQL in another form than few do."""

import pytest
from django.db import DataError, IntegrityError, connection, transaction

from ledger.db.inserts import Insert, insert
from ledger.models import Event, Pointer, Step

POINTERS = Insert("ledger_pointer", ("run_id", "name", "step", "seq"))


def receipts(run):
    for number in range(200):
        event = {"type": "receipt", "run": run, "step": f"{number} é🙂", "tool": "t", "outcome": "ok", "at": number / 3}
        odd = [{"batch": "NULL"}, {"title": '{"a\\,b"}'}, {"timeout": 0.1}, {"effect": "read"}, {"id": number}]
        odd += [{"usage": {"tokens": 10**12, "cost": 1e-9}}, {"result": "x" * 70_000}, {"outcome": "error"}]
        yield event | odd[number % len(odd)]


def test_a_batch_is_stored_as_its_events_are_one_by_one(desk):
    desk.send(*receipts("batch"))
    for event in receipts("apart"):
        desk.send(event)

    def rows(run):
        steps = Step.objects.filter(run__name=run).order_by("position").values()
        blanks = Step.objects.filter(run__name=run, batch=None, tokens=None).count()
        events = Event.objects.filter(run__name=run).order_by("seq").values_list("request", "setback", "moved")
        return [step | {"run_id": 0, "granted_at": 0, "changed_at": 0} for step in steps], blanks, list(events)

    assert rows("batch") == rows("apart")
    assert len(rows("batch")[0]) == 200


@pytest.mark.parametrize("count", [3, 300])
def test_a_row_that_is_refused_fails_them_all_and_leaves_the_connection_ready(db, count):
    rows = [(1, f"p{number}", "", number) for number in range(count)]
    with pytest.raises(IntegrityError), transaction.atomic():
        insert([(POINTERS, rows), (POINTERS, [(2, *row[1:]) for row in rows] * 2)])
    insert([(POINTERS, rows)])
    assert Pointer.objects.count() == count


def test_an_error_while_the_rows_are_stored_leaves_none(db):
    def batches():
        yield POINTERS, [(1, f"p{number}", "", number) for number in range(300)]
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError), transaction.atomic():
        insert(batches())
    assert (Pointer.objects.count(), connection.is_usable()) == (0, True)


@pytest.mark.postgres_only
@pytest.mark.parametrize("count", [3, 300])
def test_a_text_is_refused_and_not_cut_at_a_nul(db, count):
    with pytest.raises(DataError), transaction.atomic():
        insert([(POINTERS, [(1, f"p{number}", "a\0b", number) for number in range(count)])])


@pytest.mark.postgres_only
@pytest.mark.parametrize("count", [3, 300])
def test_rows_that_open_a_transaction_are_a_part_of_it(in_no_transaction, count):
    """A request for many runs begins by locking them in this way."""
    with transaction.atomic():
        insert([(POINTERS, [(1, f"p{number}", "", number) for number in range(count)])])
        transaction.set_rollback(True)
    assert Pointer.objects.all().delete()[0] == 0
