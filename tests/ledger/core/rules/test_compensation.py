"""An approved compensation, carried out by an executor that pulls."""

import pytest

from ledger.core.errors import Refused
from tests.support.desk import PROBE, UNDO


@pytest.fixture
def run(run):
    for name in "abc":
        run.do(name, undo=UNDO, probe=PROBE)
    run.finish()
    return run


def test_undos_run_one_at_a_time_and_newest_first(desk, run):
    run.approve()
    first = desk.claim()
    assert (first["step"]["step"], run.state("c"), desk.claim()) == ("c", "compensating", None)
    desk.report(first, "ok")
    assert (desk.undo_all(), run.status) == (["b", "a"], "compensated")


def test_a_run_with_a_write_left_returns_to_its_earlier_status_even_after_a_failure(desk, run):
    run.approve(scope=["c"])
    failed = desk.execute("error")
    assert (run.status, run.state("c")) == ("interrupted recovery_failed", "committed")
    run.approve(scope=["c"])
    assert desk.execute()["idempotency_key"] != failed["idempotency_key"]
    assert run.status == "completed"


def test_the_rest_of_an_undone_group_is_skipped(desk):
    run = desk.managed("grouped")
    run.plan(**{name: {"group": "g", "undo": UNDO} for name in "abc"})
    run.do("a")
    run.do("b", "error")
    run.finish("failed")
    run.approve(scope="unsafe")
    desk.undo_all()
    assert [run.state(name) for name in "abc"] == ["compensated", "skipped", "skipped"]
    assert (run.status, run.groups) == ("compensated", {"g": "clear"})


def test_an_undo_that_nobody_claims_fails_and_its_write_stands(desk, run):
    run.approve()
    desk.wait(901)
    assert (run.status, run.state("c")) == ("interrupted recovery_failed", "committed")
    assert [action["status"] for action in run.actions("compensate")] == ["failed", "cancelled", "cancelled"]


def test_an_undo_of_unknown_outcome_is_never_probed_and_keeps_its_key_after_a_repair(desk, run):
    run.approve()
    lost = desk.execute("unknown")
    desk.report(lost, "error")
    assert (run.state("c"), run.actions("probe")) == ("orphaned undo_unknown", [])
    with pytest.raises(Refused):
        run.probe("c")
    run.repair("c", "applied")
    run.approve()
    assert desk.claim()["idempotency_key"] == lost["idempotency_key"]


def test_ok_for_an_undo_that_was_given_up_is_a_dispute(desk, run):
    run.approve()
    desk.report(desk.execute("error"), "ok")
    assert run.state("c") == "committed disputed"


def test_ok_reported_twice_changes_nothing(desk, run):
    run.approve()
    desk.report(desk.execute(), "ok")
    assert (run.state("c"), run.state("b")) == ("compensated", "compensating")


def test_a_pause_lets_the_undo_in_flight_end(desk, run):
    run.approve()
    undo = desk.claim()
    run.pause()
    assert run.status == "compensating"
    desk.report(undo, "ok")
    assert (run.status, run.state("c"), run.state("b")) == ("interrupted paused", "compensated", "committed")


def test_a_pause_takes_back_an_undo_that_nobody_has_claimed(desk, run):
    run.approve()
    run.pause()
    assert (run.status, run.state("c"), desk.claim()) == ("interrupted paused", "committed", None)


def test_a_write_put_in_doubt_after_the_approval_is_not_undone(desk, run):
    run.approve()
    run.tell("b", "error")
    assert (desk.undo_all(), run.status) == (["c"], "interrupted recovery_failed")


def test_a_write_undone_by_hand_after_the_approval_is_passed_over(desk, run):
    run.approve()
    run.repair("b", "undone")
    assert (desk.undo_all(), run.status) == (["c", "a"], "compensated")
