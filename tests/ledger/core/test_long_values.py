"""A long value is in its payload alone, and every reader gets it whole."""

from importlib import import_module

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from ledger.audit.erase import erase_run
from ledger.audit.rebuild import rebuild
from ledger.core import long_values
from ledger.db import payloads
from ledger.decisions import selection
from ledger.models import Payload, Step
from ledger.reads import serializers
from tests.support import stored
from tests.support.desk import OPERATOR, said


def long(word, characters=2_000):
    return {"text": "é" + "." * characters + word}


ARGS, RESULT = long("asked"), long("answered")
UNDO, PROBE = ({"tool": name, "args": long(name)} for name in ("take_back", "look"))


def texts():
    return list(Step.objects.order_by("run", "name").values_list("declaration", "evidence", "title"))


def queries(work):
    with CaptureQueriesContext(connection) as made:
        work()
    return len(made)


def test_it_is_stored_once_and_read_whole(desk):
    run = desk.managed()
    run.do("write", args=ARGS, undo=UNDO, probe=PROBE, result=RESULT)
    for word in ("asked", "answered", "take_back", "look"):
        assert len(stored.payloads_with(f"..{word}")) == 1
        assert f"..{word}" not in str(texts())
    step = run.step("write")
    assert [step[name] for name in ("args", "undo", "probe", "result")] == [ARGS, UNDO, PROBE, RESULT]
    assert run.brief["done"][0]["result"] == RESULT


@pytest.mark.parametrize("characters", range(long_values.LONGEST - 30, long_values.LONGEST - 12))
def test_it_is_whole_on_either_side_of_the_limit(desk, characters):
    run, value = desk.managed(), long("}", characters)
    run.do("write", args=value, result=value)
    assert (run.step("write")["args"], run.ask("write")["result"]) == (value, value)


def test_a_replay_and_another_run_are_given_it(desk):
    desk.managed("first").do("write", key="k", args=ARGS, result=RESULT)
    second = desk.managed("second")
    for run in (desk.observed("third"), second):
        answer = run.ask("write", key="k", args=ARGS)
        assert (said(answer), answer["args"], answer["result"]) == ("done", ARGS, RESULT)
    assert second.step("write")["result"] == RESULT


def test_it_is_read_before_its_payload_is_stored(desk):
    step = {"run": "order", "step": "write", "tool": "write"}
    desk.gate(then="limit", when='args.text.endsWith("asked")', max=5, per=60)
    receipt = {"type": "receipt", "outcome": "ok", "args": ARGS, "result": RESULT} | step
    _, answer = desk.send(receipt, {"type": "intent"} | step)
    assert (answer["args"], answer["result"]) == (ARGS, RESULT)
    assert Step.objects.get().ungated


def test_a_retry_inherits_it_and_a_gate_sees_it(desk):
    run = desk.managed()
    run.do("write", "error", args=ARGS)
    title = Step.objects.get().title
    run.do("write", "error")
    assert (run.step("write")["args"], Step.objects.get().title) == (ARGS, title)
    desk.gate(then="deny", when='args.text.endsWith("other")')
    run.do("write", "error")
    desk.gate(then="deny", when='args.text.endsWith("asked")')
    assert said(run.ask("write")) == "stop denied"


def test_undos_and_probes_are_sent_it(desk):
    run, later = desk.managed(), UNDO | {"args": long("later")}
    run.ask("write", args=ARGS, undo=UNDO, probe=PROBE)
    run.tell("write", "unknown", undo=later)
    run.finish("failed")
    desk.wait(60)
    assert desk.execute("applied", result=RESULT)["call"] == PROBE
    assert run.preview().steps[0].call == later
    assert selection.review(desk.project, selection.Selection(tool="write")).plan.writes[0].call == later
    run.approve()
    sent = desk.execute()
    assert (sent["call"], sent["step"]["args"], sent["step"]["result"]) == (later, ARGS, RESULT)


