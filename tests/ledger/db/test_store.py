import re

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from ledger.audit import reading, rebuild
from ledger.db.sql import execute, query
from ledger.models import Project, Step
from tests.simulation.ledgers import SETTINGS, InDatabase
from tests.simulation.rollbacks.simulation import RollbackSimulation
from tests.simulation.simulation import Simulation
from tests.support.desk import UNDO
from tests.support.stored import COUNTED, rows_read

COUNTS = {"no runs": (0, 0), "a long run": (1, 600), "short runs": (200, 3), "indexes of unequal depth": (12, 4000)}


@pytest.fixture(params=list(COUNTS)[:-1])
def stale_statistics(request, desk):
    """PostgreSQL last counted before the test's own run began, when many pages held only dead rows."""
    runs, steps = COUNTS[request.param]
    receipt = {"type": "receipt", "tool": "edit", "outcome": "ok"}
    for table in COUNTED:  # Of what earlier tests left in them, so that the plans do not depend on that.
        execute(f"REINDEX TABLE {table}")
    with transaction.atomic():
        desk.send(*(receipt | {"run": "gone", "step": step} for step in range(300)))
        transaction.set_rollback(True)
    if runs:
        desk.send(*(receipt | {"run": f"other-{run}", "step": step} for run in range(runs) for step in range(steps)))
    execute(f"ANALYZE {', '.join(COUNTED)}")


def test_the_queries_of_a_write_do_not_grow_with_the_run(desk, run):
    def queries(step):
        with CaptureQueriesContext(connection) as captured:
            run.do(step, key=step, group="g", resource="cus_81", after=["first"], undo=UNDO)
        return len(captured)

    run.do("first", group="g", resource="cus_81")
    short = queries("second")
    receipt = {"type": "receipt", "run": "order", "tool": "edit", "outcome": "ok", "group": "g"}
    desk.send(*(receipt | {"step": number, "key": number} for number in range(1000)))
    assert (queries("last"), run.row.committed) == (short, 1003)


@pytest.mark.postgres_only
@pytest.mark.parametrize("stale_statistics", COUNTS, indirect=True)
def test_a_write_reads_no_other_rows_of_its_run(desk, stale_statistics, run):
    def receipts(numbers):
        receipt = {"type": "receipt", "run": "order", "tool": "edit", "outcome": "ok"}
        desk.send(*(receipt | {"step": number, "id": number} for number in numbers))

    receipts(range(1000))
    before = rows_read()
    receipts(range(1000, 1050))
    receipts([1050])
    assert 0 < rows_read() - before <= 2 * 51  # At most a neighbour, for each step and each id.


@pytest.mark.postgres_only
def test_nor_does_a_failed_group_or_the_end_of_a_run(desk, stale_statistics, run):
    desk.send(*({"type": "receipt", "run": "order", "tool": "edit", "outcome": "ok", "step": n} for n in range(1000)))
    before = rows_read()
    run.plan(last={})
    run.do("first", key="first", group="g", resource="cus_81", undo=UNDO)
    run.do("back", undoes="first")
    run.ask("second", group="g")
    run.tell("second", outcome="error")
    run.send("finish", outcome="failed")
    assert 0 < rows_read() - before < 500
    assert (run.row.failed, run.row.compensated, run.row.status) == (1, 1, "interrupted")


@pytest.mark.sqlite_only
@pytest.mark.parametrize("scenario", [Simulation, RollbackSimulation])
def test_no_query_of_a_rule_reads_a_whole_table(db, scenario):
    asked = {}

    def note(execute, sql, params, many, context):
        if sql.lstrip().startswith("SELECT"):
            asked[sql] = params
        return execute(sql, params, many, context)

    for seed in range(8):
        with transaction.atomic(), connection.execute_wrapper(note):
            scenario(
                seed, InDatabase(Project.objects.create(slug=SETTINGS.project, secret=SETTINGS.secret.hex()))
            ).run()
            transaction.set_rollback(True)

    plans = {sql: [row[3] for row in query(f"EXPLAIN QUERY PLAN {sql}", params)] for sql, params in asked.items()}
    scans = [
        (line, sql[-200:])
        for sql, plan in plans.items()
        for line in plan
        if re.match(r"SCAN (?!n |json|ledger_pulse)", line)
    ]
    assert (scans, len(plans) > 20) == ([], True)


def test_a_small_receipt_does_not_send_its_large_intent_back_to_the_database(desk):
    run, large, sent = desk.managed(labels={"note": "l" * 50_000}), "x" * 500_000, []
    run.ask("save", args={"text": large})

    def count(execute, sql, params, many, context):
        sent.append(len(str(params)))
        return execute(sql, params, many, context)

    with connection.execute_wrapper(count):
        run.tell("save", result="saved")

    assert 0 < sum(sent) < 20_000
    assert (run.step("save")["args"], run.step("save")["result"]) == ({"text": large}, "saved")
    assert "l" * 100 in run.row.labels


@pytest.mark.parametrize("steps", [3, 40])
def test_many_rows_are_stored_as_few_are(desk, steps):
    odd = ['a "quoted\\ {name}', "NULL", "é,🙂", "True"]
    sent = [
        {"type": "receipt", "run": "order", "step": number, "tool": odd[number % 4], "outcome": "ok", "title": odd[0]}
        | ({"after": odd, "timeout": 1e-7, "usage": {"cost": 0.1}} if number % 2 else {})
        for number in range(steps)
    ]
    desk.send(*sent)
    stored = Step.objects.order_by("position").values_list("tool", "title", "after", "timeout", "cost")
    assert list(stored) == [
        (one["tool"], odd[0], *(("\n".join(odd), 1e-7, 0.1) if "after" in one else ("", None, 0))) for one in sent
    ]
    assert rebuild.rebuild(check=True) == []


@pytest.mark.postgres_only
def test_reading_a_run_reads_each_row_a_few_times_at_most(desk, stale_statistics):
    desk.send(*({"type": "receipt", "run": "order", "tool": "edit", "outcome": "ok", "step": n} for n in range(4100)))
    before = rows_read()
    events = reading.events(desk.project.pk, desk.observed().row.pk)
    assert [event.seq for event in events] == list(range(1, 4101))
    assert rows_read() - before <= 5 * 4100


@pytest.mark.postgres_only
def test_so_do_taking_up_its_named_steps_and_replaying_it(desk, stale_statistics, run):
    receipt = {"type": "receipt", "run": "order", "tool": "edit", "outcome": "ok"}
    desk.send(*(receipt | {"step": number, "key": number} for number in range(4100)))
    before = rows_read()
    run.send("intent", tool="charge")
    taken_up = rows_read()
    assert taken_up - before <= 4 * 4100
    assert rebuild.rebuild(check=True) == []
    assert rows_read() - taken_up <= 9 * Step.objects.count()
