"""Runs that send no `start`."""

import pytest

from ledger.models import Run
from tests.support.desk import said


@pytest.fixture
def run(desk):
    observed = desk.observed()
    observed.do("reserve")
    return observed


def test_a_quiet_run_with_nothing_open_is_idle_until_its_next_event(desk, run):
    desk.wait(899)
    assert run.status == "active"
    desk.wait(2)
    assert (run.status, run.row.needs_attention) == ("idle", False)
    run.send("usage", usage={"tokens": 1})
    assert run.status == "active"


def test_a_revived_run_keeps_its_orphans(desk, run):
    run.ask("charge")
    desk.wait(901)
    assert run.status == "interrupted lease_expired"
    assert said(run.ask("charge")) == "stop orphaned"
    assert (run.status, run.row.needs_attention) == ("active", True)


def test_a_step_times_out_by_default_while_other_events_keep_the_run_alive(desk, run):
    run.ask("charge")
    desk.wait(500)
    run.do("mail")
    desk.wait(401)
    assert (run.status, run.state("charge")) == ("active", "orphaned timeout")


def test_a_paused_run_goes_on_only_with_an_intent_after_an_approval(run):
    run.pause()
    assert said(run.ask("charge")) == "stop interrupted"
    run.approve("resume")
    assert (said(run.ask("charge")), run.status) == ("go", "active")
    assert [action["status"] for action in run.actions("resume")] == ["succeeded"]


def test_a_late_receipt_completes_a_run_that_had_finished(run):
    run.ask("charge")
    run.finish()
    run.tell("charge")
    assert run.status == "completed"


def test_a_first_event_that_is_not_stored_leaves_no_run(desk, run):
    run.ask("charge", key="k")
    assert said(desk.observed("waiting").ask("charge", key="k")) == "wait running"
    assert said(desk.observed("wrong").ask("charge", tool=None)) == "invalid_event"
    assert [row.name for row in Run.objects.all()] == ["order"]