def test_many_steps_take_no_more_queries_than_one(desk):
    def costs(count):
        run = desk.managed(f"run-{count}")
        for number in range(count):
            run.do(f"s{number}", tool=run.name, args=ARGS, undo=UNDO, result=RESULT)
        run.finish("failed")
        return [
            queries(lambda: serializers.steps(list(Step.objects.filter(run=run.row)))),
            queries(run.preview),
            queries(lambda: run.brief),
            queries(lambda: selection.review(desk.project, selection.Selection(tool=run.name))),
        ]

    assert costs(1) == costs(8)


def test_a_step_that_is_erased_while_it_is_read_is_as_if_erased_before(desk):
    run = desk.managed()
    run.do("write", args=ARGS, undo=UNDO, result=RESULT)
    run.finish()
    read = Step.objects.get()
    erase_run(run.row, OPERATOR, "Asked")
    payloads.fill([read])
    erased = Step.objects.get()
    assert (read.declaration, read.evidence, read.has_undo) == (erased.declaration, erased.evidence, False)


def test_a_mismatch_is_not_cut_off_by_a_long_result(desk):
    desk.managed().do("write", expect={"required": ["id"]}, result=RESULT)
    assert Step.objects.get().evidence.startswith('{"mismatch":')


def history(desk):
    run = desk.managed()
    run.plan(changed={"args": long("planned"), "undo": UNDO}, waiting={"args": ARGS})
    run.do("changed", args=ARGS, result=RESULT)
    run.do("retried", "error", args=long("first"), title="Own", probe=PROBE)
    run.do("retried", "error", title="")
    run.do("shortened", "error", args=ARGS)
    run.do("shortened", args={})
    run.ask("paused", args=long("first"))
    run.tell("paused", "paused")
    run.ask("paused", args=ARGS)
    run.tell("paused", undo=UNDO, error=RESULT)
    run.do("unexpected", expect={"required": ["id"]}, result=RESULT)
    return run


def test_the_migration_gives_what_a_replay_does(desk, monkeypatch):
    with monkeypatch.context() as as_released:
        as_released.setattr(long_values, "LONGEST", 1 << 30)
        as_released.setattr("ledger.models.packing.LONGEST", 0)
        run = history(desk)
        busy = desk.managed("busy")
        for number in range(115):
            busy.do("write", "error", args=ARGS if number == 12 else None)
    before = [run.step(name) for name in ("changed", "waiting", "retried", "shortened", "paused", "unexpected")]
    assert before[4]["planned_args"] == long("first")
    assert rebuild(check=True)

    import_module("ledger.migrations.0014_long_values").abridge_steps(None, None)

    assert rebuild(check=True) == []
    assert [run.step(step["step"]) for step in before] == before
    assert busy.step("write")["args"] == ARGS


def test_the_migration_keeps_a_value_whose_payload_is_lost(desk, monkeypatch):
    with monkeypatch.context() as as_released:
        as_released.setattr(long_values, "LONGEST", 1 << 30)
        as_released.setattr("ledger.models.packing.LONGEST", 0)
        desk.managed().do("write", args=ARGS, result=RESULT)
    before, lost = texts(), *stored.payloads_with("asked")
    Payload.objects.filter(pk=lost.pk).delete()
    import_module("ledger.migrations.0014_long_values").abridge_steps(None, None)
    assert texts() == before
    lost.save(force_insert=True)
    rebuild(check=False)


def test_an_error_is_not_cut_off_by_a_long_result(desk):
    desk.observed().tell("charge", "error", tool="charge", result=RESULT, error="Declined")
    assert Step.objects.get().evidence.startswith('{"error":"Declined"')


def test_an_undo_whose_payload_has_been_lost_is_not_sent_without_its_call(desk):
    run = desk.managed()
    run.do("write", undo=UNDO)
    run.finish("failed")
    run.approve()
    with transaction.atomic():
        Payload.objects.filter(pk__in=[one.pk for one in stored.payloads_with("..take_back")]).delete()
        assert desk.claim() is None
        transaction.set_rollback(True)
